/*
 * compile.h
 *	  Turning a query into a circuit.
 */
#ifndef DISTBUCKET_COMPILE_H
#define DISTBUCKET_COMPILE_H

#include "ivm/circuit/circuit.h"

extern Circuit *compile_circuit(Query *query);

/* The rest is for this folder's files, which call each other as queries nest. */
extern Operator *compile_query(Circuit *circuit, Query *query, Node *filter);
extern Operator *compile_rows(Circuit *circuit, Query *query);

extern void bind_inputs(Circuit *circuit, Query *query);

extern void clock_tests_bind(Circuit *circuit, Query *query);
extern void clock_tests_lower(Circuit *circuit, Query *query);

extern void pull_up_sort(Circuit *circuit, Query *query, bool is_array);

extern Operator *setops_compile(Circuit *circuit, Query *query);
extern Operator *setops_compile_side(Circuit *circuit, Query *query, const SetOperationStmt *step,
									 Node *side);
extern void setops_convert_targets(const SetOperationStmt *step, List *targets);
extern void setops_replace_full_joins(Circuit *circuit, Query *query);

extern Operator *recursion_compile(Circuit *circuit, Query *isolated);
extern void recursion_refuse_endless(Circuit *circuit, Query *query);

extern Query *search_cycle_own_term(const CommonTableExpr *cte);
extern bool search_cycle_can_replace(const Query *isolated);
extern void search_cycle_add_columns(const CommonTableExpr *cte, Query *base, Query *term);

extern bool outer_join_can_split(Query *query);
extern Operator *outer_join_compile(Circuit *circuit, Query *query);

extern bool reduce_aggregates_knows(const Aggref *aggregate);
extern bool reduce_aggregates(List *targets);

extern bool distinct_aggregates_can_split(List *keys, List *aggregates);
extern List *distinct_aggregates_extremes(const Circuit *circuit, const Operator *rows, List *keys,
										  List *aggregates);
extern Query *distinct_aggregates_split(Circuit *circuit, const Operator *rows, List *keys,
										List *aggregates, const List *extremes);

extern void signature_compute(Circuit *circuit);

#endif
