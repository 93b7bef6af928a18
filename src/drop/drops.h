/*
 * drops.h
 *	  A DROP that takes a table's definition with it.
 */
#ifndef DISTBUCKET_DROPS_H
#define DISTBUCKET_DROPS_H

#include "catalog/objectaccess.h"

extern void drops_install(void);
extern void drops_finish(void);

#endif
