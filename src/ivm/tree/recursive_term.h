/*
 * recursive_term.h
 *	  Parting a recursive term's working table from its outer joins and subqueries.
 */
#ifndef DISTBUCKET_RECURSIVE_TERM_H
#define DISTBUCKET_RECURSIVE_TERM_H

#include "nodes/parsenodes.h"

extern Query *recursive_term_split(const Query *term);

#endif
