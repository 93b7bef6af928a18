/*
 * launcher.h
 *	  The process that starts workers.
 */
#ifndef DISTBUCKET_LAUNCHER_H
#define DISTBUCKET_LAUNCHER_H

extern void launcher_register(void);
extern PGDLLEXPORT void distbucket_launcher_main(Datum argument);

#endif
