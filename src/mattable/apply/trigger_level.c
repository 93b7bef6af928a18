/*
 * trigger_level.c
 *	  Have the statements that write one difference share a queue of AFTER triggers.
 *
 * Between its deletes, updates and inserts a table may break its own foreign key. So the
 * statements leave their events in one queue, as the parts of a MERGE do, and constraints
 * are checked once all is written. A statement trigger fires once for each relation and
 * command. No subtransaction may lie between the level and its statements.
 *
 * Cascades and triggers can carry the writes to any table. We learn of those as each
 * statement starts, in time to adjust their triggers.
 */
#include "postgres.h"

#include "access/xact.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "miscadmin.h"
#include "parser/parsetree.h"
#include "utils/resowner.h"

#include "mattable/apply/foreign_key_checks.h"
#include "mattable/apply/immediate_triggers.h"
#include "mattable/apply/trigger_level.h"

typedef struct TriggerLevel
{
	Oid user;
	ResourceOwner resources; /* a trigger may start its statements under another */
	EState *firing;			 /* in which the queue is fired; its memory holds the lists */
	List *reached;			 /* OIDs of the relations that have been written to */
	List *deferrable;		 /* for immediate_triggers.c */
} TriggerLevel;

static TriggerLevel *level;

/* Makes a relation's deferrable triggers immediate, and disarms its referential actions. */
static void
adjust_triggers(Oid relation)
{
	MemoryContext caller = MemoryContextSwitchTo(level->firing->es_query_cxt);
	ResourceOwner resources = CurrentResourceOwner;

	CurrentResourceOwner = level->resources;
	immediate_triggers_add(&level->deferrable, relation, level->user);
	if (!list_member_oid(level->reached, relation))
	{
		level->reached = lappend_oid(level->reached, relation);
		foreign_key_checks_disarm_actions(level->firing, relation);
	}
	CurrentResourceOwner = resources;
	MemoryContextSwitchTo(caller);
}

/* Adjusts the triggers of the relations that a statement is about to write to. */
void
trigger_level_note_statement(const QueryDesc *execution)
{
	const PlannedStmt *plan = execution->plannedstmt;
	ListCell *cell;

	if (level == NULL)
		return;
	foreach(cell, plan->resultRelations)
		adjust_triggers(rt_fetch(lfirst_int(cell), plan->rtable)->relid);
}

/* Runs the body, and then the triggers that its calls of trigger_level_execute have queued. */
void
trigger_level_run(void (*body)(void *), void *argument)
{
	TriggerLevel *current = palloc0(sizeof(TriggerLevel));

	Assert(level == NULL);
	current->user = GetUserId();
	current->resources = CurrentResourceOwner;
	current->firing = CreateExecutorState();
	level = current;
	PG_TRY();
	{
		AfterTriggerBeginQuery();
		body(argument);
		AfterTriggerEndQuery(current->firing);
	}
	PG_FINALLY();
	{
		level = NULL;
		immediate_triggers_restore(current->deferrable);
	}
	PG_END_TRY();

	immediate_triggers_close(current->deferrable);
	ExecResetTupleTable(current->firing->es_tupleTable, false);
	ExecCloseResultRelations(current->firing);
	FreeExecutorState(current->firing);
	CommandCounterIncrement();
}

/*
 * Runs a statement, and leaves its AFTER triggers queued for trigger_level_run(). No
 * argument is null.
 */
void
trigger_level_execute(SPIPlanPtr statement, Datum *arguments)
{
	int result = SPI_execute_snapshot(statement, arguments, NULL, InvalidSnapshot, InvalidSnapshot,
									  false, false, 0);

	Assert(level != NULL);
	if (result < 0)
		elog(ERROR, "could not write to a materialized table: %s", SPI_result_code_string(result));
}
