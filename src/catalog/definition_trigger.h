/*
 * definition_trigger.h
 *	  The triggers that definitions ride on.
 */
#ifndef DISTBUCKET_DEFINITION_TRIGGER_H
#define DISTBUCKET_DEFINITION_TRIGGER_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

typedef enum AnchorKind
{
	ANCHOR_LAYOUT,
	ANCHOR_MATERIALIZED,
	ANCHOR_TYPES,
	ANCHOR_ICEBERG,
	ANCHOR_REMOTE /* on a foreign table that stands for a bucket */
} AnchorKind;

#define ANCHOR_KINDS 5

typedef struct Anchor
{
	AnchorKind kind;
	Oid trigger;
	Oid table;
	char *name;
	bool disabled;
	List *arguments; /* DefElems, one per 'name=value' */
	List *columns;	 /* the names after UPDATE OF */
} Anchor;

extern Anchor *anchor_read(Oid table, AnchorKind kind);
extern Anchor *anchor_of_trigger(Oid trigger);
extern List *anchor_list(AnchorKind kind);
extern bool anchor_is_on(Relation table, AnchorKind kind);
extern void anchor_write(Oid table, AnchorKind kind, const char *events, const char *condition,
						 List *arguments);
extern void anchor_create_trigger(Oid table, const char *name, const char *events,
								  const char *level, const char *function);
extern void anchor_drop(Oid table, AnchorKind kind);

extern List *anchor_add(List *arguments, const char *name, const char *value);
extern List *anchor_add_number(List *arguments, const char *name, int64 value);
extern List *anchor_add_options(List *arguments, const char *name, List *options);
extern char *anchor_get(const Anchor *anchor, const char *name);
extern int64 anchor_get_number(const Anchor *anchor, const char *name);
extern List *anchor_get_options(const Anchor *anchor, const char *name);

#endif
