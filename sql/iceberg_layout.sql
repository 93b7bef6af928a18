-- Iceberg's buckets, partition specs and sort orders.
\pset format unaligned
\pset tuples_only on
SET search_path = public, distbucket;
SET DateStyle = ISO;
CREATE FUNCTION scans(query text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN jsonb_array_length(jsonb_path_query_array(plan, 'strict $.**."Relation Name"'));
END
$$;

-- The specification's hashes, through the function and through a table, where the lookup prunes.
CREATE FUNCTION placed(type text, value text, OUT bucket int, OUT matches bigint, OUT scans bigint) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format($f$CREATE TABLE t (k %s) DISTRIBUTED BY (k) INTO 16 WITH ('bucket.function' = 'iceberg')$f$, type);
    EXECUTE format('INSERT INTO t VALUES (%L)', value);
    SELECT b.bucket INTO bucket FROM t JOIN buckets b ON relation = t.tableoid;
    EXECUTE format('SELECT count(*) FROM t WHERE k = %L', value) INTO matches;
    scans := scans(format('SELECT FROM t WHERE k = %L', value));
    DROP TABLE t;
END
$$;
CREATE FUNCTION hash(type text, value text, OUT hash int) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT iceberg_bucket(%L::%s, 2147483647)', value, type) INTO hash;
END
$$;
CREATE DOMAIN price AS numeric(9, 2);
SELECT type, value, hash(type, value) = expected & 2147483647, bucket = (expected & 2147483647) % 16, matches, scans
FROM (VALUES ('smallint', '34', 2017239379), ('integer', '34', 2017239379), ('bigint', '34', 2017239379),
             ('numeric(9, 2)', '14.20', -500754589), ('numeric(9, 2)', '14.2', -500754589),
             ('numeric(38, 3)', '1.42000', -500754589), ('price', '14.2', -500754589), ('numeric(9, 2)', '-1.28', 267099677),
             ('date', '2017-11-16', -653330422), ('time', '22:31:08', -662762989),
             ('timestamp', '2017-11-16T22:31:08', -2047944441), ('timestamp', '2017-11-16T22:31:08.000001', -1207196810),
             ('timestamptz', '2017-11-16T14:31:08-08:00', -2047944441), ('timestamptz', '2017-11-16T14:31:08.000001-08:00', -1207196810),
             ('text', 'iceberg', 1210000089), ('varchar(9)', '34', -427558391),
             ('uuid', 'f79c3e09-677c-4bbd-a479-3f349cb785e7', 1488055340), ('bytea', '\x00010203', -188683207))
     specified (type, value, expected), placed(type, value);
SELECT iceberg_bucket('iceberg', 16), iceberg_bucket(14.20, 16), iceberg_bucket(NULL::int, 16) IS NULL;

-- What Iceberg has no bucket for goes to bucket 0, with the nulls.
SELECT * FROM placed('date', 'infinity') UNION ALL SELECT * FROM placed('timestamp', '294276-12-31')
UNION ALL SELECT * FROM placed('numeric(5, 1)', 'NaN');
SELECT bucket FROM placed('int', NULL);
\set VERBOSITY terse
SELECT iceberg_bucket('infinity'::date, 4);
SELECT iceberg_bucket(1.5::float, 4);
SELECT iceberg_bucket(1, 0);

CREATE TABLE bad (a float) DISTRIBUTED BY (a) INTO 2 WITH ('bucket.function' = 'iceberg');
CREATE TABLE bad (a numeric) DISTRIBUTED BY (a) INTO 2 WITH ('bucket.function' = 'iceberg');
CREATE TABLE bad (a int, b int) DISTRIBUTED BY (a, b) INTO 2 WITH ('bucket.function' = 'iceberg');
CREATE TABLE bad (a int) DISTRIBUTED BY RANGE (a) INTO 2 WITH ('bucket.function' = 'iceberg');
CREATE TABLE bad (a int) DISTRIBUTED BY (a) INTO 2 WITH ('bucket.function' = 'murmur');

-- The property moves the rows, and lasts as long as the scheme is HASH.
CREATE TABLE moved (id bigint PRIMARY KEY, amount numeric(9, 2)) DISTRIBUTED BY (id) INTO 4;
INSERT INTO moved SELECT n, n / 4.0 FROM generate_series(1, 200) n;
CREATE FUNCTION misplaced(t regclass, key text, OUT rows bigint) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT count(*) FROM %s t JOIN buckets ON relation = t.tableoid JOIN tables USING (table_name)
                    WHERE bucket <> iceberg_bucket(%I, tables.buckets)', t, key) INTO rows;
END
$$;
SELECT misplaced('moved', 'id') > 100;
ALTER TABLE moved SET ('bucket.function' = 'iceberg');
SELECT misplaced('moved', 'id'), count(*), scans('SELECT FROM moved WHERE id = 7::smallint') FROM moved;
INSERT INTO moved VALUES (7);
ALTER TABLE moved DROP CONSTRAINT moved_pkey;
ALTER TABLE moved MODIFY DISTRIBUTION BY (amount) INTO 5;
SELECT misplaced('moved', 'amount'), count(*) FROM moved WHERE amount IN (2.5, 3, 4.250000, 1.005, 1e100);
SHOW CREATE TABLE moved;
ALTER TABLE moved RESET ('bucket.function');
SELECT misplaced('moved', 'amount') > 100;
ALTER TABLE moved SET ('bucket.function' = 'iceberg');
ALTER TABLE moved MODIFY DISTRIBUTION BY (id, amount);
ALTER TABLE moved MODIFY DISTRIBUTION BY ROUND ROBIN;

CREATE MATERIALIZED TABLE copied DISTRIBUTED BY (id) INTO 3 REFRESH_MODE = FULL AS TABLE moved;
CREATE OR ALTER MATERIALIZED TABLE copied DISTRIBUTED BY (id) INTO 3 WITH ('bucket.function' = 'iceberg')
    REFRESH_MODE = FULL AS TABLE moved;
INSERT INTO moved SELECT generate_series(201, 250);
ALTER MATERIALIZED TABLE copied REFRESH;
SELECT misplaced('copied', 'id'), count(*) FROM copied;

-- A continuous table sees the changes on both sides of such a move.
CREATE TABLE source DISTRIBUTED BY (id) INTO 2 AS SELECT generate_series(1, 10) AS id;
CREATE MATERIALIZED TABLE follower DISTRIBUTED BY (id) INTO 3 WITH ('bucket.function' = 'iceberg')
    REFRESH_MODE = CONTINUOUS AS TABLE source;
DELETE FROM source WHERE id = 1;
ALTER TABLE source SET ('bucket.function' = 'iceberg');
INSERT INTO source VALUES (100);
CALL catch_up('follower');
SELECT misplaced('follower', 'id'), sum(id) FROM follower;

-- A spec and an order become the clauses of CREATE TABLE, and come back as they were.
CREATE FUNCTION lay_out(spec text[], sort text[] DEFAULT '{}') RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    given jsonb := jsonb_build_object(
        'schemaV2', '{"type": "struct", "fields": [
            {"id": 1, "name": "id", "type": "long", "required": true}, {"id": 2, "name": "at", "type": "timestamptz", "required": false},
            {"id": 3, "name": "tag", "type": "string", "required": false},
            {"id": 4, "name": "s", "required": false, "type": {"type": "struct", "fields": [{"id": 5, "name": "x", "type": "int", "required": false}]}}]}'::jsonb,
        'partitionSpec', jsonb_build_object('spec-id', 0, 'fields', (
            SELECT coalesce(jsonb_agg(jsonb_build_object('name', 'p' || n, 'field-id', 999 + n, 'source-id', word[1]::int, 'transform', word[2])), '[]')
            FROM unnest(spec) WITH ORDINALITY t (term, n), string_to_array(term, ' ') word)),
        'writeOrder', jsonb_build_object('order-id', 1, 'fields', (
            SELECT coalesce(jsonb_agg(jsonb_build_object('source-id', word[1]::int, 'transform', word[2], 'direction', word[3], 'null-order', 'nulls-' || word[4])), '[]')
            FROM unnest(sort) term, string_to_array(term, ' ') word)));
