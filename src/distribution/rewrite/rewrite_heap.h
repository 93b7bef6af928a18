/*
 * rewrite_heap.h
 *	  Filling a new heap with row versions that keep their visibility.
 */
#ifndef DISTBUCKET_REWRITE_HEAP_H
#define DISTBUCKET_REWRITE_HEAP_H

#include "storage/buf.h"
#include "utils/relcache.h"

#include "distribution/rewrite/rewrite_scan.h"

typedef struct RewriteHeap RewriteHeap;

extern RewriteHeap *rewrite_heap_begin(Oid relation, TupleDesc row_type,
									   BufferAccessStrategy strategy);
extern Place rewrite_heap_add(RewriteHeap *writer, const Version *version);
extern void rewrite_heap_end(RewriteHeap *writer);

extern void rewrite_heap_expose_to_older_snapshots(Relation relation);

#endif
