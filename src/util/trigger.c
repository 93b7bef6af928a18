/*
 * trigger.c
 *	  Check how a trigger function was called, as users can put ours anywhere.
 */
#include "postgres.h"

#include "utils/lsyscache.h"

#include "util/trigger.h"

/* Returns the TriggerData, or raises an error unless called as a trigger of this level. */
TriggerData *
trigger_data(FunctionCallInfo fcinfo, int level)
{
	TriggerData *trigger = (TriggerData *) fcinfo->context;
	bool for_row = level == TRIGGER_TYPE_ROW;

	if (!CALLED_AS_TRIGGER(fcinfo) || (TRIGGER_FIRED_FOR_ROW(trigger->tg_event) != 0) != for_row)
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("distbucket.%s() must be called as a %s trigger",
					   get_func_name(fcinfo->flinfo->fn_oid), for_row ? "row" : "statement"));
	return trigger;
}
