/*
 * dropped.h
 *	  Buckets on other servers that the current command has dropped.
 */
#ifndef DISTBUCKET_DROPPED_H
#define DISTBUCKET_DROPPED_H

extern void dropped_note(Oid bucket);
extern bool dropped_finish(void);

#endif
