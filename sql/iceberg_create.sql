-- Tables from Iceberg metadata: the kinds of document, the types, and the rows that they take.
\pset format unaligned
\pset tuples_only on
CREATE SCHEMA my_namespace;
SET search_path = my_namespace, distbucket;

-- The requests of the create-table document. Each comes back as it went in.
CREATE TABLE requests (name text, metadata text);
INSERT INTO requests VALUES
('flat', '{"iceberg": {"schema": {"fields": [
    {"id": 1, "name": "id", "type": "long", "required": true},
    {"id": 2, "name": "name", "type": "string", "required": false},
    {"id": 3, "name": "created_at", "type": "timestamp", "required": false}]}}}'),
('orders', '{"iceberg": {"schemaV2": {"type": "struct", "fields": [
    {"id": 10, "name": "order_id", "type": "long", "required": true},
    {"id": 20, "name": "customer", "required": false, "type": {"type": "struct", "fields": [
        {"id": 21, "name": "name", "type": "string", "required": false},
        {"id": 22, "name": "level", "type": "int", "required": false}]}},
    {"id": 30, "name": "tags", "required": false, "type":
        {"type": "list", "element-id": 31, "element": "string", "element-required": false}},
    {"id": 40, "name": "attributes", "required": false, "type":
        {"type": "map", "key-id": 41, "key": "string", "value-id": 42, "value": "string", "value-required": false}}]}}}'),
('inline', '{"iceberg":{"schemaV2":{"type":"struct","fields":[{"id":10,"name":"id","type":"long","required":true},{"id":20,"name":"name","type":"string","required":false}]}}}');
SELECT create_iceberg_table('my_namespace', name, metadata, 'ICEBERG') FROM requests;
SELECT name, iceberg_metadata(name::regclass) #> '{iceberg,schemaV2,fields}'
             = jsonb_path_query_first(metadata::jsonb, '$.iceberg.*.fields')
FROM requests;
SELECT create_iceberg_table('my_namespace', 'my_table', '{"iceberg":{"schema":{"fields":[{"id":1,"name":"id","type":"long","required":true},{"id":2,"name":"data","type":"string"}]}}}');
SHOW CREATE TABLE my_table;

INSERT INTO orders VALUES (1, ROW('Ann', 3), ARRAY['new', NULL], '{"color": "red"}'), (2, NULL, NULL, NULL);
UPDATE orders SET customer.level = 4 WHERE order_id = 1;
SELECT order_id, (customer).name, (customer).level, tags[1], attributes ->> 'color' FROM orders ORDER BY 1;

-- json and jsonb arguments; ids that "schema" leaves out; no fields at all.
SELECT iceberg_metadata(create_iceberg_table('my_namespace', 'j', '{"iceberg": {"schema": {"fields": [
    {"name": "a", "type": "int"}, {"id": 7, "name": "b", "type": "int"}]}}}'::json));
SELECT iceberg_metadata(create_iceberg_table('my_namespace', '0', '{"type": "struct", "fields": []}'::jsonb));

-- Every primitive, with a default that is read the same under any settings.
SET DateStyle = 'SQL, DMY';
SET TimeZone = 'Asia/Kolkata';
SELECT jsonb_build_object('type', 'struct', 'fields', jsonb_agg(jsonb_strip_nulls(jsonb_build_object(
           'id', n, 'name', 'c' || n, 'type', type, 'required', false,
           'initial-default', value, 'write-default', value)))) AS primitives
