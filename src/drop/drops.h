/*
 * drops.h
 *	  A DROP that takes a table's definition with it.
 */
#ifndef DISTBUCKET_DROPS_H
#define DISTBUCKET_DROPS_H

#include "catalog/objectaccess.h"

extern void drops_on_object_access(ObjectAccessType access, Oid class, Oid object, int column,
								   void *argument);
extern void drops_finish(void);

#endif
