/*
 * rows_read.h
 *	  Counting the rows that refreshes read.
 */
#ifndef DISTBUCKET_ROWS_READ_H
#define DISTBUCKET_ROWS_READ_H

#include "executor/execdesc.h"

/* Only ever grows, as pgBufferUsage does. A refresh takes the difference. */
extern int64 rows_read_total;

extern void rows_read_add_scans(QueryDesc *execution);

#endif
