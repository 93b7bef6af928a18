/*
 * body_names.h
 *	  The names in the text of a function's body.
 */
#ifndef DISTBUCKET_BODY_NAMES_H
#define DISTBUCKET_BODY_NAMES_H

#include "nodes/pg_list.h"

typedef struct BodyNames
{
	List *words; /* all that could be a name, as C strings; sorted, and each once */
	bool has_execute;

	/* RangeVars of names whose place leaves no doubt. */
	List *relations;
	List *functions;
} BodyNames;

extern BodyNames body_names_in_sql(const char *body);
extern BodyNames body_names_in_text(const char *body);

#endif
