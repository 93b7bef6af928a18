/*
 * redefine.c
 *	  ALTER MATERIALIZED TABLE ... AS, and CREATE OR ALTER on a table that exists.
 *
 * Each step changes something only if it differs, so a statement that matches
 * the table writes nothing.
 *
 * User: the caller for the new query. The DDL that we generate folds the table's
 * checks, so it runs as a change of layout does: see as_owner.c.
 */
#include "postgres.h"

#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/pg_constraint.h"
#include "commands/comment.h"
#include "commands/defrem.h"
#include "commands/tablecmds.h"
#include "commands/tablespace.h"
#include "miscadmin.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/ruleutils.h"

#include "catalog/definition_io.h"
#include "catalog/dependency_graph.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/run_as.h"
#include "commands/commands.h"
#include "commands/time_zone.h"
#include "compat.h"
#include "distribution/alter/change.h"
#include "distribution/partition/as_owner.h"
#include "distribution/partition/propagate.h"
#include "mattable/refresh/history.h"
#include "util/sql.h"
#include "util/worker_slots.h"

static bool
same_text(const char *a, const char *b)
{
	return strcmp(a != NULL ? a : "", b != NULL ? b : "") == 0;
}

static TupleDesc
columns_of(Oid relation_oid)
{
	Relation relation = table_open(relation_oid, AccessShareLock);
	TupleDesc columns = CreateTupleDescCopyConstr(RelationGetDescr(relation));

	table_close(relation, NoLock);
	return columns;
}

/* Returns what keeps the new columns from beginning with the old ones, or NULL. */
static const char *
mismatch(TupleDesc old, List *columns)
{
	for (int i = 0; i < old->natts; i++)
	{
		Form_pg_attribute column = TupleDescAttr(old, i);
		ColumnDef *wanted = i < list_length(columns) ? list_nth(columns, i) : NULL;
		Oid type;
		int32 typmod;

		if (wanted == NULL)
			return psprintf("Column \"%s\" would be dropped.", NameStr(column->attname));
		if (strcmp(wanted->colname, NameStr(column->attname)) != 0)
			return psprintf("Column %d is \"%s\", and would become \"%s\".", i + 1,
							NameStr(column->attname), wanted->colname);
		typenameTypeIdAndMod(NULL, wanted->typeName, &type, &typmod);
		if (type != column->atttypid || typmod != column->atttypmod ||
			(wanted->collClause != NULL &&
			 GetColumnDefCollation(NULL, wanted, type) != column->attcollation))
			return psprintf("Column \"%s\" is of type %s, and would get another type or collation.",
							wanted->colname,
							format_type_with_typemod(column->atttypid, column->atttypmod));
	}
	return NULL;
}

static void
refuse_columns(Oid table, const char *reason)
{
	if (reason != NULL)
		ereport(ERROR, errcode(ERRCODE_INVALID_TABLE_DEFINITION),
				errmsg("cannot drop, reorder or retype columns of materialized table \"%s\"",
					   get_rel_name(table)),
				errdetail("%s", reason), errhint("New columns go at the end."));
}

/*
 * Adds the columns, with only their checks. They are filled by the refresh that
 * follows, so NOT NULL and keys must wait for that.
 */
static void
append_columns(Oid table, List *columns)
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

typedef struct QueryComparison
{
	Oid view;
	Query *query;
	bool same;
} QueryComparison;

/*
 * Compares the view's query with the new one, as the view's owner. Analyzing the view's
 * text puts its literals through their domains' checks.
 */
static void
compare_as_owner(void *argument)
{
	QueryComparison *comparison = argument;
	Scope scope = run_as_owner(comparison->view);
	Statement stored = {.text = ""};

	stored.query = sql_parse(catalog_view_query(comparison->view));
	comparison->same = strcmp(pg_get_querydef(create_analyze_query(&stored), false),
							  pg_get_querydef(comparison->query, false)) == 0;
	scope_leave(scope);
}

/*
 * Does the view have this query already? A query that its owner can no longer analyze
 * counts as another, so that it can be replaced.
 */
static bool
view_has_query(Oid view, Query *query)
{
	QueryComparison comparison = {view, query, false};

	return scope_try_optional(compare_as_owner, &comparison) == NULL && comparison.same;
}

