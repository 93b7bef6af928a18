/*
 * ctid_check.h
 *	  Refusing writes that take a ctid for the address of one row.
 */
#ifndef DISTBUCKET_CTID_CHECK_H
#define DISTBUCKET_CTID_CHECK_H

#include "nodes/parsenodes.h"

extern void ctid_check_query(Query *query);

#endif
