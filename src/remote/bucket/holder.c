/*
 * holder.c
 *	  Tell the database that holds a bucket from its copies, which may only read it.
 *
 * A bucket's definition trigger names its holder. A physical copy has the same catalogs and the
 * same system identifier, so that name is made from what a copy does not share. When in doubt a
 * database takes itself for a copy, and adopt.c lets it say otherwise.
 */
#include "postgres.h"

#include <sys/stat.h>
#include <unistd.h>

#include "access/xlog.h"
#include "access/xlog_internal.h"
#include "common/hashfn.h"
#include "foreign/foreign.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "catalog/definition_trigger.h"
#include "catalog/pg_catalog_access.h"
#include "remote/bucket/holder.h"
#include "remote/bucket/remote.h"
#include "util/sql.h"

#define NO_HOLDER "none"

/*
 * Returns this database's name as a holder, which no copy shares. A dump or a template gives
 * another system identifier or database. A base backup gives another file, a promotion or a
 * point-in-time recovery another timeline, and a snapshot of the disk another directory or host.
 */
const char *
holder_identity(void)
{
	static char identity[17];
	char host[256] = "";
	struct stat file;
	char *text;

	if (RecoveryInProgress())
		return "standby";
	if (identity[0] != '\0')
		return identity;
	if (stat(XLOG_CONTROL_FILE, &file) != 0 || gethostname(host, sizeof(host) - 1) != 0)
		ereport(ERROR, errcode_for_file_access(), errmsg("could not identify this server: %m"));
	text = psprintf(UINT64_FORMAT "/%u/" UINT64_FORMAT "/%u/%s/%s", GetSystemIdentifier(),
					MyDatabaseId, (uint64) file.st_ino, GetWALInsertionTimeLine(), host, DataDir);
	snprintf(
		identity, sizeof(identity), "%016llx",
		(unsigned long long) hash_bytes_extended((unsigned char *) text, (int) strlen(text), 0));
	return identity;
}

/*
 * Does this database hold the bucket? Until the extension is updated, a definition trigger of
 * version 0.1 has only "made_in".
 */
bool
holder_is_here(Oid bucket)
{
	const DefinitionTrigger *def_trigger = definition_trigger_read(bucket, DEFINITION_REMOTE);
	const char *holder =
		def_trigger != NULL ? definition_trigger_get(def_trigger, "held_by") : NULL;
	const char *maker = def_trigger != NULL ? definition_trigger_get(def_trigger, "made_in") : NULL;

	if (holder != NULL)
		return strcmp(holder, holder_identity()) == 0;
	return maker != NULL &&
		   strcmp(maker, psprintf(UINT64_FORMAT "/%u", GetSystemIdentifier(), MyDatabaseId)) == 0;
}

/* Adds the hint to adopt the table, inside ereport. */
int
holder_hint_adopt(Oid table)
{
	return errhint("To take the table over and shut its holder out, as after a failover, run CALL "
				   "distbucket.adopt(%s).",
				   quote_literal_cstr(sql_table(table)));
}

void
holder_require(Oid bucket)
{
	Oid table;

	if (holder_is_here(bucket))
		return;
	table = catalog_root(bucket);
	ereport(ERROR, errcode(ERRCODE_READ_ONLY_SQL_TRANSACTION),
			errmsg("cannot change table \"%s\", whose buckets on other servers belong to another "
				   "database",
				   get_rel_name(table)),
			errdetail("This database is a copy, or has been upgraded or moved. CALL "
					  "distbucket.spread(%s, NULL) gives it rows of its own.",
					  quote_literal_cstr(sql_table(table))),
			holder_hint_adopt(table));
}

/* Turns off one of the options by which postgres_fdw allows writes. fdw.c says why. */
static void
mark_read_only(Oid bucket, const char *option)
{
	sql_run("ALTER FOREIGN TABLE %s OPTIONS (%s %s 'false')", sql_table(bucket),
			definition_find_option(GetForeignTable(bucket)->options, option) != NULL ? "SET"
																					 : "ADD",
			option);
}

static void
set_holder(Oid bucket, const char *holder)
{
	const DefinitionTrigger *old = definition_trigger_read(bucket, DEFINITION_REMOTE);

	mark_read_only(bucket, "updatable");
	mark_read_only(bucket, "truncatable");
	remote_write_trigger(bucket, holder,
						 old != NULL ? definition_trigger_get_number(old, "filled_at") : 0);
}

void
holder_take(Oid bucket)
{
	set_holder(bucket, holder_identity());
}

/*
 * Gives a restored bucket no holder, if its dump names none. That is so of dumps that version
 * 0.1 made.
 */
void
holder_note_restored(Oid bucket)
{
	if (remote_of(bucket) != NULL &&
		definition_trigger_get(definition_trigger_read(bucket, DEFINITION_REMOTE), "held_by") ==
			NULL)
		set_holder(bucket, NO_HOLDER);
}

PG_FUNCTION_INFO_V1(distbucket_keep_bucket);

/* Names the bucket's holder, for the update from version 0.1. A copy stays a copy. */
Datum
distbucket_keep_bucket(PG_FUNCTION_ARGS)
{
	Oid bucket = PG_GETARG_OID(0);

	if (remote_of(bucket) != NULL)
		set_holder(bucket, holder_is_here(bucket) ? holder_identity() : NO_HOLDER);
	PG_RETURN_VOID();
}
