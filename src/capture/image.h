/*
 * image.h
 *	  Rows as the log stores them.
 */
#ifndef DISTBUCKET_IMAGE_H
#define DISTBUCKET_IMAGE_H

#include "executor/tuptable.h"
#include "nodes/bitmapset.h"

#include "capture/log.h"
#include "compat.h"
#include "util/leaf_scan.h"

typedef struct ColumnPair
{
	AttrNumber in_source;
	AttrNumber in_leaf;
} ColumnPair;

/* What the images of one leaf's rows hold. */
typedef struct ImageLayout
{
	Oid tids_of; /* the leaf, or InvalidOid to leave TIDs out */
	int count;
	ColumnPair *columns;
	AttrNumber last_in_leaf; /* the highest of their numbers, or 0 */
} ImageLayout;

/* Gets an out-of-line value that has been deleted from its source. */
typedef void (*DeletedValueHandler)(const varatt_external *pointer, const struct varlena *value,
									void *argument);

extern bool image_rows_differ(const ImageLayout *layout, TupleTableSlot *old_row,
							  TupleTableSlot *new_row);
extern bool image_make(const ImageLayout *layout, TupleTableSlot *old_row, TupleTableSlot *new_row,
					   LogChange *change);

extern bool image_read(RowImage image, const Bitmapset *columns, Datum *values, bool *nulls,
					   Bitmapset **references);
extern void image_read_deleted_values(RowImage image, DeletedValueHandler handler, void *argument);
extern bool image_read_tid(RowImage image, Place *place);

#endif
