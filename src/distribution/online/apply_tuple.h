/*
 * apply_tuple.h
 *	  Adding single row versions to a transient table's leaf, and setting their xmax.
 */
#ifndef DISTBUCKET_APPLY_TUPLE_H
#define DISTBUCKET_APPLY_TUPLE_H

#include "distribution/rewrite/rewrite_scan.h"

typedef struct TupleApplier TupleApplier;

extern TupleApplier *apply_tuple_begin(Oid leaf, TupleDesc row_type);
extern Place apply_tuple_add(TupleApplier *applier, const Version *version);
extern void apply_tuple_end_version(TupleApplier *applier, ItemPointer copy,
									const Version *version);
extern void apply_tuple_end(TupleApplier *applier);

#endif
