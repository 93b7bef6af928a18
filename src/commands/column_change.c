/*
 * column_change.c
 *	  Drop, add, reorder and retype the columns of a materialized table.
 *
 * Columns are matched by name, and the rows are kept: they may be history, of which the table
 * has the only copy. A refresh takes the table's row type for the query's, so the numbers of
 * the columns are left without gaps. Only a plain table can be renumbered or have a key
 * retyped, so a table with a layout gives it up for that time.
 *
 * Locks: an exclusive one on the table, if anything differs.
 * User: as for a change of layout; see as_owner.c.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "commands/tablecmds.h"
#include "nodes/makefuncs.h"
#include "parser/parse_coerce.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/definition_io.h"
#include "catalog/pg_catalog_access.h"
#include "commands/column_change.h"
#include "commands/commands.h"
#include "distribution/alter/change.h"
#include "distribution/partition/as_owner.h"
#include "distribution/scheme/formatter.h"
#include "iceberg/iceberg.h"
#include "mattable/apply/row_index.h"
#include "mattable/frozen/history.h"
#include "mattable/refresh/incremental.h"
#include "util/sql.h"

/* How the wanted columns differ from the table's. */
typedef struct ColumnDifference
{
	List *dropped; /* names */
	List *added;   /* ColumnDefs */
	List *retyped; /* ColumnDefs */
	bool renumbers;
} ColumnDifference;

/* Returns a copy of the relation's descriptor. */
TupleDesc
column_change_describe(Oid relation)
{
	Relation opened = table_open(relation, AccessShareLock);
	TupleDesc columns = CreateTupleDescCopyConstr(RelationGetDescr(opened));

	table_close(opened, NoLock);
	return columns;
}

static Form_pg_attribute
find_attribute(TupleDesc columns, const char *name)
{
	for (int i = 0; i < columns->natts; i++)
	{
		if (strcmp(NameStr(TupleDescAttr(columns, i)->attname), name) == 0)
			return TupleDescAttr(columns, i);
	}
	return NULL;
}

/* Does the column have the wanted type and collation? */
static bool
has_type(const FormData_pg_attribute *column, ColumnDef *wanted)
{
	Oid type;
	int32 typmod;

	typenameTypeIdAndMod(NULL, wanted->typeName, &type, &typmod);
	return type == column->atttypid && typmod == column->atttypmod &&
		   GetColumnDefCollation(NULL, wanted, type) == column->attcollation;
}

static ColumnDef *
definition_of(const FormData_pg_attribute *column)
{
	return makeColumnDef(NameStr(column->attname), column->atttypid, column->atttypmod,
						 column->attcollation);
}

/* Are the columns that the descriptor has in its order, and before all others? */
static bool
follows_order(List *columns, TupleDesc order)
{
	int last = 0;
	ListCell *cell;

	foreach(cell, columns)
	{
		Form_pg_attribute column = find_attribute(order, lfirst_node(ColumnDef, cell)->colname);
		int position = column != NULL ? column->attnum : order->natts + 1;

		if (position < last)
			return false;
		last = position;
	}
	return true;
}

/*
 * Returns the ColumnDefs that a table gets with a new query. What its column list has cast or
 * reordered stays so, as long as the query keeps that column's type, or its own order.
 */
List *
column_change_for_query(Oid table, List *query_columns, DeclaredTypes declared)
{
	TupleDesc present = column_change_describe(table);
	TupleDesc old_query = column_change_describe(definition_read_materialization(table)->view);
	bool keeps_order = follows_order(query_columns, old_query);
	List *columns = NIL;
	ListCell *cell;

	foreach(cell, query_columns)
	{
		ColumnDef *wanted = lfirst(cell);
		Form_pg_attribute column = find_attribute(present, wanted->colname);
		Form_pg_attribute old = find_attribute(old_query, wanted->colname);
		int position = list_length(columns);

		if (column != NULL && old != NULL &&
			(has_type(old, wanted) ||
			 (declared == DECLARED_TYPES_STAY && !has_type(old, definition_of(column)))))
			wanted = definition_of(column);
		while (keeps_order && column != NULL && position > 0 &&
			   get_attnum(table, list_nth_node(ColumnDef, columns, position - 1)->colname) >
				   column->attnum)
			position--;
		columns = list_insert_nth(columns, position, wanted);
	}
	return columns;
}

static ColumnDifference
compare_columns(Oid table, List *columns)
{
	TupleDesc present = column_change_describe(table);
	ColumnDifference difference = {.renumbers = !follows_order(columns, present)};
	Bitmapset *kept = NULL;
	ListCell *cell;

	foreach(cell, columns)
	{
		Form_pg_attribute column = find_attribute(present, lfirst_node(ColumnDef, cell)->colname);

		if (column == NULL)
		{
			difference.added = lappend(difference.added, lfirst(cell));
			continue;
		}
		kept = bms_add_member(kept, column->attnum);
		if (!has_type(column, lfirst(cell)))
			difference.retyped = lappend(difference.retyped, lfirst(cell));
	}
	for (int i = 0; i < present->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(present, i);

		if (bms_is_member(column->attnum, kept))
			continue;
		difference.renumbers = true;
		if (!column->attisdropped)
			difference.dropped = lappend(difference.dropped, NameStr(column->attname));
	}
	return difference;
}

