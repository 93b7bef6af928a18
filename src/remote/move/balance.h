/*
 * balance.h
 *	  Choosing a server for each bucket.
 */
#ifndef DISTBUCKET_BALANCE_H
#define DISTBUCKET_BALANCE_H

#define NOWHERE (-1)

extern void balance_buckets(int *places, int buckets, int servers);

#endif
