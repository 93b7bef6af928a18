/*
 * toast_reference.h
 *	  Find the out-of-line values that the log only points to.
 */
#ifndef DISTBUCKET_TOAST_REFERENCE_H
#define DISTBUCKET_TOAST_REFERENCE_H

#include "capture/position.h"

typedef struct ToastResolver ToastResolver;

extern ToastResolver *toast_reference_begin(Oid log, const Position *position);
extern bool toast_reference_resolve(ToastResolver *resolver, Datum *value);
extern void toast_reference_end(ToastResolver *resolver);

#endif
