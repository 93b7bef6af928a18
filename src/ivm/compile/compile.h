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

extern void pull_up_sort(Circuit *circuit, Query *query, bool is_array);

extern Operator *setops_compile(Circuit *circuit, Query *query);
extern void setops_replace_full_joins(Circuit *circuit, Query *query);

extern bool outer_join_can_split(Query *query);
extern Operator *outer_join_compile(Circuit *circuit, Query *query);

extern void signature_compute(Circuit *circuit);

#endif
