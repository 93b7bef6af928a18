/*
 * image.c
 *	  Encode and decode rows as the log stores them.
 *
 * An image is a sequence of items: a tag, and a value as datumSerialize() writes it. Most tags
 * are a column's number in the source, so entries stay readable when a new reader asks for more
 * columns. The format is stored, so it can only be added to. The other tags are:
 *
 *	TAG_TID			A Place, for online redistribution. It comes first.
 *	TAG_REFERENCE	The next item's value is a TOAST pointer into the source. An update has
 *					left that value alone, so it is not copied: see toast_reference.c.
 *	TAG_DELETED		The TOAST pointer that the next item's value had, before this change
 *					deleted it from the source.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "utils/datum.h"
#include "utils/memutils.h"

#include "capture/image.h"

/* A larger row is not logged: it costs readers a full refresh, rather than its writer an error. */
#define MAX_IMAGE_BYTES (MaxAllocSize / 4)

#define TAG_TID 0
#define TAG_REFERENCE (-1)
#define TAG_DELETED (-2)

typedef struct ImageItem
{
	AttrNumber tag;
	Datum value;
	bool isnull;
} ImageItem;

/* Do the rows have the same bytes in the column? For out-of-line values, the same pointer? */
static bool
same_value(TupleTableSlot *old_row, TupleTableSlot *new_row, AttrNumber number)
{
	Form_pg_attribute column = TupleDescAttr(old_row->tts_tupleDescriptor, number - 1);
	bool old_null;
	bool new_null;
	Datum old_value = slot_getattr(old_row, number, &old_null);
	Datum new_value = slot_getattr(new_row, number, &new_null);

	return old_null == new_null &&
		   (old_null || datumIsEqual(old_value, new_value, column->attbyval, column->attlen));
}

/* Has an update changed anything that images hold? */
bool
image_rows_differ(const ImageLayout *layout, TupleTableSlot *old_row, TupleTableSlot *new_row)
{
	for (int i = 0; i < layout->count; i++)
	{
		if (!same_value(old_row, new_row, layout->columns[i].in_leaf))
			return true;
	}
	return OidIsValid(layout->tids_of);
}

/* Appends an item, unless the image would get too large. Returns whether it did. */
static bool
append_item(StringInfo image, ImageItem item, bool by_value, int length)
{
	Size size = sizeof(AttrNumber) + datumEstimateSpace(item.value, item.isnull, by_value, length);
	char *end;

	if (image->len + size > MAX_IMAGE_BYTES)
		return false;
	if (image->len + size >= (Size) image->maxlen)
		enlargeStringInfo(image, (int) size);
	end = image->data + image->len;
	memcpy(end, &item.tag, sizeof(AttrNumber));
	end += sizeof(AttrNumber);
	datumSerialize(item.value, item.isnull, by_value, length, &end);
	image->len += (int) size;
	return true;
}

static bool
append_tid(StringInfo image, Oid leaf, const TupleTableSlot *row)
{
	Place place;

	memset(&place, 0, sizeof(place));
	place.leaf = leaf;
	place.tid = row->tts_tid;
	return append_item(image, (ImageItem){TAG_TID, PointerGetDatum(&place), false}, false,
					   sizeof(place));
}

/* Appends a column of "row", which is the old or the new row of a change. */
static bool
append_column(StringInfo image, ColumnPair pair, TupleTableSlot *row, TupleTableSlot *old_row,
			  TupleTableSlot *new_row)
{
	Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, pair.in_leaf - 1);
	ImageItem item = {.tag = pair.in_source};
	struct varlena *pointer;
	bool on_disk;

	item.value = slot_getattr(row, pair.in_leaf, &item.isnull);
	item.isnull |= column->attisdropped;
	if (item.isnull || column->attlen != -1 || !VARATT_IS_EXTERNAL(DatumGetPointer(item.value)))
		return append_item(image, item, column->attbyval, column->attlen);

	pointer = (struct varlena *) DatumGetPointer(item.value);
	on_disk = VARATT_IS_EXTERNAL_ONDISK(pointer);
	if (on_disk && old_row != NULL && new_row != NULL && same_value(old_row, new_row, pair.in_leaf))
		return append_item(image, (ImageItem){TAG_REFERENCE, (Datum) 0, true}, false, -1) &&
			   append_item(image, item, false, -1);
	if (on_disk && row == old_row &&
		!append_item(image, (ImageItem){TAG_DELETED, item.value, false}, false, -1))
		return false;
	item.value = PointerGetDatum(detoast_external_attr(pointer));
	return append_item(image, item, false, -1);
}

