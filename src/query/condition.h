/*
 * condition.h
 *	  Conditions on the columns of a materialized table.
 */
#ifndef DISTBUCKET_CONDITION_H
#define DISTBUCKET_CONDITION_H

#include "executor/tuptable.h"

typedef struct ConditionTest ConditionTest;

extern Node *condition_analyze(Oid table, const Node *raw, const char *text, const char *clause);
extern Node *condition_parse(Oid table, const char *condition);
extern char *condition_text(Oid table, Node *condition);
extern bool condition_implies(Node *condition, Node *consequence);

extern ConditionTest *condition_test_make(Oid table, const char *condition);
extern bool condition_test(ConditionTest *test, TupleTableSlot *row);

#endif
