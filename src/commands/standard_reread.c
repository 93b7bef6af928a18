/*
 * standard_reread.c
 *	  Recognize statements of ours that PostgreSQL's parser takes for its own.
 *	  Nothing here changes a table.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/namespace.h"
#include "commands/tablecmds.h"
#include "utils/lsyscache.h"

#include "catalog/definition_io.h"
#include "catalog/extension.h"
#include "commands/commands.h"
#include "compat.h"

/* Is the table element a column with a NOT ENFORCED constraint? */
static bool
has_unenforced_constraint(const ColumnDef *column)
{
	ListCell *cell;

	if (!IsA(column, ColumnDef))
		return false;
	foreach(cell, column->constraints)
	{
		if (compat_is_not_enforced(lfirst_node(Constraint, cell)))
			return true;
	}
	return false;
}

/* Could the command be one of ours that PostgreSQL's parser has taken for its own? */
static bool
may_be_misread(const AlterTableCmd *command)
{
	const ColumnDef *column = (const ColumnDef *) command->def;

	if (command->subtype == AT_DropColumn)
		return strcmp(command->name, "distribution") == 0;
	if (command->subtype != AT_AddColumn)
		return false;
	return has_unenforced_constraint(column) ||
		   (strcmp(column->colname, "distribution") == 0 &&
			list_length(column->typeName->names) == 1 &&
			!OidIsValid(TypenameGetTypid(strVal(linitial(column->typeName->names)))));
}

/*
 * Is DROP DISTRIBUTION to be left to PostgreSQL? With a column of that name and no
 * distribution, DROP DISTRIBUTION drops the column.
 */
static bool
means_the_column(const Statement *statement)
{
	Oid table = RangeVarGetRelid(statement->table, NoLock, true);

	if (!OidIsValid(table) || get_attnum(table, "distribution") == InvalidAttrNumber)
		return !OidIsValid(table);

	/* The table could get a distribution while PostgreSQL waits to drop the column. */
	if (extension_is_installed() && !XactReadOnly)
		table = RangeVarGetRelidExtended(statement->table, AccessExclusiveLock, RVR_MISSING_OK,
										 RangeVarCallbackOwnsRelation, NULL);
	if (OidIsValid(table) && definition_read(table)->distribution.scheme != SCHEME_NONE)
		ereport(
			ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
			errmsg("table \"%s\" has both a distribution and a column of that name",
				   statement->table->relname),
			errhint(
				"To drop the column, write DROP COLUMN distribution. To drop the distribution, run this statement with CALL distbucket.execute('...')."));
	return true;
}

/*
 * Parses a standard statement again, and returns it if it is really ours; otherwise
 * NULL. A few of our statements pass PostgreSQL's parser, only to fail later.
 */
Statement *
standard_reread(const Node *statement, const char *text)
{
	List *commands =
		IsA(statement, AlterTableStmt) ? ((const AlterTableStmt *) statement)->cmds : NIL;
	bool suspect = list_length(commands) == 1 && may_be_misread(linitial(commands));
	Statement *ours;
	ListCell *cell;

	if (IsA(statement, CreateStmt))
	{
		foreach(cell, ((const CreateStmt *) statement)->tableElts)
			suspect |= has_unenforced_constraint(lfirst(cell));
	}
	if (!suspect)
		return NULL;

	ours = statement_parse_if_valid(text);
	if (ours != NULL && ours->kind == STATEMENT_DROP_DISTRIBUTION && means_the_column(ours))
		return NULL;
	return ours;
}
