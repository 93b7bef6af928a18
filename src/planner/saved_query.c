/*
 * query_fingerprint.c
 *	  Refuse to plan a query whose tables have changed since it was analyzed.
 *
 * The plan cache sees to that for its own plans. But before PostgreSQL 18, an SQL
 * function plans all its statements first, and runs them whatever the earlier ones
 * have altered. The executor is prepared for that, and the planner is not: it would
 * read the statistics of a column as values of its former type.
 */
#include "postgres.h"

#include "access/relation.h"
#include "common/hashfn.h"
#include "utils/rel.h"

#include "planner/saved_query.h"
#include "util/expression.h"

/* A column that is added later matters only to a write, which would have to fill it. */
static uint32
hash_columns(const RangeTblEntry *entry)
{
	Relation table = try_relation_open(entry->relid, AccessShareLock);
	uint32 hash = 1;
	int columns;

	if (table == NULL)
		return 0;
	columns = RelationGetNumberOfAttributes(table);
	if (entry->rellockmode != RowExclusiveLock)
		columns = Min(columns, list_length(entry->eref->colnames));
	for (int i = 0; i < columns; i++)
	{
		Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), i);
		uint32 traits[] = {column->atttypid, (uint32) column->atttypmod, column->attcollation};

		hash = hash_combine(hash, hash_bytes((unsigned char *) traits, sizeof(traits)));
	}
	relation_close(table, NoLock);
	return hash;
}

/* Call as the query is first planned. */
int
query_fingerprint(Query *query)
{
	uint32 hash = 0;
	ListCell *cell;

	foreach(cell, expression_relations(query))
		hash = hash_combine(hash, hash_columns(lfirst(cell)));
	return (int) hash;
}

void
query_fingerprint_check(Query *query, int fingerprint)
{
	if (query_fingerprint(query) != fingerprint)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("the columns of a table have changed since the query was planned"),
				errhint("Alter the table outside this SQL function, or use PL/pgSQL."));
}
