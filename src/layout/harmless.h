/*
 * harmless.h
 *	  Tables that are known to run no user's code.
 */
#ifndef DISTBUCKET_HARMLESS_H
#define DISTBUCKET_HARMLESS_H

extern bool harmless_table(Oid table);

#endif
