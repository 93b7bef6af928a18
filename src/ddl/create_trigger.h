/*
 * create_trigger.h
 *	  CREATE TRIGGER, where it makes or replaces one of ours.
 */
#ifndef DISTBUCKET_CREATE_TRIGGER_H
#define DISTBUCKET_CREATE_TRIGGER_H

#include "nodes/parsenodes.h"

extern void create_trigger_before(const CreateTrigStmt *statement);
extern void create_trigger_after(const CreateTrigStmt *statement);

#endif
