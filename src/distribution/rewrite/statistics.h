/*
 * statistics.h
 *	  Keeping the planner's statistics through a change of layout.
 */
#ifndef DISTBUCKET_STATISTICS_H
#define DISTBUCKET_STATISTICS_H

extern void statistics_set_inherited(Oid table, bool inherited);

#endif
