/*
 * foreign_key_checks.h
 *	  The foreign keys of materialized tables.
 */
#ifndef DISTBUCKET_FOREIGN_KEY_CHECKS_H
#define DISTBUCKET_FOREIGN_KEY_CHECKS_H

#include "nodes/execnodes.h"

extern void foreign_key_checks_disarm_actions(EState *firing, Oid referenced);
extern void foreign_key_checks_check_replaceable(Oid leaf);
extern void foreign_key_checks_warn_if_deferred(Oid relation);

#endif
