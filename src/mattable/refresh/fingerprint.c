/*
 * fingerprint.c
 *	  Hash all that a FULL table's rows follow from, without the help of the sources' writers.
 *
 * The query counts by its circuit's signature, so it must be one that could be maintained.
 * It must also call only built-in functions: one that is wrongly declared IMMUTABLE may be
 * the very reason why the table is FULL.
 *
 * A source counts by its files and the row versions that the active snapshot sees in them. Most
 * pages need not be read for that. Any write clears its page's bit in the visibility map, and
 * only VACUUM sets the bit again, which advances the LSN of the map's page. So if a page is
 * all-visible twice under one LSN, it has had the same rows all along. The other pages are
 * read, if they are few.
 *
 * The cumulative statistics would not do, as they arrive late and can be lost.
 */
#include "postgres.h"

#include "access/heapam.h"
#include "access/table.h"
#include "access/visibilitymap.h"
#include "access/xact.h"
#include "catalog/pg_am.h"
#include "common/hashfn.h"
#include "miscadmin.h"
#include "nodes/nodeFuncs.h"
#include "storage/bufmgr.h"
#include "storage/lmgr.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/pg_catalog_access.h"
#include "ivm/check/check_query.h"
#include "ivm/compile/compile.h"
#include "mattable/apply/apply.h"
#include "mattable/refresh/fingerprint.h"
#include "query/query.h"
#include "util/scope.h"

/* So many pages may be read, and one in so many of the sources' pages besides. */
#define FEW_PAGES 128
#define PAGES_PER_PAGE_READ 8

typedef struct Fingerprinter
{
	const MatTable *table;
	uint64 hash;
	int64 pages_left; /* that may still be read */
	bool is_complete;
} Fingerprinter;

static void
add_number(Fingerprinter *printer, uint64 number)
{
	printer->hash = hash_bytes_extended((unsigned char *) &number, sizeof(number), printer->hash);
}

/* Adds the TID and xmin of each row version on the page that the active snapshot sees. */
static void
add_heap_page(Fingerprinter *printer, Relation leaf, BlockNumber block)
{
	Buffer buffer = ReadBuffer(leaf, block);
	Page page = BufferGetPage(buffer);
	OffsetNumber last;

	add_number(printer, block);
	LockBuffer(buffer, BUFFER_LOCK_SHARE);
	last = PageGetMaxOffsetNumber(page);
	for (OffsetNumber offset = FirstOffsetNumber; offset <= last; offset++)
	{
		ItemId item = PageGetItemId(page, offset);
		HeapTupleData tuple = {.t_len = ItemIdGetLength(item),
							   .t_tableOid = RelationGetRelid(leaf)};

		if (!ItemIdIsNormal(item))
			continue;
		tuple.t_data = (HeapTupleHeader) PageGetItem(page, item);
		ItemPointerSet(&tuple.t_self, block, offset);
		if (HeapTupleSatisfiesVisibility(&tuple, GetActiveSnapshot(), buffer))
			add_number(printer, (uint64) offset << 32 | HeapTupleHeaderGetRawXmin(tuple.t_data));
	}
	UnlockReleaseBuffer(buffer);
}

/*
 * Adds the LSN of a page of the visibility map, after its bits have been read. The lock waits
 * for a VACUUM that has set one of those, and has yet to set the LSN.
 */
static void
add_map_page(Fingerprinter *printer, Buffer map)
{
	LockBuffer(map, BUFFER_LOCK_SHARE);
	add_number(printer, BufferGetLSNAtomic(map));
	LockBuffer(map, BUFFER_LOCK_UNLOCK);
}

/* Adds the pages of a leaf. Returns false if too many of them would have to be read. */
static bool
add_pages(Fingerprinter *printer, Relation leaf)
{
	BlockNumber pages = RelationGetNumberOfBlocks(leaf);
	BlockNumber all_visible;
	Buffer map = InvalidBuffer;

	visibilitymap_count(leaf, &all_visible, NULL);
	printer->pages_left += pages / PAGES_PER_PAGE_READ - ((int64) pages - all_visible);
	if (printer->pages_left < 0)
		return false;

	add_number(printer, pages);
	for (BlockNumber block = 0; block < pages; block++)
	{
		CHECK_FOR_INTERRUPTS();
		if (!VM_ALL_VISIBLE(leaf, block, &map))
			add_heap_page(printer, leaf, block);
		if (BufferIsValid(map) && (block + 1 == pages || !visibilitymap_pin_ok(block + 1, map)))
			add_map_page(printer, map);
	}
	if (BufferIsValid(map))
		ReleaseBuffer(map);
	return true;
}

