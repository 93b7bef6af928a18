/*
 * fmgr.c
 *	  The function manager's hooks, around calls of functions that are not built in.
 */
#include "postgres.h"

#include "fmgr.h"

#include "catalog/run_as.h"
#include "hooks/hooks.h"
#include "remote/xact/fdw.h"

static needs_fmgr_hook_type previous_needs_hook;
static fmgr_hook_type previous_call_hook;

static bool
needs_hook(Oid function)
{
	return run_as_watches(function) || fdw_wraps(function) ||
		   (previous_needs_hook != NULL && previous_needs_hook(function));
}

static void
around_call(FmgrHookEventType event, FmgrInfo *function, Datum *private)
{
	if (previous_call_hook != NULL)
		previous_call_hook(event, function, private);
	if (event == FHET_START)
		fdw_before_call(function);
	run_as_around_call(event, function);
}

void
hooks_install_fmgr(void)
{
	previous_needs_hook = needs_fmgr_hook;
	needs_fmgr_hook = needs_hook;
	previous_call_hook = fmgr_hook;
	fmgr_hook = around_call;
}
