-- What create_iceberg_table refuses, and where it says the fault is.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA lake;
CREATE FUNCTION attempt(metadata text, name text DEFAULT 't', namespace text DEFAULT 'lake', format text DEFAULT 'ICEBERG')
    RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN 'created ' || distbucket.create_iceberg_table(namespace, name, metadata, format);
EXCEPTION WHEN OTHERS THEN
    RETURN concat(SQLSTATE, ' ', SQLERRM);
END
$$;
CREATE FUNCTION fields(text, more text DEFAULT '') RETURNS text
    RETURN format('{"type": "struct", "fields": [%s]%s}', $1, more);
CREATE FUNCTION typed(type text, more text DEFAULT '') RETURNS text
    RETURN fields(format('{"id": 1, "name": "a", "type": %s%s}', type, more));
CREATE FUNCTION request(parts text) RETURNS text
    RETURN format('{"iceberg": {"schemaV2": %s, %s}}', fields('
        {"id": 1, "name": "n", "type": "int"}, {"id": 2, "name": "d", "type": "date"}, {"id": 3, "name": "f", "type": "float"},
        {"id": 4, "name": "s", "type": {"type": "struct", "fields": [{"id": 5, "name": "x", "type": "int"}]}},
        {"id": 6, "name": "l", "type": {"type": "list", "element-id": 7, "element": "int"}}'), parts);
CREATE FUNCTION spec(VARIADIC terms text[]) RETURNS text
    RETURN request(format('"partitionSpec": {"fields": %s}', (
        SELECT json_agg(json_build_object('name', 'p' || n, 'sourceId', split_part(term, ' ', 1)::int, 'transform', split_part(term, ' ', 2)))
        FROM unnest(terms) WITH ORDINALITY t (term, n))));

-- The arguments.
SELECT attempt(fields(''), name) FROM unnest(ARRAY['Upper', '_a', 'a_', 'a-b', 'é', '', repeat('a', 64), NULL]) name;
SELECT attempt(fields(''), namespace => namespace) FROM unnest(ARRAY['missing', repeat('a', 64), 'pg_catalog']) namespace;
SELECT attempt(fields(''), format => 'PARQUET');
SELECT attempt(fields(''), repeat('a', 63), 'public') FROM generate_series(1, 2);

-- The document.
SELECT attempt(document) FROM unnest(ARRAY[
    NULL, '', 'file://table.json', '[]', '{}', '{"iceberg": {"schema": {"fields": [{"id": 1,}]}}}',
    '{"iceberg": {}}', '{"iceberg": {"schema": {"fields": []}, "schemaV2": {"type": "struct", "fields": []}}}',
    '{"iceberg": {"schema": {"fields": [{"name": "a", "type": {"type": "list", "element-id": 2, "element": "int"}}]}}}',
    '{"iceberg": {"schemaV2": {"fields": []}}}', '{"iceberg": {"schemaV2": {"type": "list", "fields": []}}}',
    '{"format-version": 4}', '{"format-version": 2, "schema": {"type": "struct", "fields": []}}',
    '{"format-version": 2, "current-schema-id": 2, "schemas": [{"schema-id": 0, "type": "struct", "fields": []}]}']) document;

-- Fields and ids.
SELECT attempt(document) FROM unnest(ARRAY[
    fields('{"name": "a", "type": "int"}'), fields('{"id": "1", "name": "a", "type": "int"}'),
    fields('{"id": 1.5, "name": "a", "type": "int"}'), fields('{"id": 2147483448, "name": "a", "type": "int"}'),
    fields('{"id": 1, "type": "int"}'), fields('{"id": 1, "name": "", "type": "int"}'),
    fields('{"id": 1, "name": "' || repeat('é', 32) || '", "type": "int"}'),
    fields('{"id": 1, "name": "xmin", "type": "int"}'), fields('{"id": 1, "name": "a\u0000", "type": "int"}'),
    fields('{"id": 1, "name": "a", "type": "int"}, {"id": 1, "name": "b", "type": "int"}'),
    fields('{"id": 1, "name": "a", "type": "int"}, {"id": 2, "name": "a", "type": "int"}'),
    typed('"int"', ', "type": "long"'), typed('"int"', ', "required": "yes"'),
    typed('{"type": "list", "element-id": 1, "element": "int"}'), typed('{"type": "list", "element": "int"}'),
    typed('{"type": "map", "key-id": 2, "key": "int", "value-id": 2, "value": "int"}'),
    fields('{"id": 1, "name": "a", "type": "int"}', ', "identifier-field-ids": [1]'),
    fields('{"id": 1, "name": "a", "type": "double", "required": true}', ', "identifier-field-ids": [1]'),
    fields('', ', "identifier-field-ids": [1]'), fields('', ', "schema-id": 1, "schemaId": 2')]) document;

-- Types and defaults.
SELECT attempt(typed(type)) FROM unnest(ARRAY[
    '"unknown"', '"geometry"', '"geography(OGC:CRS84, spherical)"', '"bigint"', '"int(4)"', '"decimal"', '"decimal(39,2)"',
    '"decimal(9,2"', '"fixed(2)"', '"fixed[0]"', '"struct"', '{"type": "set"}', '7']) type;
SELECT attempt(typed(type, ', "write-default": ' || value)) FROM (VALUES
    ('"int"', '"1"'), ('"int"', '2147483648'), ('"date"', '"today"'), ('"date"', '"2030-02-30"'),
    ('"timestamptz"', '"2030-01-01T00:00:00"'), ('"timestamp"', '"2030-01-01T00:00:00+02:00"'),
    ('"decimal(4,2)"', '"1.234"'), ('"fixed[2]"', '"00"'), ('"variant"', '1'),
    ('{"type": "list", "element-id": 2, "element": "int", "element-required": true}', '[1, null]'),
    ('{"type": "map", "key-id": 2, "key": "int", "value-id": 3, "value": "int"}', '{"keys": [1], "values": []}'),
    ('{"type": "struct", "fields": [{"id": 2, "name": "x", "type": "int", "required": true}]}', '{}'),
    ('{"type": "struct", "fields": [{"id": 2, "name": "x", "type": "int"}]}', '{"x": 1}')) defaults (type, value);

-- Layouts and properties.
SELECT attempt(document) FROM unnest(ARRAY[
    spec('9 identity'), spec('1 zorder'), spec('1 bucket[0]'), spec('3 bucket[4]'), spec('2 hour'), spec('4 identity'),
    spec('7 identity'), spec('5 identity'), spec('1 bucket[4]', '2 bucket[4]'), spec('1 bucket[2501]'),
    spec('1 truncate[4]', '1 truncate[6]'),
    request('"partitionSpec": {"fields": [{"name": "p", "source-ids": [1, 2], "transform": "bucket[4]"}]}'),
    replace(spec('1 identity', '2 day'), 'p2', 'p1'),
    request('"writeOrder": {"fields": [{"sourceId": 1, "transform": "identity", "direction": "up", "nullOrder": "nulls-last"}]}'),
    request('"writeOrder": {"fields": [{"sourceId": 1, "transform": "identity", "direction": "asc"}]}'),
    request('"properties": {"a.b": 1}'), request('"properties": {"a": "1", "a": "2"}'),
    request('"properties": {"bucket.count": "1"}'), request('"properties": {"bucket.function": "iceberg"}')]) document;
SELECT regexp_replace(attempt(spec('1 bucket[2500]')), 'least \d+', 'least N');

-- Just past each limit.
CREATE FUNCTION nested(depth int, kind text) RETURNS text
    RETURN typed((SELECT string_agg(format(kind, n + 1), '' ORDER BY n) FROM generate_series(1, depth) n)
                 || '"int"' || repeat(CASE WHEN kind ~ 'struct' THEN '}]}' ELSE '}' END, depth));
CREATE FUNCTION wide(columns int, type text) RETURNS text
    RETURN fields((SELECT string_agg(format('{"id": %s, "name": "%2$s%1$s", "type": %3$s}', n, repeat('c', 59), format(type, n + 10000, n + 20000)), ',')
                   FROM generate_series(1, columns) n));
\set list '{"type": "list", "element-id": %s, "element": '
\set struct '{"type": "struct", "fields": [{"id": %s, "name": "f", "required": true, "type": '
SELECT left(attempt(document), 70) FROM unnest(ARRAY[
    nested(33, :'list'), nested(33, :'struct'), repeat('[', 1000000), wide(1601, '"int"'),
    rpad(fields(''), 16 * 1024 * 1024 + 1),
    request(format('"properties": %s', (SELECT json_object_agg(n, '') FROM generate_series(1, 1001) n)))]) document;
SELECT regexp_replace(attempt(wide(1600, :'struct' || :'struct' || '"int"}]}}]}')), 'least \d+', 'least N');

-- Nothing was created.
SELECT (SELECT count(*) FROM pg_class WHERE relnamespace = 'lake'::regnamespace),
       (SELECT count(*) FROM pg_type WHERE typnamespace = 'lake'::regnamespace);

-- At each limit. The long names leave the helper types nothing but a number to differ by.
SELECT attempt(document, name), jsonb_path_query_array(distbucket.iceberg_metadata(('lake.' || name)::regclass), 'strict $.**.id')
                                = jsonb_path_query_array(document::jsonb, 'strict $.**.id')
FROM (VALUES ('lists', nested(32, :'list')), ('structs', nested(32, :'struct')),
             ('wide', wide(1600, '"int"')), ('many', wide(400, :'struct' || '"int"}]}')),
             ('large', rpad(typed('"int"'), 16 * 1024 * 1024))) limits (name, document);
DROP TABLE lake.lists, lake.structs, lake.wide, lake.many, lake.large;
SELECT count(*) FROM pg_type WHERE typnamespace = 'lake'::regnamespace;

-- The caller needs the right to create the table, and some right on it to see it.
CREATE ROLE regress_iceberg_guest;
SELECT attempt(typed('"int"'));
SET ROLE regress_iceberg_guest;
SELECT attempt(typed('"int"'), 'other');
SELECT distbucket.iceberg_metadata(oid) FROM pg_class WHERE relname = 't';
RESET ROLE;
DROP ROLE regress_iceberg_guest;
BEGIN READ ONLY;
SELECT attempt(typed('"int"'), 'other');
ROLLBACK;
SELECT distbucket.iceberg_metadata('pg_class_oid_index');
