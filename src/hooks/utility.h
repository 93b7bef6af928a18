/*
 * utility.h
 *	  The hooks through which statements reach src/commands.
 */
#ifndef DISTBUCKET_UTILITY_H
#define DISTBUCKET_UTILITY_H

extern void hooks_install(void);

#endif
