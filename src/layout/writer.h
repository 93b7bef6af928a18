/*
 * writer.h
 *	  Filling a new heap with row versions that keep their visibility.
 */
#ifndef DISTBUCKET_WRITER_H
#define DISTBUCKET_WRITER_H

#include "storage/buf.h"
#include "utils/relcache.h"

#include "layout/versions.h"

typedef struct Writer Writer;

extern Writer *writer_begin(Oid relation, TupleDesc row_type, BufferAccessStrategy strategy);
extern Place writer_add(Writer *writer, const Version *version);
extern void writer_end(Writer *writer);

extern void writer_expose_to_older_snapshots(Relation relation);

#endif
