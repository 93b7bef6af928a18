/*
 * barrier.h
 *	  A plan node that reads all its input before it returns a row.
 */
#ifndef DISTBUCKET_BARRIER_H
#define DISTBUCKET_BARRIER_H

#include "nodes/plannodes.h"

extern void barrier_register(void);
extern Plan *barrier_over(Plan *input);

#endif
