/*
 * later_writes.h
 *	  Keeping a scan on another server from seeing writes that its snapshot does not.
 */
#ifndef DISTBUCKET_LATER_WRITES_H
#define DISTBUCKET_LATER_WRITES_H

#include "executor/execdesc.h"

extern void later_writes_watch_plan(const QueryDesc *execution);
extern void later_writes_note_copy(const Node *statement);

#endif
