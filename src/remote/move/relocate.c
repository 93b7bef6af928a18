/*
 * relocate.c
 *	  Move one bucket to another server, or home.
 *
 * A move is three local transactions:
 *
 *	1. List the new copy as an orphan table, before it exists.
 *	2. Lock the table. Make the copy, and commit it on its server. Replace the
 *	   partition, strike the new copy off the list, and list the old one.
 *	3. Drop what is listed.
 *
 * The commit of the second is the move. Before it the table reads the old copy,
 * which nothing has changed, and after it the new one, which is whole and durable.
 * No failure can leave more than a listed table that nothing reads.
 *
 * The caller is a procedure that may commit, and holds a session lock that keeps
 * DDL off the table. All is done as the table's owner, with that user's mappings.
 */
#include "postgres.h"

#include "access/xact.h"
#include "executor/spi.h"
#include "utils/lsyscache.h"
#include "utils/snapmgr.h"

#include "capture/trigger_setup.h"
#include "catalog/pg_catalog_access.h"
#include "catalog/progress.h"
#include "distribution/alter/detach_drop.h"
#include "distribution/alter/lock_tree.h"
#include "distribution/partition/propagate.h"
#include "distribution/rewrite/move_rows.h"
#include "remote/bucket/holder.h"
#include "remote/bucket/orphan_list.h"
#include "remote/move/adopt.h"
#include "remote/move/copy.h"
#include "remote/move/dropped.h"
#include "remote/move/move_checks.h"
#include "remote/move/orphan_tables.h"
#include "remote/move/relocate.h"
#include "remote/move/remote_table.h"
#include "remote/move/unique_indexes.h"
#include "util/scope.h"
#include "util/sql.h"

/* Pops the active snapshot, commits, and begins a transaction that sees what it has waited for. */
void
relocate_commit(void)
{
	PopActiveSnapshot();
	SPI_commit();
	XactIsoLevel = XACT_READ_COMMITTED;
	PushActiveSnapshot(GetTransactionSnapshot());
}

/* Returns whether there were any rows. */
static bool
make_copy(const Layout *layout, Oid bucket, const Remote *target)
{
	List *shape = remote_table_elements(layout->table, GetLatestSnapshot(), true);
	RemoteConnection *connection = connection_begin(target->server);
	int64 rows;

	remote_table_create(connection, target, layout, shape);
	rows = copy_away(bucket, connection, target);
	progress_phase(layout->table, "building indexes", PROGRESS_UNKNOWN);
	remote_table_finish(connection, target, layout, shape);
	connection_commit(connection);
	return rows > 0;
}

/* Puts a foreign table in the part's place, or without a target an empty local one. */
static Oid
replace_part(Layout *layout, const Part *part, const Remote *target, bool has_rows)
{
	Scope scope = scope_enter();
	Oid bucket;

	/* PostgreSQL warns that it cannot look for this bucket's rows in a foreign DEFAULT one. */
	scope_set("client_min_messages", "error");
	trigger_setup_release_leaves(layout->table, list_make1_oid(part->relation));
	detach_children(list_make1(unconstify(Part *, part)));
	if (target != NULL)
	{
		List *hidden = unique_indexes_hide(part->parent->relation);

		bucket = remote_create_bucket(layout, part, target, has_rows);
		unique_indexes_reveal(hidden);
		layout->created = list_make1_oid(bucket);
	}
	else
		bucket = builder_add_bucket(layout, part);
	scope_leave(scope);
	return bucket;
}

/* Returns the new bucket. */
static Oid
switch_bucket(Layout *layout, const Part *part, const Remote *target)
{
	RemoteConnection *at_source = NULL;
	const Remote *source;
	bool has_rows = false;
	float4 estimate;
	Oid bucket;

	lock_tree(layout->table);
	unique_indexes_lock_indexes(layout->table);
	move_check_bucket(part->relation);
	if (target != NULL)
		move_check_table(layout->table);

	/*
	 * A writer that died here while it committed may still be committing there, or be in
	 * doubt. A copy of the database takes the rows as they are, and holds no one up.
	 */
	source = remote_of(part->relation);
	if (source != NULL && holder_is_here(part->relation))
	{
		at_source = connection_begin(source->server);
		connection_run(at_source,
					   psprintf("LOCK TABLE %s IN EXCLUSIVE MODE", remote_qualified_name(source)));
	}

	estimate = catalog_class(part->relation)->reltuples;
	progress_phase(layout->table, "moving a bucket",
				   estimate < 0 ? PROGRESS_UNKNOWN : (int64) estimate);
	if (target != NULL)
	{
		has_rows = make_copy(layout, part->relation, target);
		orphan_list_remove(target);
	}
	bucket = replace_part(layout, part, target, has_rows);
	if (target == NULL)
		copy_home(part->relation, bucket);

	drop_detached(list_make1_oid(part->relation));
	dropped_finish();
	propagate_created(layout);
	unique_indexes_revalidate(layout->table);
	progress_end();

	/* The drop may fail, and an older copy of this database must not adopt the table then. */
	if (at_source != NULL)
	{
		connection_run(at_source, psprintf("COMMENT ON TABLE %s IS '" REPLACED_COMMENT "'",
										   remote_qualified_name(source)));
		connection_commit(at_source);
	}
	return bucket;
}

static void
analyze(void *bucket)
{
	sql_run("ANALYZE %s", sql_table(*(Oid *) bucket));
}

/*
 * Analyzes a bucket that has moved. Autovacuum passes over foreign tables. The move is complete
 * whether or not this works.
 */
static void
gather_statistics(Oid bucket)
{
	ErrorData *error = scope_try_optional(analyze, &bucket);

	if (error != NULL)
		ereport(WARNING, errmsg("could not analyze bucket \"%s\"", get_rel_name(bucket)),
				errdetail_internal("%s", error->message));
}

/* Moves a bucket to a server. InvalidOid stands for this server. */
void
relocate_bucket(Layout *layout, const Part *part, Oid server)
{
	Oid owner = catalog_owner(layout->table);
	const Remote *target = OidIsValid(server) ? remote_choose(part->relation, server) : NULL;
	Scope scope;
	Oid bucket;

	if (target != NULL)
	{
		orphan_tables_reserve(target);
		orphan_list_add(target, owner, part->relation);
		relocate_commit();
	}

	scope = scope_enter_as(owner);
	scope_enter_portable();
	bucket = switch_bucket(layout, part, target);
	scope_leave(scope);

	/* Were a crash to take the move back, it would lose what is written to the new copy. */
	ForceSyncCommit();
	relocate_commit();
	if (target != NULL)
		orphan_tables_release(target);

	gather_statistics(bucket);
	orphan_tables_drop();
	relocate_commit();
}
