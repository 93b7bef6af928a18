/*
 * template.h
 *	  Queries of our own, written as SQL around other queries.
 */
#ifndef DISTBUCKET_TEMPLATE_H
#define DISTBUCKET_TEMPLATE_H

#include "nodes/parsenodes.h"

extern Query *template_analyze(const char *sql, List *inputs);
extern Query *template_fill(const Query *shell, const List *inputs);
extern Query *template_query(const char *sql, List *inputs);

#endif
