/*
 * log_scan.h
 *	  Read what a log holds past a position.
 */
#ifndef DISTBUCKET_LOG_SCAN_H
#define DISTBUCKET_LOG_SCAN_H

#include "capture/position.h"

typedef struct LogScan LogScan;

extern LogScan *log_scan_begin(Oid log, const Position *position, Snapshot snapshot);
extern const LogChange *log_scan_next(LogScan *scan);
extern void log_scan_end(LogScan *scan);

extern int64 log_scan_count(Oid log, const Position *position, Snapshot snapshot, int64 limit,
							uint64 *amounts);

#endif
