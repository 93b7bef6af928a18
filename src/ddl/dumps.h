/*
 * dumps.h
 *	  Watching pg_dump.
 */
#ifndef DISTBUCKET_DUMPS_H
#define DISTBUCKET_DUMPS_H

#include "nodes/parsenodes.h"

extern bool dumps_sent(const char *text);
extern void dumps_check_lock(Oid relation);
extern void dumps_after_lock(const Node *statement);
extern char *dumps_after_analysis(const Query *query, const char *text);

#endif
