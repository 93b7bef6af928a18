/*
 * two_phase.h
 *	  One commit for all servers.
 */
#ifndef DISTBUCKET_TWO_PHASE_H
#define DISTBUCKET_TWO_PHASE_H

extern void two_phase_install(void);
extern int two_phase_hint_enable(const char *server);

#endif
