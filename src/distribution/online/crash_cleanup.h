/*
 * crash_cleanup.h
 *	  What an online change leaves behind if it is cut short, and removing that.
 */
#ifndef DISTBUCKET_CRASH_CLEANUP_H
#define DISTBUCKET_CRASH_CLEANUP_H

#include "nodes/pg_list.h"

extern void crash_cleanup_open(Oid table);
extern void crash_cleanup_hold_log(Oid table);
extern void crash_cleanup_note_files(Oid table, List *relations);
extern void crash_cleanup_close(Oid table);

extern void crash_cleanup_clean_up(Oid table);

#endif
