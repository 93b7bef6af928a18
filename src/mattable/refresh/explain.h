/*
 * explain.h
 *	  Telling the user what an incremental refresh reads.
 */
#ifndef DISTBUCKET_EXPLAIN_H
#define DISTBUCKET_EXPLAIN_H

#include "definition.h"

extern void explain_notify_of_scans(Oid table, const MatTableDef *materialization);

#endif
