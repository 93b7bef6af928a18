/*
 * fdw.h
 *	  Standing between the executor and postgres_fdw.
 */
#ifndef DISTBUCKET_FDW_H
#define DISTBUCKET_FDW_H

#include "foreign/fdwapi.h"

extern void fdw_install(void);
extern bool fdw_wraps(Oid function);
extern void fdw_before_call(FmgrInfo *function);
extern bool fdw_is_wrapped(void);
extern void fdw_require_wrapped(void);
extern const FdwRoutine *fdw_original(Relation foreign_table);

#endif
