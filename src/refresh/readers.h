/*
 * readers.h
 *	  The backends whose transaction can no longer write.
 */
#ifndef DISTBUCKET_READERS_H
#define DISTBUCKET_READERS_H

extern void readers_install(void);
extern bool readers_include(int pid);

#endif
