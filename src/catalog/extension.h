/*
 * extension.h
 *	  Finding the extension's own objects.
 */
#ifndef DISTBUCKET_EXTENSION_H
#define DISTBUCKET_EXTENSION_H

#define EXTENSION_NAME "distbucket"

extern bool extension_is_installed(void);
extern void extension_require(void);
extern void extension_hold(bool for_session);
extern void extension_release_for_session(void);
extern Oid extension_function(const char *name);
extern Oid extension_relation(const char *name);

#endif