static bool
is_key(const TableDefinition *definition, const char *column)
{
	return definition_find_key(definition->distribution.keys, column) != NULL ||
		   definition_find_key(definition->partition_keys, column) != NULL;
}

/* Refuses to drop a column that the layout or a reader needs. */
static void
check_drops(Oid table, const TableDefinition *definition, List *dropped)
{
	ListCell *cell;

	foreach(cell, dropped)
	{
		const char *name = lfirst(cell);

		if (is_key(definition, name))
			ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
					errmsg("cannot drop column \"%s\", which is a bucket or partition key of "
						   "materialized table \"%s\"",
						   name, get_rel_name(table)),
					errhint("Give the table other keys first, with CREATE OR ALTER and its "
							"present query."));
		column_readers_refuse_drop(table, name);
	}
}

/*
 * Must the table be a plain one during the change? If it has buckets on other servers, which
 * cannot be retyped, change_layout() refuses that and says what to do.
 */
static bool
needs_plain_table(Oid table, const TableDefinition *definition, const ColumnDifference *difference)
{
	ListCell *cell;

	if (!definition_has_layout(definition))
		return false;
	foreach(cell, difference->retyped)
	{
		if (is_key(definition, lfirst_node(ColumnDef, cell)->colname))
			return true;
	}
	foreach(cell, find_all_inheritors(table, AccessExclusiveLock, NULL))
	{
		if (get_rel_relkind(lfirst_oid(cell)) == RELKIND_FOREIGN_TABLE)
			return true;
	}
	return difference->renumbers;
}

static void
remove_layout(Oid table)
{
	TableDefinition *plain = definition_read(table);

	plain->distribution = (Distribution){0};
	plain->partition_keys = NIL;
	plain->properties = NIL;
	change_layout(table, plain, 0);
}

/* Adds the columns, with only their checks. NOT NULL and keys must wait for the refresh. */
static void
add_columns(Oid table, List *columns)
{
	ListCell *cell;

	foreach(cell, columns)
	{
		AlterTableStmt *alter = castNode(
			AlterTableStmt, sql_parse(psprintf("ALTER TABLE %s ADD x x", sql_table(table))));
		ColumnDef *column = copyObject(lfirst_node(ColumnDef, cell));
		ListCell *constraint;

		foreach(constraint, column->constraints)
		{
			if (lfirst_node(Constraint, constraint)->contype != CONSTR_CHECK)
				column->constraints = foreach_delete_current(column->constraints, constraint);
		}
		linitial_node(AlterTableCmd, alter->cmds)->def = (Node *) column;
		sql_run_node((Node *) alter, sql_source);
	}
}

static void
run_text(void *text)
{
	sql_run("%s", (const char *) text);
}

/* Did a conversion fail for its values, or for want of a cast? */
static bool
is_conversion_error(int code)
{
	return ERRCODE_TO_CATEGORY(code) == ERRCODE_DATA_EXCEPTION ||
		   ERRCODE_TO_CATEGORY(code) == ERRCODE_INTEGRITY_CONSTRAINT_VIOLATION ||
		   code == ERRCODE_CANNOT_COERCE;
}

/*
 * Gives a column its new type. The cast leaves the length to an assignment, which cuts no
 * string. If the values cannot be converted and a refresh will replace them all, they become
 * null, and this returns false.
 */
static bool
retype_column(Oid table, ColumnDef *wanted, bool has_history)
{
	Form_pg_attribute column = find_attribute(column_change_describe(table), wanted->colname);
	const char *name = quote_identifier(wanted->colname);
	ErrorData *error;
	char *alter;
	Oid constraint;
	Oid collation;
	Oid type;
	int32 typmod;

	typenameTypeIdAndMod(NULL, wanted->typeName, &type, &typmod);
	collation = GetColumnDefCollation(NULL, wanted, type);
	alter = psprintf(
		"ALTER TABLE %s ALTER %s TYPE %s %s %s", sql_table(table), name,
		format_type_extended(type, typmod, FORMAT_TYPE_TYPEMOD_GIVEN | FORMAT_TYPE_FORCE_QUALIFY),
		OidIsValid(collation) ? "COLLATE" : "",
		OidIsValid(collation) ? generate_collation_name(collation) : "");
	if (columns_promised_type(table, column->attnum, &constraint) != NULL)
		sql_run("ALTER TABLE %s DROP CONSTRAINT %s", sql_table(table),
				quote_identifier(get_constraint_name(constraint)));

	error = scope_try_optional(run_text,
							   can_coerce_type(1, &column->atttypid, &type, COERCION_ASSIGNMENT)
								   ? alter
								   : psprintf("%s USING CAST(%s AS %s)", alter, name,
											  format_type_extended(getBaseType(type), -1,
																   FORMAT_TYPE_TYPEMOD_GIVEN |
																	   FORMAT_TYPE_FORCE_QUALIFY)));
	if (error == NULL)
		return true;
	if (!is_conversion_error(error->sqlerrcode))
		ReThrowError(error);
	if (has_history || column->attnotnull)
		ereport(ERROR, errcode(error->sqlerrcode),
				errmsg("cannot convert column \"%s\" of materialized table \"%s\" to type %s: %s",
					   wanted->colname, get_rel_name(table), format_type_with_typemod(type, typmod),
					   error->message),
				has_history ? errdetail("The table keeps rows that its query does not recompute.")
							: errdetail("The column cannot be null until it is recomputed."),
				errhint("Give the column another name, so that it is dropped and added."));
	sql_run("%s USING NULL", alter);
	return false;
}

