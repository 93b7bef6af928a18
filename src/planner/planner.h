/*
 * planner.h
 *	  The planner hook.
 */
#ifndef DISTBUCKET_PLANNER_H
#define DISTBUCKET_PLANNER_H

extern void planner_install(void);

#endif
