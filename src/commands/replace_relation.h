/*
 * replace_relation.h
 *	  A view's query, with one relation in the place of another.
 */
#ifndef DISTBUCKET_REPLACE_RELATION_H
#define DISTBUCKET_REPLACE_RELATION_H

extern char *replace_relation_in_view(Oid view, Oid relation, Oid replacement);

#endif
