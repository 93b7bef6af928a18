/*
 * circuit_cache.h
 *	  The circuits that this process has compiled.
 */
#ifndef DISTBUCKET_CIRCUIT_CACHE_H
#define DISTBUCKET_CIRCUIT_CACHE_H

#include "ivm/circuit/circuit.h"

extern const Circuit *circuit_cache_get(Oid table, Oid view);

#endif
