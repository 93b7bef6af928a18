/*
 * hook.h
 *	  The parser hook.
 */
#ifndef DISTBUCKET_HOOK_H
#define DISTBUCKET_HOOK_H

extern bool parser_hook_install(void);

#endif