/* Gives the table a new view if its query differs. Returns whether it did. */
static bool
replace_query(const Statement *statement, Oid table, Query *query)
{
	MatTableDef *materialization = definition_read_materialization(table);
	Oid old_view = definition_owned_view(table, catalog_owner(table));

	if (OidIsValid(old_view) && view_has_query(old_view, query))
		return false;
	materialization->view = materialized_create_view(statement, get_rel_namespace(table));

	ATExecChangeOwner(materialization->view, catalog_owner(table), true, AccessExclusiveLock);
	definition_write_materialization(table, materialization);
	if (OidIsValid(old_view))
		performDeletion(&(ObjectAddress){RelationRelationId, old_view, 0}, DROP_RESTRICT,
						PERFORM_DELETION_INTERNAL);
	CommandCounterIncrement();
	propagate_names(table);
	graph_check_no_cycle(table);
	return true;
}

/*
 * Runs ALTER MATERIALIZED TABLE ... AS. Where a column list reordered or cast the
 * columns, the new query may follow the old one or the table.
 */
void
redefine_query(Statement *statement, Oid table)
{
	Query *query = materialized_analyze_query(statement);
	List *columns = columns_of_query(query, statement->query_location);
	TupleDesc present = columns_of(table);
	Scope scope;

	if (mismatch(columns_of(definition_read_materialization(table)->view), columns) != NULL)
		refuse_columns(table, mismatch(present, columns));
	if (!replace_query(statement, table, query))
		return;
	scope = as_owner_enter(table, false);
	append_columns(table, list_copy_tail(columns, present->natts));
	scope_leave(scope);
	materialized_settle_mode(statement, table);
	materialized_recompute(table, !statement->skip_data);
}

/* Returns the ColumnDefs that the statement would give a new table. */
static List *
wanted_columns(Statement *statement, Oid table, Query *query)
{
	TypeMaker maker = {get_rel_namespace(table), get_rel_name(table), statement->usql, NIL};
	ListCell *cell;

	foreach(cell, statement->columns)
	{
		if (!((Column *) lfirst(cell))->bare)
			columns_translate(lfirst(cell), &maker, true);
	}
	if (maker.created != NIL)
		refuse_columns(table, "A materialized table cannot declare a ROW or a list of lists.");
	return columns_merge(statement, columns_of_query(query, statement->query_location));
}

static const Constraint *
find_constraint(List *nodes, ConstrType type)
{
	ListCell *cell;

	foreach(cell, nodes)
	{
		if (IsA(lfirst(cell), Constraint) && lfirst_node(Constraint, cell)->contype == type)
			return lfirst(cell);
	}
	return NULL;
}

/* Returns the statement's enforced primary key. */
static TableIndex
wanted_primary_key(const Statement *statement, List *columns)
{
	const Constraint *constraint = find_constraint(statement->create->tableElts, CONSTR_PRIMARY);
	TableIndex key = {0};
	ListCell *cell;

	if (constraint != NULL)
	{
		foreach(cell, constraint->keys)
			key.keys = lappend(key.keys, definition_make_key(strVal(lfirst(cell))));
		key.name = constraint->conname;
		return key;
	}
	foreach(cell, columns)
	{
		constraint = find_constraint(lfirst_node(ColumnDef, cell)->constraints, CONSTR_PRIMARY);
		if (constraint == NULL)
			continue;
		key.keys = list_make1(definition_make_key(lfirst_node(ColumnDef, cell)->colname));
		break;
	}
	key.name = constraint != NULL ? constraint->conname : NULL;
	return key;
}

/* Drops the keys that differ from the statement's. */
static void
drop_other_keys(Oid table, TableDefinition *definition, const TableIndex *enforced,
				const TableIndex *unenforced)
{
	Oid primary = catalog_primary_key(table);
	Oid index = catalog_index_named(table, definition->unenforced_key.relation);

	if (OidIsValid(primary) &&
		(!definition_same_keys(catalog_index_keys(primary), enforced->keys) ||
		 (enforced->name != NULL && !same_text(enforced->name, get_rel_name(primary)))))
		sql_run("ALTER TABLE %s DROP CONSTRAINT %s", sql_table(table),
				quote_identifier(get_rel_name(primary)));
	if (OidIsValid(index) && (!definition_same_keys(catalog_index_keys(index), unenforced->keys) ||
							  !same_text(unenforced->name, definition->unenforced_key.name)))
	{
		sql_run("DROP INDEX %s", sql_table(index));
		definition->unenforced_key = (TableIndex){0};
		definition_write(table, definition);
	}
	materialized_set_replica_identity(table);
}

