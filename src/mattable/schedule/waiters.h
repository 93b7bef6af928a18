/*
 * waiters.h
 *	  The sessions that wait for a materialized table to catch up.
 */
#ifndef DISTBUCKET_WAITERS_H
#define DISTBUCKET_WAITERS_H

#include "datatype/timestamp.h"

extern void waiters_request_memory(void);

extern void waiters_ask(Oid table, TimestampTz as_of);
extern void waiters_withdraw(void);
extern void waiters_sleep(long milliseconds);

extern TimestampTz waiters_wanted_time(Oid table);
extern void waiters_wake(void);

#endif
