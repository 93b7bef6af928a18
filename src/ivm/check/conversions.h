/*
 * conversions.h
 *	  Conversions to and from text whose result does not follow from the value alone.
 */
#ifndef DISTBUCKET_CONVERSIONS_H
#define DISTBUCKET_CONVERSIONS_H

#include "nodes/nodes.h"

extern Oid conversions_parsed_unstable_type(Node *node);
extern char *conversions_describe_parsing(Oid type);
extern Oid conversions_name_type(Node *node);
extern bool conversions_takes_any_type(Oid function);

#endif
