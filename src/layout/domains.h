/*
 * domains.h
 *	  Keeping the bounds that we have chosen valid for their domains.
 */
#ifndef DISTBUCKET_DOMAINS_H
#define DISTBUCKET_DOMAINS_H

extern void domains_install(void);

#endif
