/*
 * read_only_backends.h
 *	  The backends whose transaction can no longer write.
 */
#ifndef DISTBUCKET_READ_ONLY_BACKENDS_H
#define DISTBUCKET_READ_ONLY_BACKENDS_H

extern void readers_install(void);
extern void readers_note_query(void);
extern bool readers_include(int pid);

#endif