/* Makes the image of "row", which is the old or the new row of a change, or NULL. */
static bool
make_one(const ImageLayout *layout, TupleTableSlot *row, TupleTableSlot *old_row,
		 TupleTableSlot *new_row, RowImage *result)
{
	StringInfoData image;
	bool fits;

	*result = (RowImage){0};
	if (row == NULL)
		return true;
	slot_getsomeattrs(row, layout->last_in_leaf);
	initStringInfo(&image);
	fits = !OidIsValid(layout->tids_of) || append_tid(&image, layout->tids_of, row);
	for (int i = 0; fits && i < layout->count; i++)
		fits = append_column(&image, layout->columns[i], row, old_row, new_row);
	*result = (RowImage){image.data, image.len};
	return fits;
}

/* Sets a change's images. Either row may be NULL. Returns false if one is too large. */
bool
image_make(const ImageLayout *layout, TupleTableSlot *old_row, TupleTableSlot *new_row,
		   LogChange *change)
{
	return make_one(layout, old_row, old_row, new_row, &change->old_row) &&
		   make_one(layout, new_row, old_row, new_row, &change->new_row);
}

/* Takes the first item off the image. Returns false if there is none. */
static bool
take_item(RowImage *image, ImageItem *item)
{
	char *cursor;

	if (image->size == 0)
		return false;
	memcpy(&item->tag, image->data, sizeof(AttrNumber));
	cursor = image->data + sizeof(AttrNumber);
	item->value = datumRestore(&cursor, &item->isnull);
	*image = (RowImage){cursor, image->size - (int32) (cursor - image->data)};
	return true;
}

/*
 * Fills in the given columns, by their number in the source, and sets *references to those
 * that are TOAST pointers into the source. Returns false if a column is missing.
 */
bool
image_read(RowImage image, const Bitmapset *columns, Datum *values, bool *nulls,
		   Bitmapset **references)
{
	AttrNumber previous = TAG_TID;
	ImageItem item;
	int found = 0;

	*references = NULL;
	for (; take_item(&image, &item); previous = item.tag)
	{
		if (item.tag <= 0 || !bms_is_member(item.tag, columns))
			continue;
		values[item.tag - 1] = item.value;
		nulls[item.tag - 1] = item.isnull;
		if (previous == TAG_REFERENCE)
			*references = bms_add_member(*references, item.tag);
		found++;
	}
	return found == bms_num_members(columns);
}

/* Gives the handler each out-of-line value that was deleted with an old row. */
void
image_read_deleted_values(RowImage image, DeletedValueHandler handler, void *argument)
{
	ImageItem item;

	while (take_item(&image, &item))
	{
		varatt_external pointer;

		if (item.tag != TAG_DELETED)
			continue;
		VARATT_EXTERNAL_GET_POINTER(pointer, DatumGetPointer(item.value));
		take_item(&image, &item);
		handler(&pointer, (struct varlena *) DatumGetPointer(item.value), argument);
	}
}

/* Reads the leaf and TID of a logged row version. Returns false if the image has none. */
bool
image_read_tid(RowImage image, Place *place)
{
	ImageItem item;

	if (!take_item(&image, &item) || item.tag != TAG_TID)
		return false;
	*place = *(Place *) DatumGetPointer(item.value);
	return true;
}
