/*
 * restore.h
 *	  Whether a dump is being restored.
 */
#ifndef DISTBUCKET_RESTORE_H
#define DISTBUCKET_RESTORE_H

extern bool restore_is_this_session(void);
extern bool restore_is_running(int backend);

#endif
