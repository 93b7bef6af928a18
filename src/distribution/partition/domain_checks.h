/*
 * domain_checks.h
 *	  Keeping the bounds that we have chosen valid for their domains.
 */
#ifndef DISTBUCKET_DOMAIN_CHECKS_H
#define DISTBUCKET_DOMAIN_CHECKS_H

#include "catalog/objectaccess.h"

extern void domains_on_object_access(ObjectAccessType access, Oid class, Oid object, int column,
									 void *argument);

#endif
