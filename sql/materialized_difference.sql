-- A FULL refresh gives exactly the query's rows, and writes only those that differ.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE TABLE source (id int, n numeric, f float8, j json, p point, big text);
CREATE MATERIALIZED TABLE plain REFRESH_MODE = FULL AS SELECT n, f, j, p, big FROM source;
CREATE MATERIALIZED TABLE spread DISTRIBUTED INTO 3 BUCKETS REFRESH_MODE = FULL
    AS SELECT n, f, j, p, big FROM source;
CREATE MATERIALIZED TABLE parted PARTITIONED BY (n) DISTRIBUTED BY (f) INTO 2 BUCKETS REFRESH_MODE = FULL
    AS SELECT n, f, j, p, big FROM source;
CREATE MATERIALIZED TABLE total REFRESH_MODE = FULL AS SELECT count(*), sum(n) FROM source;

-- Refreshes the three copies, and counts the rows written by their xmin as well as by the history.
CREATE FUNCTION refresh() RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    name regclass;
    actual text[];
    written bigint;
    outcomes text[];
BEGIN
    FOREACH name IN ARRAY '{plain, spread, parted}'::regclass[] LOOP
        EXECUTE format('ALTER MATERIALIZED TABLE %s REFRESH', name);
        EXECUTE format('SELECT array_agg(t::text ORDER BY t::text),
                               count(*) FILTER (WHERE xmin = pg_current_xact_id()::xid) FROM %s t', name)
            INTO actual, written;
        ASSERT actual IS NOT DISTINCT FROM
            (SELECT array_agg(r ORDER BY r) FROM (SELECT (n, f, j, p, big)::text r FROM source) s);
        outcomes := outcomes || (
            SELECT format('+%s -%s (%s new)', rows_inserted, rows_deleted, written)
            FROM distbucket.refresh_history WHERE table_name = name ORDER BY started_at DESC LIMIT 1);
    END LOOP;
    RETURN string_agg(DISTINCT outcome, ' but ') FROM unnest(outcomes) outcome;
END $$;

-- Duplicates and nulls.
INSERT INTO source SELECT i, 1.0, 0, '{"a": 1}', '(1,2)', 'x' FROM generate_series(1, 3) i;
INSERT INTO source (id) VALUES (4), (5);
SELECT refresh();
SELECT refresh();
DELETE FROM source WHERE id IN (1, 4);
SELECT refresh();
INSERT INTO source (id) VALUES (6), (7);
SELECT refresh();

-- Values that are equal but not the same, or have no equality.
UPDATE source SET n = 1.00 WHERE id = 2;
SELECT refresh();
UPDATE source SET f = '-0' WHERE id = 2;
SELECT refresh();
UPDATE source SET j = '{"a":1}' WHERE id = 2;
SELECT refresh();
UPDATE source SET p = '(1,2.0000001)' WHERE id = 2;
SELECT refresh();
UPDATE source SET n = 'NaN', f = 'NaN', big = '' WHERE id = 5;
SELECT refresh();

-- Compressed and out-of-line values compare by their contents.
UPDATE source SET big = repeat('x', 100000) WHERE id = 6;
UPDATE source SET big = (SELECT string_agg(md5(i::text), '') FROM generate_series(1, 2000) i) WHERE id = 7;
SELECT refresh();
ALTER TABLE source ALTER big SET STORAGE EXTERNAL;
UPDATE source SET big = big || '';
SELECT refresh();
UPDATE source SET big = big || '.' WHERE id = 7;
SELECT refresh();

-- More rows than work_mem or one batch of deletes holds, read by parallel workers.
SET work_mem = '64kB';
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
INSERT INTO source (id, n, f) SELECT i, i % 2, i % 5000 FROM generate_series(101, 12100) i;
SELECT refresh();
UPDATE source SET f = -f - 1 WHERE id > 1100;
SELECT refresh();
RESET ALL;

-- A transaction's refresh sees its own writes, and rolls back with them.
BEGIN;
DELETE FROM source WHERE id > 100;
CALL distbucket.catch_up('total');
TABLE total;
TRUNCATE source;
SAVEPOINT emptied;
CALL distbucket.catch_up('total');
TABLE total;
ROLLBACK TO emptied;
TABLE total;
ROLLBACK;
TABLE total;
TRUNCATE source;
SELECT refresh();

-- A changed row does not meet itself in a unique index, and a failure keeps the old rows.
CREATE MATERIALIZED TABLE keyed (PRIMARY KEY (id)) REFRESH_MODE = FULL AS SELECT id, big FROM source;
INSERT INTO source (id, big) VALUES (1, 'a'), (2, 'b');
CALL distbucket.catch_up('keyed');
UPDATE source SET id = 3 - id;
CALL distbucket.catch_up('keyed');
UPDATE source SET id = 1;
CALL distbucket.catch_up('keyed');
SELECT * FROM keyed ORDER BY id;

-- The query runs under the settings that the table was created with.
SET TimeZone = 'Asia/Tokyo';
SET DateStyle = ISO;
CREATE MATERIALIZED TABLE local_time REFRESH_MODE = FULL
    AS SELECT (timestamptz '2024-01-01 20:00+00' + id * interval '1 day')::text FROM source LIMIT 1;
RESET ALL;
ALTER MATERIALIZED TABLE local_time REFRESH;
TABLE local_time;

-- The history is bounded.
DO $$ BEGIN FOR i IN 1..120 LOOP CALL distbucket.catch_up('total'); END LOOP; END $$;
SELECT count(*) FROM distbucket.refresh_history WHERE table_name = 'total'::regclass;
