/*
 * errors.h
 *	  Errors of other servers, in terms of the table here.
 */
#ifndef DISTBUCKET_ERRORS_H
#define DISTBUCKET_ERRORS_H

extern void errors_begin(ErrorContextCallback *guard, Oid foreign_table);
extern void errors_end(const ErrorContextCallback *guard);

#endif
