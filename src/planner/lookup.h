/*
 * lookup.h
 *	  Prepared lookups that find their bucket as they start.
 */
#ifndef DISTBUCKET_LOOKUP_H
#define DISTBUCKET_LOOKUP_H

extern void lookup_install(void);

#endif
