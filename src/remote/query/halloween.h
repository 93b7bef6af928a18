/*
 * halloween.h
 *	  Statements that would read what they write to another server.
 */
#ifndef DISTBUCKET_HALLOWEEN_H
#define DISTBUCKET_HALLOWEEN_H

#include "nodes/plannodes.h"

extern bool halloween_need_care(const Query *query);
extern Oid halloween_hide(PlannedStmt *plan);
extern void halloween_refuse(Oid bucket);

#endif
