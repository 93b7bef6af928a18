/*
 * json.h
 *	  A JSON document as a tree whose values know their path.
 */
#ifndef DISTBUCKET_ICEBERG_JSON_H
#define DISTBUCKET_ICEBERG_JSON_H

#include "lib/stringinfo.h"
#include "nodes/pg_list.h"

typedef enum JsonKind
{
	KIND_NULL,
	KIND_BOOLEAN,
	KIND_NUMBER,
	KIND_STRING,
	KIND_ARRAY,
	KIND_OBJECT
} JsonKind;

typedef struct Json
{
	JsonKind kind;
	int position; /* among its parent's members */
	struct Json *parent;
	char *key;	   /* in an object */
	char *text;	   /* of a scalar: a string's contents, or the token as it was written */
	List *members; /* of an array or an object */
	bool asked_for;
} Json;

#define json_fail(code, json, ...)                                                                 \
	ereport(ERROR, errcode(code), errmsg("%s at %s", psprintf(__VA_ARGS__), json_path(json)))
#define json_invalid(json, ...) json_fail(ERRCODE_INVALID_PARAMETER_VALUE, json, __VA_ARGS__)

extern Json *json_parse(const char *text);
extern char *json_path(const Json *json);
extern void json_rethrow_at(const Json *json, const char *subject, MemoryContext caller);
extern void json_append(StringInfo out, const Json *json);

extern Json *json_expect(Json *json, JsonKind kind);
extern Json *json_find(Json *object, const char *key);
extern Json *json_require(Json *object, const char *key);
extern List *json_unasked(const Json *object);

extern char *json_string(Json *json);
extern List *json_array(Json *json);
extern bool json_flag(Json *object, const char *key);
extern int json_integer(Json *json, int minimum, int maximum);

#endif
