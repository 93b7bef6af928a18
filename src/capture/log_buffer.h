/*
 * log_buffer.h
 *	  This transaction's changes that have yet to be written to their logs.
 */
#ifndef DISTBUCKET_LOG_BUFFER_H
#define DISTBUCKET_LOG_BUFFER_H

#include "capture/log.h"
#include "nodes/pg_list.h"

extern void log_buffer_install(void);
extern void log_buffer_add(Oid log, RowImage old_row, RowImage new_row);
extern void log_buffer_flush(void);
extern List *log_buffer_entries(Oid log);

#endif
