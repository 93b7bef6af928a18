/*
 * stale.h
 *	  Transactions that began before a bucket came to its server.
 */
#ifndef DISTBUCKET_STALE_H
#define DISTBUCKET_STALE_H

extern void stale_install(void);

#endif
