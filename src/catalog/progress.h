/*
 * progress.h
 *	  What distbucket.progress shows.
 */
#ifndef DISTBUCKET_PROGRESS_H
#define DISTBUCKET_PROGRESS_H

#define PROGRESS_UNKNOWN (-1)

extern void progress_request_memory(void);
extern void progress_phase(Oid table, const char *phase, int64 rows_total);
extern void progress_add_rows(int64 rows);
extern void progress_end(void);

#endif
