/*
 * builtin_only.h
 *	  Tables that are known to run no user's code.
 */
#ifndef DISTBUCKET_BUILTIN_ONLY_H
#define DISTBUCKET_BUILTIN_ONLY_H

extern bool builtin_only_table(Oid table);

#endif
