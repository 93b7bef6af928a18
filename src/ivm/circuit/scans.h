/*
 * scans.h
 *	  The tables and stores of which a step reads all, or much, for one change.
 */
#ifndef DISTBUCKET_SCANS_H
#define DISTBUCKET_SCANS_H

#include "ivm/circuit/circuit.h"

typedef enum ScanCause
{
	SCAN_NO_CONDITION,	/* nothing that an index could search by leads to the rows */
	SCAN_NO_INDEX,		/* on the columns */
	SCAN_NO_EXPRESSION, /* no index on the expression */
	SCAN_LARGE_GROUPS	/* the columns have so few values that each is a large part of the table */
} ScanCause;

typedef struct StorageScan
{
	const Operator *storage;
	ScanCause cause;
	List *columns;
	Node *expression;
} StorageScan;

typedef struct ScanSearch ScanSearch;

/* For an operator's find_scans(). */
extern void scans_add_join(ScanSearch *search, const Query *query, const Bitmapset *changed);
extern void scans_add_keys(ScanSearch *search, const Query *query, List *keys);
extern void scans_add_order(ScanSearch *search, const Query *query, List *values);

extern List *scans_of_step(const Circuit *circuit, const Operator *op);

#endif
