/*
 * replace_relation.h
 *	  A view's query, with one relation in the place of another.
 */
#ifndef DISTBUCKET_REPLACE_RELATION_H
#define DISTBUCKET_REPLACE_RELATION_H

/* What becomes of the casts that the parser had added to the query. */
typedef enum ImplicitCasts
{
	IMPLICIT_CASTS_CHOSEN_ANEW, /* to suit the replacement's types */
	IMPLICIT_CASTS_KEPT			/* so that each call means the function that it meant before */
} ImplicitCasts;

extern char *replace_relation_in_view(Oid view, Oid relation, Oid replacement, ImplicitCasts casts);

#endif
