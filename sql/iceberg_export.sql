-- iceberg_metadata follows a table through its changes, and describes tables made in SQL.
\pset format unaligned
\pset tuples_only on
SET search_path = public, distbucket;
CREATE FUNCTION ids(t regclass) RETURNS text
    RETURN (SELECT string_agg((field ->> 'name') || '=' || (field ->> 'id'), ' ' ORDER BY (field -> 'id')::int)
            FROM jsonb_path_query(iceberg_metadata(t), 'strict $.**.fields[*] ? (exists (@.id))') field);
CREATE FUNCTION part(t regclass, key text) RETURNS jsonb RETURN iceberg_metadata(t) -> 'iceberg' -> key;
CREATE FUNCTION fields(t regclass) RETURNS SETOF jsonb LANGUAGE sql
    AS $$ SELECT jsonb_array_elements(part(t, 'schemaV2') -> 'fields') $$;

SELECT create_iceberg_table('public', 't', '{"iceberg": {
    "schemaV2": {"type": "struct", "identifier-field-ids": [10], "fields": [
        {"id": 10, "name": "id", "type": "long", "required": true, "doc": "the key"},
        {"id": 20, "name": "a", "type": "int", "initial-default": 1, "write-default": 1},
        {"id": 30, "name": "b", "type": "timestamp_ns"},
        {"id": 40, "name": "s", "type": {"type": "list", "element-id": 41, "element": {"type": "struct", "fields": [
            {"id": 42, "name": "x", "type": "int", "required": true, "doc": "across"}]}}},
        {"id": 50, "name": "last", "type": "string"}]},
    "partitionSpec": {"fields": [{"source-id": 10, "name": "shard", "transform": "bucket[2]"}]},
    "writeOrder": {"order-id": 3, "fields": [{"source-id": 30, "transform": "day", "direction": "asc", "null-order": "nulls-first"}]}}}');
INSERT INTO t (id) SELECT generate_series(1, 10);

-- Renames keep ids, also when two columns trade names.
ALTER TABLE t RENAME a TO tmp;
ALTER TABLE t RENAME b TO a;
ALTER TABLE t RENAME tmp TO b;
ALTER TABLE t RENAME id TO key;
ALTER TYPE t_s_type RENAME ATTRIBUTE x TO y;
ALTER TABLE t RENAME TO u;
CREATE SCHEMA elsewhere;
ALTER TABLE u SET SCHEMA elsewhere;
ALTER TABLE elsewhere.u SET SCHEMA public;
SELECT ids('u'), part('u', 'schemaV2') -> 'identifier-field-ids', part('u', 'writeOrder');

-- A new column never gets an id that has been used, even under an old name.
ALTER TABLE u DROP last;
ALTER TABLE u ADD last text;
SELECT ids('u');
ALTER TABLE u DROP last, ADD last text;
ALTER TABLE u ADD IF NOT EXISTS last text;
ALTER TABLE u ADD COLUMN r ROW<p int, q ARRAY<int>>;
ALTER TYPE t_s_type ADD ATTRIBUTE z date;
ALTER TABLE u ADD flag boolean DEFAULT true;
SELECT ids('u');
CREATE TYPE mood AS ENUM ('fine');
ALTER TABLE u ADD m mood;
DROP TYPE mood CASCADE;
ALTER TABLE u ADD m text;
ALTER TABLE u DROP r, DROP last;
SELECT ids('u');
ALTER TYPE t_s_type DROP ATTRIBUTE y;

-- Types, docs, defaults and "required" are the table's own.
ALTER TABLE u ALTER b TYPE bigint, ALTER b SET DEFAULT 5, ALTER b SET NOT NULL;
COMMENT ON COLUMN u.key IS NULL;
COMMENT ON COLUMN t_s_type.z IS 'when';
SELECT fields('u');

-- Another layout is another spec, over the same ids.
SELECT ids('u') AS before \gset
SELECT part('u', 'partitionSpec');
ALTER TABLE u MODIFY DISTRIBUTION INTO 3 BUCKETS;
SELECT part('u', 'partitionSpec');
ALTER TABLE u MODIFY DISTRIBUTION BY RANGE (key);
SELECT part('u', 'partitionSpec');
ALTER TABLE u DROP DISTRIBUTION;
ALTER TABLE u ADD DISTRIBUTION BY (b) INTO 2;
ALTER TABLE u SET ('bucket.function' = 'iceberg', 'owner' = 'me');
ALTER TABLE u REBUILD;
SELECT part('u', 'partitionSpec'), part('u', 'properties'), ids('u') = :'before', count(*) FROM u;

