/*
 * capture_trigger.h
 *	  The capture trigger and its arguments.
 */
#ifndef DISTBUCKET_CAPTURE_TRIGGER_H
#define DISTBUCKET_CAPTURE_TRIGGER_H

#include "nodes/bitmapset.h"

extern char *capture_trigger_argument(Oid source, Oid leaf, const Bitmapset *columns, bool tids);
extern bool capture_trigger_argument_fits(Oid source, Oid leaf, const char *argument);
extern Bitmapset *capture_trigger_argument_columns(const char *argument);
extern bool capture_trigger_argument_has_tids(const char *argument);
extern void capture_trigger_log_all_deleted(Oid log, Oid leaf, const char *argument);

#endif
