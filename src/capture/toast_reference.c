/*
 * toast_reference.c
 *	  Find the out-of-line values that the log only points to.
 *
 * An update that leaves an out-of-line value alone logs its TOAST pointer. When a reader comes to
 * that change, with the active snapshot, one of two things holds:
 *
 * 1. The snapshot sees the value in the source's TOAST table, and so keeps VACUUM from it.
 * 2. The snapshot sees an update or a delete that removed the value. That change logged a copy
 *	  under the pointer. It came after the change that points to the value, so the reader has yet
 *	  to apply it too, and it has not been trimmed.
 *
 * Rewriting the source can move a value without either, and once OIDs wrap around two values can
 * have had one pointer. So unless exactly one value is found, the reader refreshes in full.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "access/toast_internals.h"
#include "storage/buffile.h"
#include "utils/fmgroids.h"
#include "utils/hsearch.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/snapmgr.h"

#include "capture/image.h"
#include "capture/log_scan.h"
#include "capture/toast_reference.h"

/* Columns of a TOAST table. */
#define CHUNK_ID 1
#define CHUNK_DATA 3

/* A value that an unread change has deleted. */
typedef struct DeletedValue
{
	varatt_external pointer;
	bool is_ambiguous;
	int file; /* where its copy is, in ToastResolver.copies */
	off_t offset;
	Size size;
} DeletedValue;

struct ToastResolver
{
	Oid log;
	const Position *position;
	MemoryContext context;
	HTAB *deleted; /* NULL until the first reference is met */
	BufFile *copies;
};

/* Prepares to resolve the references that the active snapshot sees past the position. */
ToastResolver *
toast_reference_begin(Oid log, const Position *position)
{
	ToastResolver *resolver = palloc(sizeof(ToastResolver));

	*resolver = (ToastResolver){.log = log, .position = position, .context = CurrentMemoryContext};
	return resolver;
}

/* A DeletedValueHandler that saves the value to the temporary file. */
static void
save_copy(const varatt_external *pointer, const struct varlena *value, void *argument)
{
	ToastResolver *resolver = argument;
	MemoryContext caller = MemoryContextSwitchTo(resolver->context);
	bool found;
	DeletedValue *deleted = hash_search(resolver->deleted, pointer, HASH_ENTER, &found);

	if (resolver->copies == NULL)
		resolver->copies = BufFileCreateTemp(false);
	deleted->is_ambiguous = found;
	deleted->size = VARSIZE_ANY(value);
	BufFileTell(resolver->copies, &deleted->file, &deleted->offset);
	BufFileWrite(resolver->copies, unconstify(struct varlena *, value), deleted->size);
	MemoryContextSwitchTo(caller);
}

/* Collects the values that unread changes have deleted, in a scan of its own. */
static void
collect_deleted(ToastResolver *resolver)
{
	HASHCTL control = {.keysize = sizeof(varatt_external),
					   .entrysize = sizeof(DeletedValue),
					   .hcxt = resolver->context};
	MemoryContext row_context =
		AllocSetContextCreate(CurrentMemoryContext, "deleted values", ALLOCSET_DEFAULT_SIZES);
	LogScan *scan = log_scan_begin(resolver->log, resolver->position, GetActiveSnapshot());
	const LogChange *change;

	resolver->deleted =
		hash_create("deleted values", 64, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
	while ((change = log_scan_next(scan)) != NULL)
	{
		MemoryContext caller = MemoryContextSwitchTo(row_context);

		image_read_deleted_values(change->old_row, save_copy, resolver);
		MemoryContextSwitchTo(caller);
		MemoryContextReset(row_context);
	}
	log_scan_end(scan);
	MemoryContextDelete(row_context);
}

/*
 * Does the active snapshot see the value in the source, stored as the pointer says? VACUUM FULL
 * can compress a value and keep its OID. The caller has locked the source's leaves.
 */
static bool
is_in_source(const varatt_external *pointer)
{
	Relation toast;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple chunk;
	Size size = 0;

	if (get_rel_relkind(pointer->va_toastrelid) != RELKIND_TOASTVALUE)
		return false;
	toast = table_open(pointer->va_toastrelid, AccessShareLock);
	ScanKeyInit(&key, CHUNK_ID, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(pointer->va_valueid));
	scan = systable_beginscan(toast, toast_get_valid_index(pointer->va_toastrelid, AccessShareLock),
							  true, GetActiveSnapshot(), 1, &key);
	while ((chunk = systable_getnext(scan)) != NULL)
	{
		bool isnull;
		Datum data = heap_getattr(chunk, CHUNK_DATA, RelationGetDescr(toast), &isnull);

		size += VARSIZE_ANY_EXHDR(DatumGetPointer(data));
	}
	systable_endscan(scan);
	table_close(toast, NoLock);
	return size == VARATT_EXTERNAL_GET_EXTSIZE(*pointer);
}

static struct varlena *
read_copy(const ToastResolver *resolver, const DeletedValue *deleted)
{
	struct varlena *value = palloc(deleted->size);

	if (BufFileSeek(resolver->copies, deleted->file, deleted->offset, SEEK_SET) != 0 ||
		BufFileRead(resolver->copies, value, deleted->size) != deleted->size)
		ereport(ERROR, errcode_for_file_access(),
				errmsg("could not read a logged value from a temporary file"));
	return value;
}

/* Replaces a logged TOAST pointer with its value. Returns false if that cannot be told. */
bool
toast_reference_resolve(ToastResolver *resolver, Datum *value)
{
	struct varlena *reference = (struct varlena *) DatumGetPointer(*value);
	varatt_external pointer;
	const DeletedValue *deleted;

	if (resolver->deleted == NULL)
		collect_deleted(resolver);
	VARATT_EXTERNAL_GET_POINTER(pointer, reference);
	deleted = hash_search(resolver->deleted, &pointer, HASH_FIND, NULL);
	if (is_in_source(&pointer) ? deleted != NULL : deleted == NULL || deleted->is_ambiguous)
		return false;
	*value = PointerGetDatum(deleted != NULL ? read_copy(resolver, deleted)
											 : detoast_external_attr(reference));
	return true;
}

void
toast_reference_end(ToastResolver *resolver)
{
	if (resolver->copies != NULL)
		BufFileClose(resolver->copies);
	if (resolver->deleted != NULL)
		hash_destroy(resolver->deleted);
	pfree(resolver);
}