/* Drops the indexes by which a refresh finds rows. The next one makes what it needs. */
static void
drop_row_indexes(Oid table)
{
	Oid index;

	while (OidIsValid(index = row_index_find(table).index))
		sql_run("DROP INDEX %s", sql_table(index));
}

/* Changes the columns of a table whose layout allows it. */
static void
change_columns(Oid table, List *columns, const ColumnDifference *difference, bool has_history,
			   RetypeChain *chain)
{
	Scope scope = as_owner_enter(table, false);
	List *order = NIL;
	ListCell *cell;

	foreach(cell, difference->dropped)
		sql_run("ALTER TABLE %s DROP %s", sql_table(table), quote_identifier(lfirst(cell)));
	add_columns(table, difference->added);
	foreach(cell, columns)
		order = lappend_int(order, get_attnum(table, lfirst_node(ColumnDef, cell)->colname));
	scope_leave(scope);

	foreach(cell, difference->retyped)
		(void) retype_chain_release(chain, table, lfirst_node(ColumnDef, cell)->colname);
	if (difference->renumbers)
		column_readers_renumber(table, order);

	scope = as_owner_enter(table, false);
	foreach(cell, difference->retyped)
	{
		if (!retype_column(table, lfirst(cell), has_history))
			chain->blanked = list_append_unique_oid(chain->blanked, table);
	}
	scope_leave(scope);
}

/* Updates the stored Iceberg ids. A column that has the name of a dropped one gets a new id. */
static void
follow_in_iceberg_ids(Oid table, List *added)
{
	List *names = NIL;
	ListCell *cell;

	foreach(cell, added)
		names = lappend(names, makeString(lfirst_node(ColumnDef, cell)->colname));
	stored_follow(table, names);
}

/*
 * Makes the table's columns those of the list, and returns whether they differed. The caller
 * is to refresh the table, and to carry the chain.
 */
bool
column_change_apply(Oid table, List *columns, RetypeChain *chain)
{
	ColumnDifference difference = compare_columns(table, columns);
	TableDefinition *definition = definition_read(table);
	bool only_appends = !difference.renumbers && difference.retyped == NIL;
	bool has_history =
		history_exists(table) || definition_read_materialization(table)->frozen != NULL;
	char *frozen = NULL;
	bool made_plain = false;

	if (only_appends && difference.added == NIL)
		return false;
	LockRelationOid(table, AccessExclusiveLock);
	if (!only_appends)
	{
		Scope scope;

		check_drops(table, definition, difference.dropped);
		frozen = frozen_take_off(table, difference.dropped);
		column_readers_stop(table);
		incremental_stop(table);
		scope = as_owner_enter(table, false);
		drop_row_indexes(table);
		scope_leave(scope);
		made_plain = needs_plain_table(table, definition, &difference);
	}
	if (made_plain)
		remove_layout(table);
	change_columns(table, columns, &difference, has_history, chain);
	if (frozen != NULL)
		frozen_put_back(table, frozen);

	/* A key has gone with any of its columns. */
	if (definition->unenforced_key.relation != NULL &&
		!OidIsValid(catalog_index_named(table, definition->unenforced_key.relation)))
	{
		definition->unenforced_key = (TableIndex){0};
		if (!made_plain)
			definition_write(table, definition);
	}
	if (made_plain)
	{
		properties_check(table, definition, NIL, true);
		change_layout(table, definition, 0);
	}
	if (difference.dropped != NIL)
	{
		Scope scope = as_owner_enter(table, false);

		materialized_set_replica_identity(table);
		scope_leave(scope);
	}
	follow_in_iceberg_ids(table, difference.added);
	return true;
}

/* Gives a column's new name to the view and the date formatter. The table may be any relation. */
void
column_change_follow_rename(Oid table, const char *old_name, const char *new_name)
{
	Oid view = definition_owned_view(table, catalog_owner(table));
	TableDefinition *definition;
	DefElem *formatter;

	if (!OidIsValid(view))
		return;
	sql_run("ALTER VIEW %s RENAME %s TO %s", sql_table(view), quote_identifier(old_name),
			quote_identifier(new_name));
	definition = definition_read(table);
	formatter = definition_find_option(definition->properties, formatter_property(old_name));
	if (formatter == NULL)
		return;
	definition->properties = definition_merge_options(
		definition_remove_options(definition->properties, list_make1(formatter)),
		list_make1(makeDefElem(formatter_property(new_name), formatter->arg, -1)));
	definition_write(table, definition);
}
