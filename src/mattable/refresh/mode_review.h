/*
 * mode_review.h
 *	  Making a table CONTINUOUS once nothing stands in the way.
 */
#ifndef DISTBUCKET_MODE_REVIEW_H
#define DISTBUCKET_MODE_REVIEW_H

#include "mattable/refresh/incremental.h"

/* The mode_reason of a table that is FULL by choice. Stored definitions have this very text. */
#define MODE_REASON_FRESHNESS "the freshness is not under distbucket.continuous_threshold"

extern IncrementalRefreshState *mode_review(MatTable *table);

#endif
