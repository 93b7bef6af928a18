/*
 * query.h
 *	  Reading a materialized table's query, and its present contents.
 */
#ifndef DISTBUCKET_QUERY_H
#define DISTBUCKET_QUERY_H

#include "executor/tuptable.h"
#include "nodes/params.h"
#include "nodes/parsenodes.h"
#include "nodes/plannodes.h"
#include "utils/queryenvironment.h"

#include "query/difference.h"

/* Called in a memory context that lasts for the one row. */
typedef void (*RowHandler)(TupleTableSlot *row, void *argument);

extern TupleDesc query_row_type(Oid table);
extern Query *query_for_result(Oid view, TupleDesc row_type, const char *condition);
extern PlannedStmt *query_plan(Query *query);
extern void query_execute(PlannedStmt *plan, ParamListInfo parameters,
						  QueryEnvironment *environment, RowHandler handler, void *argument);
extern void query_run(Query *query, QueryEnvironment *environment, RowHandler handler,
					  void *argument);
extern void query_read_contents(Oid table, const char *condition, RowHandler handler,
								void *argument);
extern void query_read_both(Oid table, const char *condition, Query *query, RowHandler old_handler,
							RowHandler new_handler, void *argument);
extern Difference *query_compare(Oid table, const char *condition, Query *query);

#endif
