/*
 * planner.h
 *	  The planner and executor hooks.
 */
#ifndef DISTBUCKET_PLANNER_H
#define DISTBUCKET_PLANNER_H

extern void planner_install(void);

#endif
