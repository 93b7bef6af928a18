/*
 * circuit.c
 *	  Collect a query's operators, and turn references to them into subqueries.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "utils/lsyscache.h"

#include "ivm/circuit/circuit.h"
#include "ivm/tree/template.h"

#define REFERENCE_PREFIX "operator"

static Operator *
add(Circuit *circuit, OperatorKind kind)
{
	Operator *op = palloc0(sizeof(Operator));

	op->kind = kind;
	op->number = list_length(circuit->operators) + 1;
	circuit->operators = lappend(circuit->operators, op);
	return op;
}

/* Returns an operator that is already there, if that does the same. */
Operator *
circuit_add(Circuit *circuit, OperatorKind kind, const char *purpose, List *inputs, Query *shell)
{
	Operator *op;
	ListCell *cell;

	foreach(cell, circuit->operators)
	{
		op = lfirst(cell);
		if (op->kind == kind && equal(op->inputs, inputs) && equal(op->shell, shell))
			return op;
	}
	op = add(circuit, kind);
	op->purpose = purpose;
	op->inputs = inputs;
	op->shell = shell;
	op->type = tree_row_type((shell != NULL ? shell : linitial_node(Query, inputs))->targetList);

	/* A store and the changes each have one more column. */
	if (op->type->natts >= MaxHeapAttributeNumber)
		circuit_refuse(circuit, "a step of the query has too many columns");
	for (int i = 0; circuit_has_store(op) && i < op->type->natts; i++)
	{
		if (get_typtype(TupleDescAttr(op->type, i)->atttypid) == TYPTYPE_PSEUDO)
			circuit_refuse(circuit, "a step of the query yields rows of no named type");
	}
	return op;
}

/* A source has the columns of its table, with nulls for those that nobody has asked for. */
Operator *
circuit_source(Circuit *circuit, Oid source, const Bitmapset *columns)
{
	Operator *op = NULL;
	ListCell *cell;

	foreach(cell, circuit->operators)
	{
		if (((Operator *) lfirst(cell))->source == source)
			op = lfirst(cell);
	}
	if (op == NULL)
		op = add(circuit, OPERATOR_SOURCE);
	op->source = source;
	op->source_columns = bms_add_members(op->source_columns, columns);
	op->inputs = list_make1(
		tree_scan(source, op->source_columns, Max(bms_prev_member(op->source_columns, -1), 0)));
	op->type = tree_row_type(linitial_node(Query, op->inputs)->targetList);
	return op;
}

List *
circuit_sources(const Circuit *circuit)
{
	List *sources = NIL;
	ListCell *cell;

	foreach(cell, circuit->operators)
	{
		if (((Operator *) lfirst(cell))->kind == OPERATOR_SOURCE)
			sources = lappend(sources, lfirst(cell));
	}
	return sources;
}

bool
circuit_has_store(const Operator *op)
{
	return op->kind == OPERATOR_KEYED || op->kind == OPERATOR_SUMS || op->kind == OPERATOR_LIMIT;
}

void
circuit_refuse(Circuit *circuit, const char *obstacle)
{
	if (circuit->obstacle == NULL)
		circuit->obstacle = pstrdup(obstacle);
}

/* It lists no columns, as a source may yet get more. */
RangeTblEntry *
circuit_reference(const Operator *op)
{
	return tree_named(psprintf(REFERENCE_PREFIX "%d", op->number), CreateTemplateTupleDesc(0));
}

/* NULL if the entry is not a reference. */
Operator *
circuit_resolve(const Circuit *circuit, const RangeTblEntry *entry)
{
	if (entry->rtekind != RTE_NAMEDTUPLESTORE ||
		strncmp(entry->enrname, REFERENCE_PREFIX, strlen(REFERENCE_PREFIX)) != 0)
		return NULL;
	return list_nth(circuit->operators,
					(int) strtol(entry->enrname + strlen(REFERENCE_PREFIX), NULL, 10) - 1);
}

/* A query for the operator's first columns. */
Query *
circuit_select(const Operator *op, int width)
{
	return tree_select(list_make1(circuit_reference(op)), tree_columns(1, op->type, width));
}

/* A query that computes the operator's result from these inputs, in place of its own. */
Query *
circuit_definition(const Operator *op, List *inputs)
{
	return op->shell != NULL ? template_fill(op->shell, inputs) : linitial(inputs);
}

static bool
expand_reference(Node *node, int depth, void *circuit)
{
	const Operator *op = IsA(node, RangeTblEntry) ? circuit_resolve(circuit, (void *) node) : NULL;
	Query *rows;

	if (IsA(node, Query))
		tree_set_flags((Query *) node);
	if (op == NULL)
		return false;
	if (circuit_has_store(op))
		rows = tree_scan(op->store, bms_add_range(NULL, 1, op->type->natts), op->type->natts);
	else
		rows = copyObject(circuit_definition(op, op->inputs));

	/* Lookups must get past a fence. If they raise an error for it, a full refresh follows. */
	if (op->fenced && !circuit_has_store(op) && ((Circuit *) circuit)->pool == NULL)
		tree_add_fence(rows);
	*(RangeTblEntry *) node = *tree_subquery(rows);
	return false;
}

/* A copy of the query that the planner can take, and that reads tables and stores as they are. */
Query *
circuit_expand(const Circuit *circuit, const Query *query)
{
	Query *copy = copyObject(unconstify(Query *, query));

	tree_search(copy, expand_reference, unconstify(Circuit *, circuit));
	return copy;
}
