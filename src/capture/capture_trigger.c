/*
 * capture_trigger.c
 *	  The trigger that writes a source's changes to its log.
 *
 * This is all that a writer runs. It takes no lock that another writer or a
 * refresh would want, and checks no privilege.
 *
 * The trigger's arguments are the log's OID and a list such as "2=2,5=3,": each
 * captured column's number in the source, and in the leaf that fires. An image
 * is a sequence of the former numbers, each followed by a serialized value. So
 * entries stay readable when a new reader asks for more columns.
 *
 * An online redistribution needs no columns, but the TID of each row version. For it, the list
 * begins with TIDS_PREFIX and each image with TID_TAG and a Place. Every update is then logged, at
 * the end of the log. These formats are stored, so they cannot change.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "commands/trigger.h"
#include "lib/stringinfo.h"
#include "utils/datum.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/rel.h"

#include "capture/capture_trigger.h"
#include "capture/log.h"
#include "catalog/commit_watch.h"
#include "compat.h"

/* A larger row is not logged: it costs readers a full refresh, rather than its writer an error. */
#define MAX_IMAGE_BYTES (MaxAllocSize / 4)

#define TIDS_PREFIX "0=0,"
#define TID_TAG InvalidAttrNumber

typedef struct ColumnPair
{
	AttrNumber in_source;
	AttrNumber in_leaf;
} ColumnPair;

/* Returns the leaf's number for a column of the source, or InvalidAttrNumber if it has none. */
static AttrNumber
column_in_leaf(Oid source, Oid leaf, AttrNumber column)
{
	char *name = get_attname(source, column, true);

	return name != NULL ? get_attnum(leaf, name) : InvalidAttrNumber;
}

/* Builds the trigger's second argument, which says what to log. */
char *
capture_trigger_argument(Oid source, Oid leaf, const Bitmapset *columns, bool tids)
{
	StringInfoData argument;
	int column = -1;

	initStringInfo(&argument);
	if (tids)
		appendStringInfoString(&argument, TIDS_PREFIX);
	while ((column = bms_next_member(columns, column)) >= 0)
	{
		AttrNumber in_leaf = column_in_leaf(source, leaf, (AttrNumber) column);

		if (in_leaf != InvalidAttrNumber)
			appendStringInfo(&argument, "%d=%d,", column, in_leaf);
	}
	return argument.data;
}

bool
capture_trigger_argument_has_tids(const char *argument)
{
	return strncmp(argument, TIDS_PREFIX, strlen(TIDS_PREFIX)) == 0;
}

/* Reads the next column of a trigger's argument. Returns false at its end. */
static bool
next_pair(const char **cursor, ColumnPair *pair)
{
	char *end;

	if (capture_trigger_argument_has_tids(*cursor))
		*cursor += strlen(TIDS_PREFIX);
	if (**cursor == '\0')
		return false;
	pair->in_source = (AttrNumber) strtol(*cursor, &end, 10);
	pair->in_leaf = (AttrNumber) strtol(end + 1, &end, 10);
	*cursor = end + 1;
	return true;
}

Bitmapset *
capture_trigger_argument_columns(const char *argument)
{
	Bitmapset *columns = NULL;
	ColumnPair pair;

	while (next_pair(&argument, &pair))
		columns = bms_add_member(columns, pair.in_source);
	return columns;
}

/* Does the argument name the right columns? A leaf's can be retids while it is detached. */
bool
capture_trigger_argument_fits(Oid source, Oid leaf, const char *argument)
{
	ColumnPair pair;

	while (next_pair(&argument, &pair))
	{
		AttrNumber in_leaf = column_in_leaf(source, leaf, pair.in_source);

		if (in_leaf != InvalidAttrNumber && in_leaf != pair.in_leaf)
			return false;
	}
	return true;
}

static bool
differ(TupleTableSlot *old_row, TupleTableSlot *new_row, const char *columns)
{
	ColumnPair pair;

	while (next_pair(&columns, &pair))
	{
		Form_pg_attribute column = TupleDescAttr(old_row->tts_tupleDescriptor, pair.in_leaf - 1);
		bool old_null;
		bool new_null;
		Datum old_value = slot_getattr(old_row, pair.in_leaf, &old_null);
		Datum new_value = slot_getattr(new_row, pair.in_leaf, &new_null);

		if (old_null != new_null ||
			(!old_null && !datumIsEqual(old_value, new_value, column->attbyval, column->attlen)))
			return true;
	}
	return false;
}

static void
append_value(StringInfo image, AttrNumber column, Datum value, bool isnull, bool by_value,
			 int length)
{
	int size = (int) datumEstimateSpace(value, isnull, by_value, length);
	char *end;

	appendBinaryStringInfo(image, (char *) &column, sizeof(AttrNumber));
	enlargeStringInfo(image, size);
	end = image->data + image->len;
	datumSerialize(value, isnull, by_value, length, &end);
	image->len += size;
}

