/*
 * capture_trigger.h
 *	  The capture trigger, and the images of rows that it logs.
 */
#ifndef DISTBUCKET_CAPTURE_TRIGGER_H
#define DISTBUCKET_CAPTURE_TRIGGER_H

#include "executor/tuptable.h"
#include "nodes/bitmapset.h"

#include "util/leaf_scan.h"

extern char *capture_trigger_argument(Oid source, Oid leaf, const Bitmapset *columns, bool tids);
extern bool capture_trigger_argument_fits(Oid source, Oid leaf, const char *argument);
extern Bitmapset *capture_trigger_argument_columns(const char *argument);
extern bool capture_trigger_argument_has_tids(const char *argument);
extern bool capture_trigger_read_image(bytea *image, const Bitmapset *columns, Datum *values,
									   bool *nulls);
extern bool capture_trigger_read_tid(bytea *image, Place *place);

#endif
