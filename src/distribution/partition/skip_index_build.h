/*
 * skip_index_build.h
 *	  Creating leaves whose files are about to be replaced.
 */
#ifndef DISTBUCKET_SKIP_INDEX_BUILD_H
#define DISTBUCKET_SKIP_INDEX_BUILD_H

#include "distribution/scheme/layout.h"

extern List *skip_index_build_begin(Layout *layout);
extern void skip_index_build_end(Layout *layout, List *indexes);

#endif