static void
append_tid(StringInfo image, Oid leaf, const TupleTableSlot *row)
{
	Place place;

	memset(&place, 0, sizeof(place));
	place.leaf = leaf;
	place.tid = row->tts_tid;
	append_value(image, TID_TAG, PointerGetDatum(&place), false, false, sizeof(place));
}

/* Serializes a row, with its TID unless the leaf is InvalidOid. Returns false if too large. */
static bool
make_image(TupleTableSlot *row, Oid leaf, const char *columns, bytea **result)
{
	StringInfoData image;
	ColumnPair pair;

	initStringInfo(&image);
	appendStringInfoSpaces(&image, VARHDRSZ);
	if (OidIsValid(leaf))
		append_tid(&image, leaf, row);
	while (next_pair(&columns, &pair))
	{
		Form_pg_attribute column = TupleDescAttr(row->tts_tupleDescriptor, pair.in_leaf - 1);
		bool isnull;
		Datum value = slot_getattr(row, pair.in_leaf, &isnull);
		Size size;

		isnull |= column->attisdropped;
		if (!isnull && column->attlen == -1 && VARATT_IS_EXTERNAL(DatumGetPointer(value)))
			value =
				PointerGetDatum(detoast_external_attr((struct varlena *) DatumGetPointer(value)));
		size = datumEstimateSpace(value, isnull, column->attbyval, column->attlen);
		if (image.len + size > MAX_IMAGE_BYTES)
			return false;
		append_value(&image, pair.in_source, value, isnull, column->attbyval, column->attlen);
	}
	SET_VARSIZE(image.data, image.len);
	*result = (bytea *) image.data;
	return true;
}

/* Fills in the given columns, by their number in the source. Returns false if one is missing. */
bool
capture_trigger_read_image(bytea *image, const Bitmapset *columns, Datum *values, bool *nulls)
{
	bytea *plain = DatumGetByteaPP(PointerGetDatum(image));
	char *cursor = VARDATA_ANY(plain);
	const char *end = cursor + VARSIZE_ANY_EXHDR(plain);
	int found = 0;

	while (cursor < end)
	{
		AttrNumber column;
		Datum value;
		bool isnull;

		memcpy(&column, cursor, sizeof(AttrNumber));
		cursor += sizeof(AttrNumber);
		value = datumRestore(&cursor, &isnull);
		if (!bms_is_member(column, columns))
			continue;
		values[column - 1] = value;
		nulls[column - 1] = isnull;
		found++;
	}
	return found == bms_num_members(columns);
}

/* Reads the leaf and TID of a logged row version. Returns false if the image has none. */
bool
capture_trigger_read_tid(bytea *image, Place *place)
{
	bytea *plain = DatumGetByteaPP(PointerGetDatum(image));
	char *cursor = VARDATA_ANY(plain);
	AttrNumber column;
	bool isnull;

	if (VARSIZE_ANY_EXHDR(plain) == 0)
		return false;
	memcpy(&column, cursor, sizeof(AttrNumber));
	cursor += sizeof(AttrNumber);
	if (column == TID_TAG)
		*place = *(Place *) DatumGetPointer(datumRestore(&cursor, &isnull));
	return column == TID_TAG;
}

static void
record_row(Oid log, const TriggerData *call, const char *columns)
{
	bool inserted = TRIGGER_FIRED_BY_INSERT(call->tg_event);
	TupleTableSlot *old_row = inserted ? NULL : call->tg_trigslot;
	TupleTableSlot *new_row = inserted ? call->tg_trigslot : NULL;
	bool tids = capture_trigger_argument_has_tids(columns);
	Oid leaf = tids ? RelationGetRelid(call->tg_relation) : InvalidOid;
	bytea *old_image = NULL;
	bytea *new_image = NULL;

	if (TRIGGER_FIRED_BY_UPDATE(call->tg_event))
	{
		new_row = call->tg_newslot;
		if (!tids && !differ(old_row, new_row, columns))
			return;
	}
	if ((old_row == NULL || make_image(old_row, leaf, columns, &old_image)) &&
		(new_row == NULL || make_image(new_row, leaf, columns, &new_image)))
		log_append_rows(log, old_image, new_image, tids);
	else
		log_append_invalidation(log);
}

PG_FUNCTION_INFO_V1(distbucket_capture);

/* Logs a change. Only trigger_setup.c creates internal triggers, so the arguments are trusted. */
Datum
distbucket_capture(PG_FUNCTION_ARGS)
{
	const TriggerData *call = (TriggerData *) fcinfo->context;
	Oid log;

	if (!CALLED_AS_TRIGGER(fcinfo) || !call->tg_trigger->tgisinternal)
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function must be called by a trigger that distbucket has created"));

	log = atooid(call->tg_trigger->tgargs[0]);
	commit_watch_note_write(log);
	if (TRIGGER_FIRED_BY_TRUNCATE(call->tg_event))
		log_append_invalidation(log);
	else
		record_row(log, call, call->tg_trigger->tgargs[1]);
	return PointerGetDatum(NULL);
}
