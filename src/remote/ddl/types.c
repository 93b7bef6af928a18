/*
 * types.c
 *	  Refuse to change a type of which other servers hold values.
 *
 * Those values travel as text. After such a change they could no longer be read, not
 * even to bring them home, or an enum's label would stand for another value.
 *
 * This runs after the statement, which has checked the privileges.
 */
#include "postgres.h"

#include "catalog/pg_inherits.h"
#include "nodes/makefuncs.h"
#include "parser/parse_type.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/pg_catalog_access.h"
#include "remote/bucket/remote.h"
#include "remote/ddl/types.h"
#include "util/sql.h"

static List *
type_named(List *name)
{
	return list_make1_oid(typenameTypeId(NULL, makeTypeNameFromNameList(name)));
}

static List *
changed_row_types(const AlterTableStmt *statement)
{
	Oid relation = catalog_find(statement->relation);
	List *types = NIL;
	ListCell *cell;

	if (!OidIsValid(relation) ||
		!(sql_has_step(statement, AT_AddColumn) || sql_has_step(statement, AT_DropColumn)))
		return NIL;
	foreach(cell, find_all_inheritors(relation, NoLock, NULL))
		types = lappend_oid(types, get_rel_type_id(lfirst_oid(cell)));
	return types;
}

/*
 * Returns the types whose stored values the statement could make unreadable. A new label, or a
 * dropped constraint, leaves all values readable.
 */
static List *
changed_types(const Node *statement)
{
	const AlterEnumStmt *labels = (const AlterEnumStmt *) statement;
	const AlterDomainStmt *domain = (const AlterDomainStmt *) statement;

	if (IsA(statement, AlterEnumStmt) && labels->oldVal != NULL)
		return type_named(labels->typeName);
	if (IsA(statement, AlterDomainStmt) && (domain->subtype == 'C' || domain->subtype == 'O'))
		return type_named(domain->typeName);
	if (IsA(statement, AlterTableStmt))
		return changed_row_types((const AlterTableStmt *) statement);
	return NIL;
}

/* Refuses a change to a type that one of the spread tables holds. */
void
types_check_statement(const Node *statement, List *spread)
{
	List *changed = spread != NIL ? changed_types(statement) : NIL;
	ListCell *table;
	ListCell *row;

	if (changed == NIL)
		return;
	foreach(table, spread)
	{
		foreach(row, sql_select("SELECT type FROM distbucket.held_types($1)", lfirst_oid(table)))
		{
			Oid type = atooid(((char **) lfirst(row))[0]);

			if (list_member_oid(changed, type))
				ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
						errmsg("cannot change type %s, which table \"%s\" uses on other servers",
							   format_type_be(type), get_rel_name(lfirst_oid(table))),
						remote_hint_home(lfirst_oid(table)));
		}
	}
}
