/*
 * mute.h
 *	  Keeping notices from the client.
 */
#ifndef DISTBUCKET_MUTE_H
#define DISTBUCKET_MUTE_H

extern void mute_install(void);
extern void mute_client(void);

#endif