-- Ids, buckets, nested values and their checks also come through CONCURRENTLY.
SELECT create_iceberg_table('public', 'busy', '{"iceberg": {
    "schemaV2": {"type": "struct", "fields": [
        {"id": 7, "name": "gone", "type": "int"}, {"id": 5, "name": "k", "type": "decimal(9, 2)"},
        {"id": 3, "name": "s", "type": {"type": "struct", "fields": [{"id": 9, "name": "x", "type": "int", "required": true}]}},
        {"id": 1, "name": "m", "type": {"type": "map", "key-id": 8, "key": "int", "value-id": 2, "value": "date"}}]},
    "partitionSpec": {"fields": [{"source-id": 5, "name": "shard", "transform": "bucket[2]"}]}}}');
ALTER TABLE busy DROP gone, REPLICA IDENTITY FULL;
INSERT INTO busy SELECT n / 4.0, ROW(n)::busy_s_type, jsonb_build_object(n, date '2030-01-01') FROM generate_series(1, 100) n;
SELECT part('busy', 'schemaV2') AS before \gset
ALTER TABLE busy MODIFY DISTRIBUTION INTO 5 BUCKETS CONCURRENTLY;
SELECT part('busy', 'schemaV2') = :'before', part('busy', 'partitionSpec');
SELECT count(*) FROM busy JOIN buckets ON relation = busy.tableoid
WHERE bucket = iceberg_bucket(k, 5) AND (s).x = k * 4 AND m ->> (s).x::text = '2030-01-01';
INSERT INTO busy (s) VALUES (ROW(NULL));
DROP TABLE busy;
SELECT to_regtype('busy_s_type') IS NULL;

-- And another index is another order.
DROP INDEX t_write_order;
SELECT part('u', 'writeOrder') IS NULL;
CREATE CLUSTERED INDEX again ON u (b DESC NULLS LAST, key);
SELECT part('u', 'writeOrder');

-- An identifier field inside a struct has no index, and is kept all the same.
SELECT part(create_iceberg_table('public', 'inside', '{"type": "struct", "identifier-field-ids": [2], "fields": [
    {"id": 1, "name": "s", "required": true, "type": {"type": "struct", "fields": [{"id": 2, "name": "k", "required": true, "type": "int"}]}}]}'),
    'schemaV2') -> 'identifier-field-ids';

-- What PostgreSQL has no place for comes back too: empty docs, the void of a dropped column, a needless property.
SELECT '{"iceberg": {"schemaV2": {"type": "struct", "fields": [
        {"id": 1, "name": "k", "type": "int", "required": false, "doc": ""},
        {"id": 2, "name": "s", "required": false, "type": {"type": "struct", "fields": [
            {"id": 3, "name": "x", "type": "int", "required": false, "doc": ""}]}}]},
    "partitionSpec": {"spec-id": 0, "fields": [{"source-id": 9, "field-id": 1000, "name": "gone", "transform": "void"},
                                               {"source-id": 1, "field-id": 1001, "name": "b", "transform": "bucket[1]"}]},
    "writeOrder": {"order-id": 1, "fields": [{"source-id": 8, "transform": "void", "direction": "asc", "null-order": "nulls-last"}]},
    "properties": {"bucket.function": "iceberg"}}}' AS request \gset
SELECT iceberg_metadata(create_iceberg_table('public', 'odd', :'request')) = :'request';
ALTER TABLE odd ADD later int;
SELECT iceberg_metadata('odd') #- '{iceberg,schemaV2,fields,2}' = :'request', ids('odd');

-- An ordinary table.
CREATE TYPE pair AS (x real, tags varchar(5)[]);
CREATE DOMAIN money2 AS numeric(12, 2);
CREATE TABLE plain (
    id serial PRIMARY KEY, small smallint DEFAULT -1, price money2 DEFAULT 2, total numeric, doc jsonb,
    at timestamptz DEFAULT '2030-01-01 12:00+02', until date DEFAULT 'infinity', since date DEFAULT current_date,
    broken int DEFAULT 1 / 0, code binary(2) DEFAULT 'ab', p pair, m MAP<ulong, ARRAY<Guid NOT NULL>>);