static void
add_missing_keys(Oid table, const TableIndex *enforced, const TableIndex *unenforced)
{
	TableDefinition *definition = definition_read(table);

	if (enforced->keys != NIL && !OidIsValid(catalog_primary_key(table)))
		sql_run("ALTER TABLE %s ADD %s PRIMARY KEY (%s)", sql_table(table),
				enforced->name != NULL ? psprintf("CONSTRAINT %s", quote_identifier(enforced->name))
									   : "",
				sql_keys(enforced->keys));
	if (unenforced->keys != NIL && definition->unenforced_key.relation == NULL)
	{
		definition->unenforced_key = *unenforced;
		create_index(table, &definition->unenforced_key, true);
		definition_write(table, definition);
	}
}

/* Gives the table this primary key in place of its own. At most one of the two has columns. */
void
redefine_key(Oid table, const TableIndex *enforced, const TableIndex *unenforced)
{
	Scope scope = as_owner_enter(table, false);

	drop_other_keys(table, definition_read(table), enforced, unenforced);
	add_missing_keys(table, enforced, unenforced);
	scope_leave(scope);
}

/* Sets NOT NULL where the statement has it, or drops it where it has not. */
static void
match_not_null(Oid table, List *columns, List *key_columns, bool setting)
{
	TupleDesc present = columns_of(table);
	ListCell *cell;

	foreach(cell, columns)
	{
		const ColumnDef *column = lfirst(cell);
		bool wanted = find_constraint(column->constraints, CONSTR_NOTNULL) != NULL ||
					  definition_find_key(key_columns, column->colname) != NULL;

		if (wanted == setting &&
			TupleDescAttr(present, foreach_current_index(cell))->attnotnull != wanted)
			sql_run("ALTER TABLE %s ALTER %s %s NOT NULL", sql_table(table),
					quote_identifier(column->colname), wanted ? "SET" : "DROP");
	}
}

static void
match_comment(Oid table, AttrNumber attnum, const char *comment)
{
	if (!same_text(GetComment(table, RelationRelationId, attnum), comment))
		CreateComments(table, RelationRelationId, attnum, comment);
}

/*
 * Sets the comments to the statement's. Refuses a change of type that only the column's
 * check constraint tells apart.
 */
static void
match_column_details(const Statement *statement, Oid table)
{
	TupleDesc present = columns_of(table);

	for (int i = 0; i < present->natts; i++)
	{
		const char *name = NameStr(TupleDescAttr(present, i)->attname);
		const char *comment = NULL;
		const char *promised = NULL;
		Oid constraint;
		ListCell *cell;

		foreach(cell, statement->columns)
		{
			const Column *column = lfirst(cell);

			if (strcmp(column->name, name) != 0)
				continue;
			comment = column->comment;
			if (!column->bare &&
				find_constraint(column->standard->constraints, CONSTR_CHECK) != NULL)
				promised = nested_text(column->nested, false);
		}
		if (!same_text(promised, columns_promised_type(table, (AttrNumber) (i + 1), &constraint)))
			refuse_columns(table, psprintf("Column \"%s\" would get another type.", name));
		match_comment(table, (AttrNumber) (i + 1), comment);
	}
	match_comment(table, 0, statement->comment);
}

/* Sets the storage parameters to the statement's. Refuses another tablespace or access method. */
static void
match_storage(const Statement *statement, Oid table)
{
	const TableDefinition *definition = definition_read_layout(table);
	Form_pg_class form = catalog_class(table);
	List *present =
		definition != NULL ? definition->storage_options : catalog_storage_options(table);
	List *wanted = statement->definition.storage_options;
	const char *method = definition != NULL ? definition->access_method : get_am_name(form->relam);
	List *dropped = copyObject(definition_remove_options(present, wanted));
	ListCell *cell;

	if ((statement->tablespace != NULL &&
		 get_tablespace_oid(statement->tablespace, false) !=
			 (OidIsValid(form->reltablespace) ? form->reltablespace : MyDatabaseTableSpace)) ||
		(statement->definition.access_method != NULL &&
		 !same_text(statement->definition.access_method, method != NULL ? method : "heap")))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("CREATE OR ALTER cannot change TABLESPACE or USING"));

	if (equal(definition_merge_options(NIL, present), definition_merge_options(NIL, wanted)))
		return;
	foreach(cell, dropped)
		lfirst_node(DefElem, cell)->arg = NULL;
	alter_storage_options(table, dropped, true);
	alter_storage_options(table, wanted, false);
}

