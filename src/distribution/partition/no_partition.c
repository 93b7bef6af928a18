/*
 * no_partition.c
 *	  Tell a writer which partition its row lacks. This runs as that user.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/rls.h"

#include "catalog/pg_catalog_access.h"
#include "distribution/scheme/partition_values.h"
#include "util/sql.h"
#include "util/trigger.h"

/*
 * May the error message show the row's partition values? An UPDATE can bring a row to
 * the default partition whose values the user may not read.
 */
static bool
may_show_values(Oid table)
{
	if (pg_class_aclcheck(table, GetUserId(), ACL_UPDATE) != ACLCHECK_OK &&
		pg_attribute_aclcheck_all(table, GetUserId(), ACL_UPDATE, ACLMASK_ANY) != ACLCHECK_OK)
		return true;
	return pg_class_aclcheck(table, GetUserId(), ACL_SELECT) == ACLCHECK_OK &&
		   check_enable_rls(table, InvalidOid, true) != RLS_ENABLED;
}

PG_FUNCTION_INFO_V1(distbucket_no_partition);

/*
 * Raises the error for a row that has no partition. This is the trigger on a default
 * partition that takes no rows.
 */
Datum
distbucket_no_partition(PG_FUNCTION_ARGS)
{
	TriggerData *trigger = trigger_data(fcinfo, TRIGGER_TYPE_ROW);
	Layout *layout = layout_read(catalog_root(RelationGetRelid(trigger->tg_relation)));
	PartitionValues values = {0};
	char *text;

	for (int i = 0; i < layout->depth; i++)
	{
		values.given[i] = true;
		values.values[i] = slot_getattr(
			trigger->tg_trigslot,
			get_attnum(RelationGetRelid(trigger->tg_relation), layout->levels[i].key->column),
			&values.nulls[i]);
	}

	for (int i = 0; i < layout->depth; i++)
	{
		if (partition_values_bound(layout, &values, i) == NULL)
			ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
					errmsg("no partition of table \"%s\" can hold the row",
						   get_rel_name(layout->table)),
					partition_values_explain_no_bound(layout, i),
					errhint("With '" PROPERTY_AUTO_CREATE
							"' = 'true', the default partition keeps such rows."));
	}

	text = may_show_values(layout->table) ? partition_values_text(layout, &values) : "...";
	ereport(ERROR, errcode(ERRCODE_CHECK_VIOLATION),
			errmsg("table \"%s\" has no partition (%s)", get_rel_name(layout->table), text),
			errhint("Run ALTER TABLE %s ADD PARTITION (%s).", sql_table(layout->table), text));
}
