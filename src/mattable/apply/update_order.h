/*
 * update_order.h
 *	  An order for updates, some of which must wait for others.
 */
#ifndef DISTBUCKET_UPDATE_ORDER_H
#define DISTBUCKET_UPDATE_ORDER_H

#include "util/leaf_scan.h"

/* The row waits for itself, through others. It must be deleted first and inserted last. */
#define WAVE_NONE (-1)

typedef struct Waves Waves;

extern Waves *waves_begin(void);
extern void waves_add(Waves *waves, Place waiter, Place holder);
extern int waves_number(Waves *waves, Place row);
extern void waves_end(Waves *waves);

#endif
