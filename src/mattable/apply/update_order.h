/*
 * update_order.h
 *	  An order for updates, some of which must wait for others.
 */
#ifndef DISTBUCKET_UPDATE_ORDER_H
#define DISTBUCKET_UPDATE_ORDER_H

#include "util/leaf_scan.h"

/* The row waits for itself, through others. It must be deleted first and inserted last. */
#define WAVE_NONE (-1)

typedef struct UpdateOrder UpdateOrder;

extern UpdateOrder *update_order_begin(void);
extern void update_order_add(UpdateOrder *waves, Place waiter, Place holder);
extern int update_order_number(UpdateOrder *waves, Place row);
extern void update_order_end(UpdateOrder *waves);

#endif
