/*
 * transient_table.h
 *	  A scratch table in the new layout, whose files the table takes over.
 */
#ifndef DISTBUCKET_TRANSIENT_TABLE_H
#define DISTBUCKET_TRANSIENT_TABLE_H

#include "distribution/scheme/layout.h"

typedef struct Twin
{
	Oid table;
	Oid root;				  /* has the table's row type, dropped columns included */
	List *leaves;			  /* in order of creation */
	TransactionId oldest_xid; /* that a later change can have */
} Twin;

extern Twin *twin_create(const Layout *old, const Layout *layout, TransactionId oldest_xid);
extern void twin_build_indexes(const Twin *twin);
extern void twin_hand_over(List *leaves, void *argument);

#endif
