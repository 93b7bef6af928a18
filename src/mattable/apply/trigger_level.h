/*
 * trigger_level.h
 *	  Running several statements as one, as far as triggers can tell.
 */
#ifndef DISTBUCKET_TRIGGER_LEVEL_H
#define DISTBUCKET_TRIGGER_LEVEL_H

#include "executor/spi.h"

extern void trigger_level_run(void (*body)(void *), void *argument);
extern void trigger_level_note_statement(const QueryDesc *execution);
extern void trigger_level_execute(SPIPlanPtr statement, Datum *arguments);

#endif