/* Sets FRESHNESS and REFRESH_MODE to the statement's, and returns whether they differed. */
static bool
match_materialization(const Statement *statement, Oid table)
{
	MatTableDef *present = definition_read_materialization(table);
	MatTableDef wanted = *present;

	wanted.declared_freshness = NULL;
	wanted.declared_mode = REFRESH_UNSPECIFIED;
	materialized_apply_clauses(statement, &wanted);
	if (wanted.declared_mode == present->declared_mode &&
		definition_interval_usecs(definition_freshness(&wanted)) ==
			definition_interval_usecs(definition_freshness(present)))
		return false;
	definition_write_materialization(table, &wanted);
	slots_wake_at_commit();
	return true;
}

/*
 * Sets the definition's layout and properties to the statement's, and returns
 * whether the layout differs.
 */
static bool
want_layout(const Statement *statement, TableDefinition *definition, List *key_columns)
{
	Distribution wanted = statement->definition.distribution;
	const Distribution *present = &definition->distribution;
	bool was_iceberg = definition_has_iceberg_buckets(definition);
	bool differs;

	if (wanted.scheme == SCHEME_UNNAMED)
	{
		wanted.scheme = key_columns != NIL ? SCHEME_HASH : SCHEME_ROUND_ROBIN;
		wanted.keys = key_columns;
	}
	differs =
		wanted.scheme != present->scheme || wanted.declared_buckets != present->declared_buckets ||
		!definition_same_keys(wanted.keys, present->keys) ||
		!definition_same_keys(statement->definition.partition_keys, definition->partition_keys);
	if (differs)
	{
		definition->distribution = wanted;
		definition->partition_keys = statement->definition.partition_keys;
	}
	definition->properties =
		definition_merge_options(NIL, time_zone_remove(statement->definition.properties));
	return differs || was_iceberg != definition_has_iceberg_buckets(definition);
}

/* Drops the constraint of a DIRECT HASH that is about to go, as the new rows need not fit it. */
static void
loosen_direct_hash(const Statement *statement, Oid table, List *key_columns)
{
	if (OidIsValid(get_relation_constraint_oid(table, DIRECT_HASH_CONSTRAINT, true)) &&
		want_layout(statement, definition_read(table), key_columns))
		sql_run("ALTER TABLE %s DROP CONSTRAINT " DIRECT_HASH_CONSTRAINT, sql_table(table));
}

/*
 * Runs CREATE OR ALTER on a table that exists. Constraints are loosened before the rows
 * change, and tightened after.
 */
void
redefine_table(Statement *statement, Oid table)
{
	Query *query = materialized_analyze_query(statement);
	List *columns = wanted_columns(statement, table, query);
	TableIndex enforced = wanted_primary_key(statement, columns);
	const TableIndex *unenforced = &statement->definition.unenforced_key;
	List *key_columns = enforced.keys != NIL ? enforced.keys : unenforced->keys;
	TupleDesc present = columns_of(table);
	TableDefinition *definition;
	List *old_properties;
	bool new_clauses;
	bool new_query;
	bool new_layout;
	Scope scope;

	refuse_columns(table, mismatch(present, columns));
	history_before_ddl(table);
	new_clauses = match_materialization(statement, table);
	scope = as_owner_enter(table, false);
	match_storage(statement, table);
	drop_other_keys(table, definition_read(table), &enforced, unenforced);
	append_columns(table, list_copy_tail(columns, present->natts));
	match_not_null(table, columns, key_columns, false);
	loosen_direct_hash(statement, table, key_columns);
	scope_leave(scope);
	match_column_details(statement, table);
	new_query = replace_query(statement, table, query);
	new_query |= time_zone_set(statement, table);
	if (new_clauses || new_query)
		materialized_settle_mode(statement, table);
	if (new_query)
		materialized_recompute(table, !statement->skip_data);

	definition = definition_read(table);
	old_properties = definition->properties;
	new_layout = want_layout(statement, definition, key_columns);
	if (new_layout || !equal(old_properties, definition->properties))
	{
		properties_check(table, definition, definition->properties, true);
		if (new_layout)
			change_layout(table, definition, 0);
		else
			definition_write(table, definition);
		slots_wake_at_commit();
	}
	scope = as_owner_enter(table, false);
	add_missing_keys(table, &enforced, unenforced);
	match_not_null(table, columns, key_columns, true);
	scope_leave(scope);
}
