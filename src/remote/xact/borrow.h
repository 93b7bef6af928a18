/*
 * borrow.h
 *	  The connections of postgres_fdw.
 */
#ifndef DISTBUCKET_BORROW_H
#define DISTBUCKET_BORROW_H

#include "remote/xact/remote_command.h"

extern FdwConnection borrow_connection(Oid foreign_table, Oid user);

#endif
