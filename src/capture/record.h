/*
 * record.h
 *	  The capture trigger, and the images of rows that it logs.
 */
#ifndef DISTBUCKET_RECORD_H
#define DISTBUCKET_RECORD_H

#include "executor/tuptable.h"
#include "nodes/bitmapset.h"

extern char *record_argument(Oid source, Oid leaf, const Bitmapset *columns);
extern Bitmapset *record_argument_columns(const char *argument);
extern bool record_read_image(bytea *image, const Bitmapset *columns, Datum *values, bool *nulls);

#endif
