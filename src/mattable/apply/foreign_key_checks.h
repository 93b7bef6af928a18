/*
 * foreign_key_checks.h
 *	  The foreign keys of materialized tables.
 */
#ifndef DISTBUCKET_FOREIGN_KEY_CHECKS_H
#define DISTBUCKET_FOREIGN_KEY_CHECKS_H

#include "nodes/execnodes.h"

extern void references_disarm_actions(EState *firing, Oid referenced);
extern void references_check_replaceable(Oid leaf);
extern void references_warn_if_deferred(Oid relation);

#endif
