/*
 * patch.h
 *	  Adding single row versions to a twin's leaf, and ending them.
 */
#ifndef DISTBUCKET_PATCH_H
#define DISTBUCKET_PATCH_H

#include "layout/versions.h"

typedef struct Patch Patch;

extern Patch *patch_begin(Oid leaf, TupleDesc row_type);
extern Place patch_add(Patch *patch, const Version *version);
extern void patch_end_version(Patch *patch, ItemPointer copy, const Version *version);
extern void patch_end(Patch *patch);

#endif
