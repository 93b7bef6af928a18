/*
 * domain_checks.h
 *	  Keeping the bounds that we have chosen valid for their domains.
 */
#ifndef DISTBUCKET_DOMAIN_CHECKS_H
#define DISTBUCKET_DOMAIN_CHECKS_H

extern void domains_install(void);

#endif