FROM ROWS FROM (
    unnest('{boolean, int, long, float, double, "decimal(38, 2)", date, time, timestamp, timestamptz,
             timestamp_ns, timestamptz_ns, string, uuid, fixed[2], binary, variant}'::text[]),
    jsonb_array_elements('[true, -1, -9223372036854775808, 0.25, 1e-7, "14.20", "2017-01-02", "22:31:08.000001",
        "2017-11-16T22:31:08", "2017-11-16T22:31:08+00:00", "2017-11-16T22:31:08.000001001",
        "2017-11-16T22:31:08.000000000+00:00", "it''s \\", "f79c3e09-677c-4bbd-a479-3f349cb785e7", "00ff", ""]'))
    WITH ORDINALITY types (type, value, n) \gset
SELECT create_iceberg_table('my_namespace', 'primitives', :'primitives');
SELECT iceberg_metadata('primitives') #> '{iceberg,schemaV2}' = :'primitives';
SET DateStyle = ISO;
SET TimeZone = UTC;
SHOW CREATE TABLE primitives;
INSERT INTO primitives (c17) VALUES ('[1, {"any": null}]') RETURNING c3, c13, c15, c17;

-- Defaults of nested types.
\set defaults '{"type": "struct", "fields": [{"id": 1, "name": "l", "required": false, "write-default": [["a\\"b", null], []], "type": {"type": "list", "element-id": 2, "element-required": true, "element": {"type": "list", "element-id": 3, "element-required": false, "element": "string"}}}, {"id": 4, "name": "m", "required": false, "write-default": {"keys": [7], "values": [{"8": "1.50"}]}, "type": {"type": "map", "key-id": 5, "key": "int", "value-id": 6, "value-required": false, "value": {"type": "struct", "fields": [{"id": 8, "name": "price", "required": true, "type": "decimal(4, 2)"}]}}}, {"id": 9, "name": "s", "required": true, "write-default": {}, "type": {"type": "struct", "fields": [{"id": 10, "name": "x", "required": true, "type": "binary", "write-default": "0a"}, {"id": 11, "name": "y", "required": false, "type": "int"}]}}]}'
SELECT iceberg_metadata(create_iceberg_table('my_namespace', 'defaults', :'defaults')) #> '{iceberg,schemaV2}' = :'defaults';
INSERT INTO defaults DEFAULT VALUES RETURNING (l[1])[1], cardinality(l[2]), m, s;

-- "required", and the length of a fixed, hold at every depth.
SELECT create_iceberg_table('my_namespace', 'deep', '{"type": "struct", "fields": [
    {"id": 1, "name": "s", "required": true, "type": {"type": "struct", "fields": [
        {"id": 2, "name": "inner", "type": {"type": "struct", "fields": [
            {"id": 3, "name": "must", "type": "int", "required": true}]}}]}},
    {"id": 4, "name": "grid", "type": {"type": "list", "element-id": 5, "element-required": true, "element":
        {"type": "list", "element-id": 6, "element-required": true, "element": "int"}}},
    {"id": 7, "name": "items", "type": {"type": "list", "element-id": 8, "element": {"type": "struct", "fields": [
        {"id": 9, "name": "code", "type": "fixed[2]", "required": true}]}}},
    {"id": 10, "name": "m", "type": {"type": "map", "key-id": 11, "key": "date", "value-id": 12, "value-required": true,
        "value": {"type": "list", "element-id": 13, "element-required": true, "element": {"type": "struct", "fields": [
            {"id": 14, "name": "n", "type": "long", "required": true}, {"id": 15, "name": "f", "type": "fixed[1]"}]}}}},
    {"id": 16, "name": "code", "type": "fixed[2]"},
    {"id": 17, "name": "nothing", "type": {"type": "struct", "fields": []}}]}');
INSERT INTO deep VALUES (ROW(ROW(1)), '{"{1,2}","{3}"}', ARRAY[ROW('ab')]::deep_items_type[],
                         '{"2030-01-01": [{"n": 5, "f": "\\x00"}]}', 'ab', ROW());