COMMENT ON COLUMN plain.price IS 'in euros';
SELECT fields('plain');
SET client_min_messages = warning;
SELECT part('plain', 'schemaV2') - 'fields';
ALTER TABLE plain DROP small, DROP total, ADD later int;
ALTER TABLE plain RENAME doc TO body;
SELECT ids('plain');
RESET client_min_messages;

-- The owner's first export stores the ids, which then last like those that came in.
CREATE TYPE box2 AS (x int);
CREATE TABLE own (list int[], b box2, c box2, last int);
SELECT ids('own');
ALTER TABLE own DROP list, DROP last;
ALTER TYPE box2 ADD ATTRIBUTE y int;
SELECT ids('own');
CALL keep_iceberg_ids('own');
ALTER TABLE own DROP c, ADD c int;
SELECT ids('own');
CALL keep_iceberg_ids('u_b0');
CALL keep_iceberg_ids('pg_tables');
CALL keep_iceberg_ids(NULL);

-- A table that nobody exports gets no trigger. Ids that a restore would change are stored or refused.
CREATE TABLE unseen (a int, gone int, c int);
CREATE TABLE heir () INHERITS (unseen);
BEGIN READ ONLY;
SELECT ids('unseen');
COMMIT;
SELECT ids('heir');
ALTER TABLE unseen DROP gone, ADD d int, ADD e int;
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'unseen'::regclass;
BEGIN READ ONLY;
SELECT ids('unseen');
ROLLBACK;
ALTER TABLE unseen DROP d;
SELECT ids('unseen'), ids('heir');
CREATE TABLE nothing ();
SELECT part('nothing', 'schemaV2');
DROP TABLE unseen, heir, nothing;

-- PostgreSQL rounds nanoseconds where Iceberg cuts them, so no transform is laid out on them.
CREATE FUNCTION with_nanoseconds(transform text) RETURNS regclass RETURN create_iceberg_table('public', 'fine', format('{"iceberg": {
    "schemaV2": {"type": "struct", "fields": [{"id": 1, "name": "at", "type": "timestamp_ns"}]},
    "partitionSpec": {"fields": [{"source-id": 1, "name": "cut", "transform": "%s"}]}}}', transform));
SELECT with_nanoseconds('bucket[2]');
SELECT with_nanoseconds('day');
SELECT with_nanoseconds('void');
ALTER TABLE fine RENAME at TO moment;
CREATE CLUSTERED INDEX idx ON fine (moment) PARTITIONED BY (hour(moment));
ALTER TABLE fine ADD DISTRIBUTION BY (moment) INTO 2;
ALTER TABLE fine SET ('bucket.function' = 'iceberg');
DROP TABLE fine;

-- A default is worked out as the table's owner, and one that fails is left out.
CREATE ROLE regress_iceberg_owner;
CREATE FUNCTION who() RETURNS text IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN current_user; END';
CREATE FUNCTION fails() RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE 'no'; END $$;
CREATE TABLE theirs (a text DEFAULT who(), b text DEFAULT fails());
ALTER TABLE theirs OWNER TO regress_iceberg_owner;
SELECT fields('theirs');
SET ROLE regress_iceberg_owner;
CALL keep_iceberg_ids('plain');
RESET ROLE;
DROP TABLE theirs;
DROP ROLE regress_iceberg_owner;

-- Distributed and materialized tables.
CREATE TABLE spread (id bigint, at timestamp, at_day text, PRIMARY KEY (id) NOT ENFORCED)
    PARTITIONED BY (day(at), truncate(2, at_day)) DISTRIBUTED BY (id) INTO 2;
SELECT part('spread', 'partitionSpec'), part('spread', 'schemaV2') -> 'identifier-field-ids';
CREATE MATERIALIZED TABLE daily PARTITIONED BY (ds) DISTRIBUTED BY (id) INTO 2
    WITH ('bucket.function' = 'iceberg', 'partition.fields.ds.date-formatter' = 'yyyy-MM-dd')
    FRESHNESS = INTERVAL '1' DAY AS SELECT at::date AS ds, id, count(*) FROM spread GROUP BY 1, 2;
SELECT iceberg_metadata('daily');

-- What comes out can go in again.
SET client_min_messages = warning;
SELECT name, iceberg_metadata(create_iceberg_table('elsewhere', name, iceberg_metadata(name::regclass)))
             = iceberg_metadata(name::regclass)
FROM unnest('{u, inside, plain, spread, daily}'::text[]) name;
