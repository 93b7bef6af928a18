-- What a purge under frozen rows costs, and how much of the sources REFRESH WHERE reads.
\i test/lib/verify.sql
\i test/lib/work.sql
SET TimeZone = 'Europe/Berlin';
SET distbucket.debug_clock = '2130-01-13';

-- 12 days of 600 rows each, in three kinds of table.
CREATE TABLE plain (at timestamptz, amount int) WITH (autovacuum_enabled = off);
INSERT INTO plain SELECT timestamptz '2130-01-01' + i * interval '144 s', i FROM generate_series(0, 7199) i;
CREATE INDEX ON plain (at);
ANALYZE plain;
CREATE TABLE ours PARTITIONED BY (day(at)) DISTRIBUTED BY (amount) INTO 2 AS SELECT at::timestamp, amount FROM plain;
CREATE TABLE native (LIKE plain) PARTITION BY RANGE (at);
CREATE TABLE native_1 PARTITION OF native FOR VALUES FROM ('2130-01-01') TO ('2130-01-03');
CREATE TABLE native_3 PARTITION OF native FOR VALUES FROM ('2130-01-03') TO ('2130-01-05');
CREATE TABLE native_5 PARTITION OF native FOR VALUES FROM ('2130-01-05') TO ('2130-01-11');
CREATE TABLE native_11 PARTITION OF native FOR VALUES FROM ('2130-01-11') TO ('2130-02-01');
INSERT INTO native TABLE plain;

CREATE PROCEDURE roll_up(source text, mode text = 'CONTINUOUS') LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE MATERIALIZED TABLE kept REFRESH_MODE = %s FROZEN WHERE (day < current_date - 7)
                    AS SELECT date_trunc(''day'', at) AS day, count(*), sum(amount) FROM %s GROUP BY 1', mode, source);
END $$;
-- Runs a statement, and then perhaps catches up. Says what the refresh read, and what it left.
CREATE FUNCTION work(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before numeric;
    source_rows numeric;
    stored bigint := 0;
    store text := (SELECT relation FROM helpers WHERE relation::text ~ ('_' || 'kept'::regclass::oid || '_'));
BEGIN
    IF statement !~ 'REFRESH' THEN
        EXECUTE statement;
        statement := 'CALL distbucket.catch_up(''kept'')';
    END IF;
    before := (SELECT c.source_rows FROM counters c);
    EXECUTE statement;
    source_rows := (SELECT c.source_rows FROM counters c) - before;
    IF store IS NOT NULL THEN
        EXECUTE 'SELECT count(*) FROM ' || store INTO stored;
    END IF;
    RETURN (SELECT format('%s: read %s hundred, wrote %s; %s days with %s rows, %s stored', kind, round(source_rows / 100),
                          rows_inserted + rows_deleted, (SELECT count(*) FROM kept), (SELECT sum(count) FROM kept), stored)
            FROM distbucket.refresh_history WHERE table_name = 'kept'::regclass ORDER BY started_at DESC LIMIT 1);
END $$;

-- REFRESH WHERE reads a range of the index, or a partition, in either mode.
SET enable_seqscan = off;
SET enable_bitmapscan = off;
CALL roll_up('plain', 'FULL');
UPDATE plain SET amount = amount + 1 WHERE amount % 600 = 0;
SELECT work($$ALTER MATERIALIZED TABLE kept REFRESH WHERE day = '2130-01-02'$$);
SELECT work($$ALTER MATERIALIZED TABLE kept REFRESH WHERE day >= '2130-01-03' AND day < date '2130-01-05'$$);
SELECT work($$ALTER MATERIALIZED TABLE kept REFRESH WHERE day > '2130-01-11' AND count > 0$$);
SELECT work($$ALTER MATERIALIZED TABLE kept REFRESH WHERE day <> '2130-01-01'$$);
SELECT work($$ALTER MATERIALIZED TABLE kept REFRESH WHERE day IN ('2130-01-01', '2130-01-12')$$) ~ 'wrote 2;';
SELECT difference('kept') IS NULL;
DROP MATERIALIZED TABLE kept;
RESET enable_seqscan;
RESET enable_bitmapscan;
CALL roll_up('(SELECT * FROM native UNION ALL SELECT * FROM native WHERE false) u');
UPDATE native SET amount = amount + 1 WHERE amount = 0;
SELECT work($$ALTER MATERIALIZED TABLE kept REFRESH WHERE day = '2130-01-01'$$);
DROP MATERIALIZED TABLE kept;

-- A purge reads no source and frees the store, though it is too large a batch for another table.
CALL roll_up('plain');
SELECT work($$DELETE FROM plain WHERE at < '2130-01-06'$$);
SELECT work($$UPDATE plain SET amount = -amount$$);
DROP MATERIALIZED TABLE kept;

-- So does one by partitions. Open rows that go with a partition leave the table.
CALL roll_up('native');
SELECT work('DROP TABLE native_1');
SELECT work('ALTER TABLE native DETACH PARTITION native_3');
BEGIN;
DROP TABLE native_5;
ROLLBACK;
SELECT work($$INSERT INTO native VALUES ('2130-01-07', 1)$$);
SELECT work('DROP TABLE native_5');
DROP MATERIALIZED TABLE kept;
CALL roll_up('ours');
SELECT work($$ALTER TABLE ours DROP PARTITION ('2130-01-01'), PARTITION ('2130-01-02')$$);
DROP MATERIALIZED TABLE kept;
DROP TABLE plain, ours, native, native_3;
