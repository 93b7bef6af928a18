/*
 * formatter.h
 *	  The 'partition.fields.<column>.date-formatter' properties.
 */
#ifndef DISTBUCKET_FORMATTER_H
#define DISTBUCKET_FORMATTER_H

#include "distribution/scheme/layout.h"

extern char *formatter_property(const char *column);
extern char *formatter_column(const char *property);
extern List *formatter_keys(const TableDefinition *definition);
extern bool formatter_is_used(const TableDefinition *definition);
extern int64 formatter_step(const TableDefinition *definition);
extern void formatter_check_pattern(const char *pattern, int location);
extern PartitionValues *formatter_label(const Layout *layout, Timestamp local_time);
extern char *formatter_condition_from(Oid table, const TableDefinition *definition,
									  Timestamp local_time);

#endif
