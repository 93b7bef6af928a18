/*
 * restore.c
 *	  Tell whether a dump is being restored. PostgreSQL has no flag for that, so
 *	  this goes by the name that the client gives. Any client can give it.
 */
#include "postgres.h"

#include "utils/guc.h"

#include "util/restore.h"
#include "util/sql.h"

#define RESTORE_PROGRAM "pg_restore"

bool
restore_is_this_session(void)
{
	return strcmp(application_name, RESTORE_PROGRAM) == 0;
}

/*
 * Is a dump being restored into this database? The backend, unless 0, is one that may
 * be feeding a plain dump to psql.
 */
bool
restore_is_running(int backend)
{
	return sql_select("SELECT WHERE distbucket.restore_is_running('" RESTORE_PROGRAM "', $1::int)",
					  (Oid) backend) != NIL;
}
