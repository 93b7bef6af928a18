/*
 * refusals.c
 *	  Refuse statements that cannot work on a table with buckets on other servers.
 *
 * They would fail anyway, but late, or with an error that gives no cause and no way
 * forward. What depends on the buckets that a query reaches is left to scans.c.
 */
#include "postgres.h"

#include "catalog/namespace.h"
#include "catalog/pg_index.h"
#include "parser/parsetree.h"
#include "utils/lsyscache.h"

#include "catalog/pg_catalog_access.h"
#include "remote/bucket/remote.h"
#include "remote/query/refusals.h"

static bool
is_spread(Oid table)
{
	return get_rel_relkind(table) == RELKIND_PARTITIONED_TABLE &&
		   list_member_oid(remote_spread_tables(), catalog_root(table)) &&
		   remote_buckets(table) != NIL;
}

/* Checks a query that writes, before it is planned. */
void
refusals_check_query(const Query *query)
{
	Oid table = query->resultRelation > 0 ? rt_fetch(query->resultRelation, query->rtable)->relid
										  : InvalidOid;
	const OnConflictExpr *conflict = query->onConflict;
	const Node *condition = query->jointree != NULL ? query->jointree->quals : NULL;
	ListCell *cell;

	foreach(cell, query->cteList)
		refusals_check_query(castNode(Query, lfirst_node(CommonTableExpr, cell)->ctequery));

	if (conflict != NULL && (conflict->arbiterElems != NIL || OidIsValid(conflict->constraint)) &&
		is_spread(table))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use ON CONFLICT with a key on table \"%s\", which has buckets on "
					   "other servers",
					   get_rel_name(table)),
				errhint("Use ON CONFLICT DO NOTHING, without a key. To update or insert, run that "
						"and then an UPDATE."));
	if (condition != NULL && IsA(condition, CurrentOfExpr) && is_spread(table))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot use WHERE CURRENT OF on table \"%s\", which has buckets on other "
					   "servers",
					   get_rel_name(table)),
				errhint("Pick the row by its key."));
}

static void
refuse_if_spread(const RangeVar *name, const char *action)
{
	Oid table = RangeVarGetRelid(name, NoLock, true);

	if (is_spread(table))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot %s table \"%s\", which has buckets on other servers", action,
					   name->relname),
				remote_hint_home(table));
}

static bool
is_constraint(const Node *element, ConstrType type)
{
	return IsA(element, Constraint) && ((const Constraint *) element)->contype == type;
}

/* Refuses a foreign key from or to a spread table, in a new column or constraint. */
static void
check_references(const RangeVar *table, const Node *element)
{
	ListCell *cell;

	if (IsA(element, ColumnDef))
	{
		foreach(cell, ((const ColumnDef *) element)->constraints)
			check_references(table, lfirst(cell));
	}
	else if (is_constraint(element, CONSTR_FOREIGN))
	{
		refuse_if_spread(table, "add a foreign key to");
		refuse_if_spread(((const Constraint *) element)->pktable, "reference");
	}
}

/*
 * Checks the foreign keys of an ALTER TABLE, also one that is part of another command: that is
 * how CREATE TABLE adds its own.
 */
void
refusals_check_references(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;
	ListCell *cell;

	if (!IsA(statement, AlterTableStmt))
		return;
	foreach(cell, alter->cmds)
	{
		const AlterTableCmd *step = lfirst(cell);

		if (step->subtype == AT_AddConstraint || step->subtype == AT_AddColumn)
			check_references(alter->relation, step->def);
	}
}

void
refusals_check_ddl(const Node *statement)
{
	const AlterTableStmt *alter = (const AlterTableStmt *) statement;
	const IndexStmt *index = (const IndexStmt *) statement;
	ListCell *cell;

	if (IsA(statement, IndexStmt) && index->unique && index->relation->inh)
		refuse_if_spread(index->relation, "add a unique key to");
	if (!IsA(statement, AlterTableStmt))
		return;
	foreach(cell, alter->cmds)
	{
		const AlterTableCmd *step = lfirst(cell);

		if (step->subtype == AT_AlterColumnType)
			refuse_if_spread(alter->relation, "retype a column of");
		if (step->subtype == AT_AddConstraint && alter->relation->inh &&
			(is_constraint(step->def, CONSTR_PRIMARY) || is_constraint(step->def, CONSTR_UNIQUE)))
			refuse_if_spread(alter->relation, "add a unique key to");
	}
}
