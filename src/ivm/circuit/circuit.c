/*
 * circuit.c
 *	  Collect a query's operators, and let their queries refer to each other.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "optimizer/tlist.h"
#include "utils/lsyscache.h"

#include "ivm/circuit/circuit.h"
#include "ivm/circuit/key_types.h"
#include "ivm/tree/recursive_cte.h"
#include "ivm/tree/template.h"

#define REFERENCE_PREFIX "operator"

/* Appends an operator, which the caller fills in. */
Operator *
circuit_append(Circuit *circuit, const OperatorRoutine *routine)
{
	Operator *op = palloc0(routine->size);

	Assert(routine->size >= sizeof(Operator));
	Assert((routine->fill != NULL) == (routine->storage == STORAGE_STORE));
	op->routine = routine;
	op->number = list_length(circuit->operators) + 1;
	circuit->operators = lappend(circuit->operators, op);
	return op;
}

/* Adds an operator, or returns an equal one that the circuit has already. */
Operator *
circuit_add(Circuit *circuit, const OperatorRoutine *routine, const char *purpose, List *inputs,
			Query *shell)
{
	Operator *op;
	ListCell *cell;

	foreach(cell, circuit->operators)
	{
		op = lfirst(cell);
		if (op->routine == routine && equal(op->inputs, inputs) && equal(op->shell, shell))
			return op;
	}
	op = circuit_append(circuit, routine);
	op->purpose = purpose;
	op->inputs = inputs;
	op->shell = shell;
	op->type = tree_row_type((shell != NULL ? shell : linitial_node(Query, inputs))->targetList);

	/* A store and a delta each have one more column. */
	if (op->type->natts >= MaxHeapAttributeNumber)
		circuit_refuse(circuit, "a step of the query has too many columns");
	for (int i = 0; circuit_has_store(op) && i < op->type->natts; i++)
	{
		if (get_typtype(TupleDescAttr(op->type, i)->atttypid) == TYPTYPE_PSEUDO)
			circuit_refuse(circuit, "a step of the query yields rows of no named type");
	}
	return op;
}

/* Makes keys of those expressions that can be compared. Each is a target of the first input. */
void
circuit_set_keys(Operator *op, List *expressions)
{
	List *keys = NIL;
	ListCell *cell;

	/* A change deep in a recursion cannot be traced to a key: probes would pair it with each. */
	if (recursive_cte_walks_operators(unconstify(List *, op->inputs)))
		return;
	foreach(cell, expressions)
	{
		OperatorKey *key = palloc(sizeof(OperatorKey));

		key->expression = lfirst(cell);
		key->column = tlist_member(lfirst(cell), circuit_first_input(op)->targetList)->resno;
		if (key_types_can_be_key(lfirst(cell)) && list_length(keys) < CIRCUIT_MAX_KEYS)
			keys = lappend(keys, key);
	}
	op->keys = keys;
}

List *
circuit_key_expressions(const Operator *op)
{
	List *expressions = NIL;
	ListCell *cell;

	foreach(cell, op->keys)
		expressions = lappend(expressions, ((const OperatorKey *) lfirst(cell))->expression);
	return expressions;
}

/* Marks the query as one that cannot be maintained. The first reason is kept. */
void
circuit_refuse(Circuit *circuit, const char *reason)
{
	if (circuit->unsupported_reason == NULL)
		circuit->unsupported_reason = pstrdup(reason);
}

/* Returns an RTE that stands for the operator. It lists no columns, as a source may yet get more.
 */
RangeTblEntry *
circuit_reference(const Operator *op)
{
	return tree_named(psprintf(REFERENCE_PREFIX "%d", op->number), CreateTemplateTupleDesc(0));
}

/* Returns the operator that the RTE stands for, or NULL. */
const Operator *
circuit_resolve(const Circuit *circuit, const RangeTblEntry *rte)
{
	if (rte->rtekind != RTE_NAMEDTUPLESTORE ||
		strncmp(rte->enrname, REFERENCE_PREFIX, strlen(REFERENCE_PREFIX)) != 0)
		return NULL;
	return list_nth(circuit->operators,
					(int) strtol(rte->enrname + strlen(REFERENCE_PREFIX), NULL, 10) - 1);
}

/* Returns a query for the operator's first columns. */
Query *
circuit_select(const Operator *op, int width)
{
	return tree_select(list_make1(circuit_reference(op)), tree_columns(1, op->type, width));
}

/* Returns a new query that computes the operator's result from these inputs, in place of its own.
 */
Query *
circuit_definition(const Operator *op, const List *inputs)
{
	return op->shell != NULL ? template_fill(op->shell, inputs)
							 : copyObject(linitial_node(Query, inputs));
}
