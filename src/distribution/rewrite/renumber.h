/*
 * renumber.h
 *	  Giving a table's columns other attribute numbers.
 */
#ifndef DISTBUCKET_RENUMBER_H
#define DISTBUCKET_RENUMBER_H

#include "nodes/pg_list.h"

extern void renumber_columns(Oid table, List *order);

#endif
