/*
 * copy_visibility.h
 *	  Giving the copy of a row version the visibility of the original.
 */
#ifndef DISTBUCKET_COPY_VISIBILITY_H
#define DISTBUCKET_COPY_VISIBILITY_H

#include "storage/bufpage.h"
#include "utils/relcache.h"

#include "distribution/rewrite/rewrite_scan.h"

extern void copy_visibility_to_header(Page page, HeapTupleHeader header, const Version *version);
extern HeapTuple copy_visibility_to_stored_row(Relation relation, ItemPointer tid,
											   const Version *version);
extern void copy_visibility_to_toast_values(Relation relation, HeapTuple copy,
											const Version *version);

#endif
