/*
 * rule_versions.h
 *	  Versions of the rules that immutable functions follow, and that change all the same.
 */
#ifndef DISTBUCKET_RULE_VERSIONS_H
#define DISTBUCKET_RULE_VERSIONS_H

#include "nodes/pg_list.h"

extern List *rule_versions_users_rows(Oid catalog, Oid index);
extern List *rule_versions_users_relations(char kind);
extern uint64 rule_versions_users_objects(void);
extern uint64 rule_versions_text_search(void);
extern char *rule_versions_collation(Oid collation);
extern uint64 rule_versions_time_zone(const char *name);
extern uint64 rule_versions_all_time_zones(void);

#endif
