/*
 * definition_trigger.h
 *	  The triggers that definitions ride on.
 */
#ifndef DISTBUCKET_DEFINITION_TRIGGER_H
#define DISTBUCKET_DEFINITION_TRIGGER_H

#include "nodes/pg_list.h"
#include "utils/relcache.h"

typedef enum DefinitionKind
{
	DEFINITION_LAYOUT,
	DEFINITION_MATERIALIZED,
	DEFINITION_TYPES,
	DEFINITION_ICEBERG,
	DEFINITION_REMOTE /* on a foreign table that stands for a bucket */
} DefinitionKind;

#define DEFINITION_KINDS 5

typedef struct DefinitionTrigger
{
	DefinitionKind kind;
	Oid trigger;
	Oid table;
	char *name;
	bool disabled;
	List *arguments; /* DefElems, one per 'name=value' */
	List *columns;	 /* the names after UPDATE OF */
	Node *when;		 /* of DEFINITION_MATERIALIZED: its WHEN condition */
} DefinitionTrigger;

extern DefinitionTrigger *definition_trigger_read(Oid table, DefinitionKind kind);
extern DefinitionTrigger *definition_trigger_by_oid(Oid trigger);
extern List *definition_trigger_list(DefinitionKind kind);
extern bool definition_trigger_is_on(Relation table, DefinitionKind kind);
extern void definition_trigger_write(Oid table, DefinitionKind kind, const char *events,
									 const char *condition, List *arguments);
extern void definition_trigger_write_analyzed(Oid table, DefinitionKind kind, const char *events,
											  Node *when, List *arguments);
extern void create_statement_trigger(Oid table, const char *name, const char *events,
									 const char *level, const char *function);
extern void definition_trigger_drop(Oid table, DefinitionKind kind);

extern List *definition_trigger_add_argument(List *arguments, const char *name, const char *value);
extern List *definition_trigger_add_number(List *arguments, const char *name, int64 value);
extern List *definition_trigger_add_options(List *arguments, const char *name, List *options);
extern char *definition_trigger_get(const DefinitionTrigger *def_trigger, const char *name);
extern int64 definition_trigger_get_number(const DefinitionTrigger *def_trigger, const char *name);
extern List *definition_trigger_get_options(const DefinitionTrigger *def_trigger, const char *name);

#endif