BEGIN
    DROP TABLE IF EXISTS events;
    ASSERT iceberg_metadata(create_iceberg_table('public', 'events', jsonb_build_object('iceberg', given))) -> 'iceberg' = given;
    RETURN regexp_replace(regexp_replace(show('SHOW CREATE TABLE events'), '^.*ROW<[^>]*>,?', ''), '\s+', ' ', 'g');
END
$$;
SELECT lay_out('{3 identity, 1 truncate[10], 2 void}');
SELECT lay_out('{2 year, 2 hour, 2 day, 3 truncate[2], 3 truncate[4], 1 truncate[4], 1 truncate[2]}');
SELECT lay_out('{}', '{3 identity asc first, 2 identity desc first, 1 identity desc last}');
SELECT lay_out('{}', '{2 day asc last, 1 identity asc last}');
SELECT lay_out('{}', '{3 identity asc last, 1 bucket[4] desc last}');
SELECT lay_out('{}', '{5 identity asc last}');
SELECT lay_out('{2 day, 1 bucket[4]}', '{2 day asc last, 1 bucket[4] asc last, 3 identity asc first}');

ALTER TABLE events ADD PARTITION ('2017-11-16');
INSERT INTO events VALUES (34, '2017-11-16 22:31:08+00', 'a');
SELECT partition, bucket FROM events JOIN buckets ON relation = events.tableoid;
SELECT scans($$SELECT FROM events WHERE id = 34 AND at = '2017-11-16 22:31:08+00'$$);

-- Dropping the extension keeps the rows.
SET client_min_messages = warning;
DROP EXTENSION distbucket CASCADE;
SELECT (SELECT count(*) FROM events), (SELECT count(*) FROM copied);
