/*
 * query_view.h
 *	  The view that holds a materialized table's query.
 */
#ifndef DISTBUCKET_QUERY_VIEW_H
#define DISTBUCKET_QUERY_VIEW_H

#include "syntax/statement.h"
#include "util/scope.h"

extern Oid query_view_table(Oid view);
extern void query_view_replace(const Statement *statement, Oid table);
extern void query_view_empty(Oid view);
extern Scope query_view_enter_text_scope(void);
extern Query *query_view_read(Oid view);
extern char *query_view_print_without_casts(Query *query);
extern char *query_view_text_without_casts(Oid view);
extern void query_view_reword_error(MemoryContext context);

#endif