SELECT (s).inner.must, (grid[2])[1], items[1].code, m -> '2030-01-01' -> 0 ->> 'n' FROM deep;
CREATE FUNCTION outcome(assignment text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'UPDATE deep SET ' || assignment;
    RETURN 'accepted';
EXCEPTION WHEN integrity_constraint_violation OR data_exception THEN
    RETURN SQLSTATE;
END
$$;
SELECT outcome(assignment), assignment FROM unnest(ARRAY[
    $$s = NULL$$, $$s.inner.must = NULL$$, $$grid = '{NULL}'$$, $$grid = '{"{1,NULL}"}'$$,
    $$items[1].code = NULL$$, $$items[1].code = 'abc'$$, $$code = 'a'$$,
    $$m = '{"2030-01-01": null}'$$, $$m = '{"2030-01-01": [null]}'$$, $$m = '{"2030-01-01": [{}]}'$$,
    $$m = '{"2030-01-01": [{"n": "5"}]}'$$, $$m = '{"2030-01-01": [{"n": 5, "f": "ab"}]}'$$, $$m = '{"soon": []}'$$,
    $$s.inner = NULL$$, $$grid = '{"{}"}'$$, $$items = '{NULL}'$$, $$m = '{}'$$, $$code = NULL$$]) assignment;

-- Names and docs stay text, and are kept exactly.
\set awkward '{"type": "struct", "fields": [{"id": 1, "name": "a\\"; DROP TABLE x; --", "required": false, "doc": "it''s\\n\\\\ é", "type": {"type": "struct", "fields": [{"id": 2, "name": "Select >, `x` // y", "required": true, "doc": "''); \\\\", "type": "int"}]}}, {"id": 3, "name": "user_id", "required": false, "type": "int"}, {"id": 4, "name": "uSeR_Id", "required": false, "type": {"type": "map", "key-id": 5, "key": "int", "value-id": 6, "value-required": false, "value": {"type": "struct", "fields": [{"id": 7, "name": "a.b\\n", "required": false, "doc": "in a map", "type": "variant"}]}}}]}'
SELECT iceberg_metadata(create_iceberg_table('my_namespace', 'awkward', :'awkward')) #> '{iceberg,schemaV2}' = :'awkward';

-- As people save it: a byte-order mark, CRLF, any order, upper case, nulls, and a typo.
SELECT create_iceberg_table('my_namespace', 'saved', U&'\FEFF' || replace('{"iceberg": {
    "properties": {"owner": "me"},
    "writeOrder": {"fields": [{"nullOrder": "NULLS-FIRST", "direction": "ASC", "transform": "Identity", "sourceId": 2}], "orderId": 4},
    "partitionSpec": {"fields": [{"transform": "BUCKET[ 2 ]", "name": "b", "fieldId": 1005, "sourceId": 1}], "specId": 3},
    "schemaV2": {"identifierFieldIds": [1], "schemaId": 9, "fields": [
        {"type": "DECIMAL( 9 , 2 )", "required": true, "name": "a", "id": 1, "doc": null},
        {"type": "Long", "requried": true, "name": "b", "id": 2},
        {"type": {"element": "STRING", "element-id": 4, "type": "LIST"}, "name": "c", "id": 3}], "type": "STRUCT"}}}
', E'\n', E'\r\n'));
SHOW CREATE TABLE saved;
SELECT iceberg_metadata('saved') #- '{iceberg,schemaV2,fields}';

-- SHOW CREATE TABLE gives SQL for the same table.
CREATE SCHEMA copy;
SELECT replace(show('SHOW CREATE TABLE ' || name), 'my_namespace', 'copy') FROM unnest('{deep, saved}'::text[]) name \gexec
SELECT show('SHOW CREATE TABLE copy.' || name) = replace(show('SHOW CREATE TABLE ' || name), 'my_namespace', 'copy')
FROM unnest('{deep, saved}'::text[]) name;

-- Table-metadata files: version 1, and later ones with a history to choose from.
SELECT iceberg_metadata(create_iceberg_table('my_namespace', 'v1', '{"format-version": 1, "location": "s3://b/t",
    "schema": {"type": "struct", "fields": [{"id": 1, "name": "x", "required": true, "type": "long"}]},
    "partition-spec": [{"name": "gone", "transform": "void", "source-id": 2},
                       {"name": "x", "transform": "identity", "source-id": 1}], "snapshots": []}'));
SELECT create_iceberg_table('my_namespace', 'v3', '{"format-version": 3, "last-column-id": 50, "last-partition-id": 1007,
    "current-schema-id": 1, "default-spec-id": 2, "default-sort-order-id": 0,
    "schemas": [{"schema-id": 0, "type": "struct", "fields": [{"id": 50, "name": "old", "required": false, "type": "geometry"}]},
                {"schema-id": 1, "type": "struct", "fields": [{"id": 2, "name": "at", "required": false, "type": "date"}]}],
    "partition-specs": [{"spec-id": 0, "fields": []},
                        {"spec-id": 2, "fields": [{"source-ids": [2], "field-id": 1001, "name": "m", "transform": "month"}]}],
    "sort-orders": [{"order-id": 0, "fields": []}], "properties": {}}');
ALTER TABLE v3 ADD COLUMN added int;
SELECT iceberg_metadata('v3');

-- Dropping a table drops its helper types, and so does rolling back.
BEGIN;
SELECT create_iceberg_table('my_namespace', 'undone', :'awkward');
ROLLBACK;
DROP TABLE requests, flat, orders, inline, my_table, j, "0", primitives, defaults, deep, awkward, saved, v1, v3;
SELECT count(*) FROM pg_type WHERE typnamespace = 'my_namespace'::regnamespace;
