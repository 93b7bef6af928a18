/*
 * halloween.h
 *	  Statements that would read what they write to another server.
 */
#ifndef DISTBUCKET_HALLOWEEN_H
#define DISTBUCKET_HALLOWEEN_H

#include "nodes/plannodes.h"

extern bool own_writes_need_care(const Query *query);
extern Oid own_writes_hide(PlannedStmt *plan);
extern void own_writes_refuse(Oid bucket);

#endif
