/*
 * sql.h
 *	  Writing and running SQL of our own.
 */
#ifndef DISTBUCKET_SQL_H
#define DISTBUCKET_SQL_H

#include "nodes/parsenodes.h"

/* The statement being run, which locations refer to; NULL outside of one. */
extern const char *sql_source;

extern int sql_cursor(int location);
extern void sql_hide_cursor(void *argument);

extern char *sql_table(Oid table);
extern RangeVar *sql_range_var(Oid table);
extern char *sql_join(List *strings, const char *separator);
extern char *sql_keys(List *keys);
extern char *sql_options(List *options, bool quoted);
extern char *sql_value_text(Datum value, Oid type);

extern Node *sql_parse(const char *text);
extern bool sql_has_step(const AlterTableStmt *statement, AlterTableType type);
extern void sql_add_constraint(ColumnDef *column, const char *constraint);
extern void sql_run_node(Node *statement, const char *text);
extern void sql_run_add_constraint(const char *text, bool rows_checked);
extern void sql_run(const char *format, ...) pg_attribute_printf(1, 2);
extern bool sql_is_ours(const Node *statement);
extern List *sql_select(const char *query, Oid argument);
extern uint64 sql_modify(const char *statement);

#endif
