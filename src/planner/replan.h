/*
 * replan.h
 *	  Keeping a query's plan as new as its snapshot.
 */
#ifndef DISTBUCKET_REPLAN_H
#define DISTBUCKET_REPLAN_H

extern void replan_install(void);

#endif
