/*
 * skip_index_build.h
 *	  Creating leaves whose files are about to be replaced.
 */
#ifndef DISTBUCKET_SKIP_INDEX_BUILD_H
#define DISTBUCKET_SKIP_INDEX_BUILD_H

#include "distribution/scheme/layout.h"

extern List *hollow_begin(Layout *layout);
extern void hollow_end(Layout *layout, List *indexes);

#endif
