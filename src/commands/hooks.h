/*
 * hooks.h
 *	  The hooks through which statements reach src/commands.
 */
#ifndef DISTBUCKET_HOOKS_H
#define DISTBUCKET_HOOKS_H

extern void hooks_install(void);

#endif
