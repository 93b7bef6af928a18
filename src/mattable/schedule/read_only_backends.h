/*
 * read_only_backends.h
 *	  The backends whose transaction can no longer write.
 */
#ifndef DISTBUCKET_READ_ONLY_BACKENDS_H
#define DISTBUCKET_READ_ONLY_BACKENDS_H

extern void read_only_backends_install(void);
extern void read_only_backends_note_query(void);
extern bool read_only_backends_include(int pid);

#endif
