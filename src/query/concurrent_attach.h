/*
 * concurrent_attach.h
 *	  Tables that have joined a source since a refresh took its snapshot.
 */
#ifndef DISTBUCKET_CONCURRENT_ATTACH_H
#define DISTBUCKET_CONCURRENT_ATTACH_H

#include "nodes/parsenodes.h"

extern bool exclude_concurrent_attach(Query *query);

#endif
