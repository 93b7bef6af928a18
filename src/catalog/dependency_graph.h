/*
 * dependency_graph.h
 *	  What materialized tables read.
 */
#ifndef DISTBUCKET_DEPENDENCY_GRAPH_H
#define DISTBUCKET_DEPENDENCY_GRAPH_H

#include "nodes/pg_list.h"

extern List *graph_views(Oid view);
extern bool graph_view_names(Oid view, Oid relation);
extern List *graph_inputs(Oid table);
extern List *graph_all_inputs(Oid table);
extern List *graph_shared_inputs(Oid table);
extern bool graph_reads_any(Oid table, List *inputs);
extern void graph_check_no_cycle(Oid table);

#endif
