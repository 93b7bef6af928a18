/*
 * fingerprint.h
 *	  Telling that a FULL table's query would give what it gave before.
 */
#ifndef DISTBUCKET_FINGERPRINT_H
#define DISTBUCKET_FINGERPRINT_H

#include "mattable/schedule/schedule.h"

#define FINGERPRINT_UNKNOWN 0

extern uint64 fingerprint_compute(const MatTable *table);

#endif
