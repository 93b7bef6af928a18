/*
 * round_robin.h
 *	  The counters behind ROUND ROBIN.
 */
#ifndef DISTBUCKET_ROUND_ROBIN_H
#define DISTBUCKET_ROUND_ROBIN_H

extern void round_robin_request_memory(void);

#endif
