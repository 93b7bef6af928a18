/*
 * op_union_all.c
 *	  UNION ALL, which is linear: d(A + B) = dA + dB.
 */
#include "postgres.h"

#include "ivm/exec/join_delta.h"
#include "ivm/operators/operators.h"
#include "ivm/tree/template.h"

static const OperatorRoutine union_all_routine = {
	.id = OPERATOR_UNION_ALL,
	.size = sizeof(Operator),
	.storage = STORAGE_NONE,
	.step = join_delta_step,
	.explain = op_linear_explain,
};

/* Returns the union of the first columns of both sides, which must have the same types. */
Operator *
op_union_all_create(Circuit *circuit, const Operator *left, const Operator *right, int width)
{
	List *inputs = list_make2(circuit_select(left, width), circuit_select(right, width));

	return circuit_add(circuit, &union_all_routine, "UNION ALL", inputs,
					   template_analyze("SELECT * FROM t1 UNION ALL SELECT * FROM t2", inputs));
}
