/*
 * rewrite_heap.h
 *	  Filling a new heap with row versions that keep their visibility.
 */
#ifndef DISTBUCKET_REWRITE_HEAP_H
#define DISTBUCKET_REWRITE_HEAP_H

#include "storage/buf.h"
#include "utils/relcache.h"

#include "distribution/rewrite/rewrite_scan.h"

typedef struct Writer Writer;

extern Writer *writer_begin(Oid relation, TupleDesc row_type, BufferAccessStrategy strategy);
extern Place writer_add(Writer *writer, const Version *version);
extern void writer_end(Writer *writer);

extern void writer_expose_to_older_snapshots(Relation relation);

#endif
