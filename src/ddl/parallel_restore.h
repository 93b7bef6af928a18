/*
 * parallel_restore.h
 *	  A check on the order in which pg_restore --jobs works.
 */
#ifndef DISTBUCKET_PARALLEL_RESTORE_H
#define DISTBUCKET_PARALLEL_RESTORE_H

#include "catalog/objectaccess.h"

extern void parallel_restore_on_object_access(ObjectAccessType access, Oid relation);

#endif
