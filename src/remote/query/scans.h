/*
 * scans.h
 *	  Checks of each planned scan of a bucket on another server.
 */
#ifndef DISTBUCKET_SCANS_H
#define DISTBUCKET_SCANS_H

extern void scans_install(void);

#endif