/*
 * Adds the version of the leaf's pg_class row, which a new file or an ATTACH changes. Returns
 * false if this transaction wrote it: TRUNCATE and COPY FREEZE could then work in place.
 */
static bool
add_class_row(Fingerprinter *printer, Oid leaf)
{
	HeapTuple row = SearchSysCacheCopy1(RELOID, ObjectIdGetDatum(leaf));

	add_number(printer, leaf);
	add_number(printer, ((Form_pg_class) GETSTRUCT(row))->relfilenode);
	add_number(printer, catalog_row_version(row));
	return !TransactionIdIsCurrentTransactionId(HeapTupleHeaderGetXmin(row->t_data));
}

/* Adds a leaf, or returns false. A plan may prune it, so its lock is not waited for or kept. */
static bool
add_leaf(Fingerprinter *printer, Oid id)
{
	Relation leaf;
	bool added = false;

	if (!ConditionalLockRelationOid(id, AccessShareLock))
		return false;
	leaf = try_relation_open(id, NoLock);
	if (leaf != NULL)
	{
		added = leaf->rd_rel->relkind == RELKIND_RELATION &&
				leaf->rd_rel->relam == HEAP_TABLE_AM_OID && RelationIsPermanent(leaf) &&
				add_class_row(printer, id) && add_pages(printer, leaf);
		relation_close(leaf, NoLock);
	}
	UnlockRelationOid(id, AccessShareLock);
	return added;
}

/* Adds a source, or returns false. An inheritance child could leave and come back unnoticed. */
static bool
add_source(Fingerprinter *printer, Oid source)
{
	List *leaves = catalog_leaves(source, GetActiveSnapshot());
	ListCell *cell;

	if (get_rel_relkind(source) != RELKIND_PARTITIONED_TABLE && list_length(leaves) != 1)
		return false;
	foreach(cell, leaves)
	{
		if (!add_leaf(printer, lfirst_oid(cell)))
			return false;
	}
	return true;
}

static bool
is_not_built_in(Oid function, void *context)
{
	return function >= FirstNormalObjectId;
}

static bool
calls_users_function(Node *node, int depth, void *argument)
{
	return check_functions_in_node(node, is_not_built_in, NULL);
}

static void
add_query(void *argument)
{
	Fingerprinter *printer = argument;
	const MatTable *table = printer->table;
	Query *query =
		query_for_result(table->materialization->view, query_row_type(table->table), NULL);
	const Circuit *circuit;
	ListCell *cell;

	if (tree_search(query, calls_users_function, NULL))
		return;
	check_query_privileges(query);
	circuit = compile_circuit(query);
	if (circuit->unsupported_reason != NULL || circuit->reads_clock)
		return;
	add_number(printer, circuit->signature);
	foreach(cell, circuit->sources)
	{
		if (!add_source(printer, ((const Operator *) lfirst(cell))->table))
			return;
	}
	printer->is_complete = true;
}

/*
 * Returns the fingerprint of the table's query under the active snapshot, or
 * FINGERPRINT_UNKNOWN. The current user is the table's owner. An error, such as the want of a
 * privilege, is left for the query itself to raise.
 */
uint64
fingerprint_compute(const MatTable *table)
{
	Fingerprinter printer = {.table = table, .pages_left = FEW_PAGES};

	/* Only running the query takes its predicate locks. */
	if (IsolationIsSerializable())
		return FINGERPRINT_UNKNOWN;

	/* Rows that a trigger has altered must be put right once it is gone. */
	if (!apply_is_verbatim(table->table))
		return FINGERPRINT_UNKNOWN;

	/* The snapshot must see what upstream tables have written, as the query's will. */
	CommandCounterIncrement();
	UpdateActiveSnapshotCommandId();
	(void) scope_try_optional(add_query, &printer);
	return printer.is_complete ? printer.hash : FINGERPRINT_UNKNOWN;
}
