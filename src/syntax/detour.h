/*
 * detour.h
 *	  Redirecting a function of the running process.
 */
#ifndef DISTBUCKET_DETOUR_H
#define DISTBUCKET_DETOUR_H

typedef struct Detour
{
	void *original; /* call this to run the function as it was */
	uint8 *site;	/* the bytes that were overwritten */
	int size;
	uint8 saved[8]; /* what the site held */
	uint8 *page;
} Detour;

extern const char *detour_install(Detour *detour, void *target, void *replacement);
extern bool detour_remove(Detour *detour);

#endif
