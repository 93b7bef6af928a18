/*
 * shared.h
 *	  Areas of shared memory.
 */
#ifndef DISTBUCKET_SHARED_H
#define DISTBUCKET_SHARED_H

typedef struct SharedArea
{
	const char *name;
	Size (*size)(void);
	void (*initialize)(void *memory); /* given zeroed memory, at each server start */
	struct SharedArea *next;
} SharedArea;

extern void shared_request(SharedArea *area);
extern bool shared_is_available(void);

#endif
