/*
 * apply_tuple.h
 *	  Adding single row versions to a twin's leaf, and ending them.
 */
#ifndef DISTBUCKET_APPLY_TUPLE_H
#define DISTBUCKET_APPLY_TUPLE_H

#include "distribution/rewrite/rewrite_scan.h"

typedef struct Patch Patch;

extern Patch *patch_begin(Oid leaf, TupleDesc row_type);
extern Place patch_add(Patch *patch, const Version *version);
extern void patch_end_version(Patch *patch, ItemPointer copy, const Version *version);
extern void patch_end(Patch *patch);

#endif
