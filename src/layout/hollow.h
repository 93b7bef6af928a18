/*
 * hollow.h
 *	  Creating leaves whose files are about to be replaced.
 */
#ifndef DISTBUCKET_HOLLOW_H
#define DISTBUCKET_HOLLOW_H

#include "layout/layout.h"

extern List *hollow_begin(Layout *layout);
extern void hollow_end(Layout *layout, List *indexes);

#endif
