-- refresh_history says why a run was full and what it read. A FULL table is not run for nothing.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- Catches the table up, and describes the run. A wrong table shows its difference.
CREATE FUNCTION run(target regclass) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL distbucket.catch_up(target);
    RETURN (SELECT concat_ws(': ', kind, reason, difference(target)) FROM distbucket.refresh_history
            WHERE table_name = target ORDER BY started_at DESC LIMIT 1);
END $$;
CREATE VIEW last_run AS SELECT kind, reason, rows_read FROM distbucket.refresh_history ORDER BY started_at DESC LIMIT 1;

CREATE TABLE numbers (k int, v int) WITH (autovacuum_enabled = off);
INSERT INTO numbers SELECT i, 1 FROM generate_series(1, 100) i;
CREATE FUNCTION digit(int) RETURNS int IMMUTABLE RETURN $1 % 10;
CREATE MATERIALIZED TABLE kept REFRESH_MODE = CONTINUOUS AS SELECT digit(k), sum(v) FROM numbers GROUP BY 1;
-- The source's 100 rows, and the store's 10.
TABLE last_run;
INSERT INTO numbers VALUES (1, 1);
SELECT run('kept');
-- The change, and its group in the store and in the table.
TABLE last_run;
ALTER MATERIALIZED TABLE kept REFRESH;
SELECT reason FROM last_run;
TRUNCATE numbers;
SELECT run('kept');
CREATE OR REPLACE FUNCTION digit(int) RETURNS int IMMUTABLE RETURN $1 % 5;
SELECT run('kept');

-- A tenth of new rows is added up, and a third is not worth it.
RESET distbucket.full_refresh_fallback;
INSERT INTO numbers SELECT i, 1 FROM generate_series(1, 20000) i;
SELECT run('kept');
ANALYZE numbers;
INSERT INTO numbers SELECT i, 1 FROM generate_series(1, 2000) i;
SELECT run('kept');
UPDATE numbers SET v = 2 WHERE k % 3 = 0;
SELECT run('kept');
DROP MATERIALIZED TABLE kept;

-- The text of an error can quote a row, so the reason has only its code.
CREATE TABLE tops AS SELECT 1 AS n;
CREATE TABLE bottoms AS SELECT 2 AS n;
CREATE MATERIALIZED TABLE ratio REFRESH_MODE = CONTINUOUS AS SELECT 10 / (t.n - b.n) AS r FROM tops t, bottoms b;
UPDATE tops SET n = 2;
UPDATE bottoms SET n = 3;
SELECT run('ratio');
DROP MATERIALIZED TABLE ratio;

-- Each kind of change to a FULL table's source is noticed, whether or not VACUUM has come since.
CREATE TABLE small (k int, v int) WITH (autovacuum_enabled = off);
INSERT INTO small VALUES (1, 1), (2, 2);
CREATE VIEW seen AS SELECT k, v FROM small;
CREATE MATERIALIZED TABLE total REFRESH_MODE = FULL AS SELECT sum(v) FROM seen;
SELECT run('total');
TABLE last_run;
UPDATE small SET v = 3 WHERE k = 1;
SELECT run('total'), run('total');
DELETE FROM small WHERE k = 2;
SELECT run('total'), run('total');
VACUUM small;
CALL distbucket.catch_up('total');
UPDATE small SET v = 4;
VACUUM small;
SELECT run('total'), run('total');
CREATE OR REPLACE VIEW seen AS SELECT k, -v AS v FROM small;
SELECT run('total'), run('total');
BEGIN;
INSERT INTO small VALUES (5, 5);
SELECT run('total');
UPDATE small SET v = 6;
SELECT run('total');
TRUNCATE small;
INSERT INTO small VALUES (1, 7);
SELECT run('total');
TRUNCATE small;
INSERT INTO small VALUES (1, 8);
SELECT run('total');
COMMIT;
SELECT run('total'), run('total');
ALTER MATERIALIZED TABLE total REFRESH;
SELECT kind, reason FROM last_run;

-- Rows that a trigger has altered are put right once it is gone, be it only on a partition.
CREATE FUNCTION zero() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v := 0; RETURN NEW; END';
CREATE MATERIALIZED TABLE copied PARTITIONED BY (k) REFRESH_MODE = FULL AS TABLE small;
CREATE TRIGGER zero BEFORE INSERT ON copied_p1 FOR EACH ROW EXECUTE FUNCTION zero();
INSERT INTO small VALUES (1, 1);
SELECT run('copied');
DROP TRIGGER zero ON copied_p1;
SELECT run('copied'), run('copied');

-- Changes are noticed in an upstream table, and in the set of partitions.
CREATE MATERIALIZED TABLE doubled REFRESH_MODE = FULL AS SELECT 2 * sum AS twice FROM total;
INSERT INTO small VALUES (9, 9);
SELECT run('doubled'), run('doubled');
CREATE TABLE parted (k int, v int) PARTITION BY LIST (k);
CREATE TABLE part (k int, v int) WITH (autovacuum_enabled = off);
INSERT INTO part VALUES (1, 1);
CREATE MATERIALIZED TABLE counted REFRESH_MODE = FULL AS SELECT count(*) FROM parted;
ALTER TABLE parted ATTACH PARTITION part FOR VALUES IN (1);
SELECT run('counted'), run('counted');
ALTER TABLE parted DETACH PARTITION part;
SELECT run('counted'), run('counted');

-- The query runs if it could change by itself, or if too many pages would have to be read to tell.
CREATE MATERIALIZED TABLE timed REFRESH_MODE = FULL AS SELECT k FROM small WHERE now() > '2000-01-01';
CREATE MATERIALIZED TABLE promised REFRESH_MODE = FULL AS SELECT digit(k) FROM small;
CREATE TABLE wide WITH (autovacuum_enabled = off, fillfactor = 10) AS SELECT repeat('x', 500) FROM generate_series(1, 200);
CREATE MATERIALIZED TABLE unvacuumed REFRESH_MODE = FULL AS SELECT count(*) FROM wide;
SELECT run('timed'), run('promised'), run('unvacuumed');

-- COPY FREEZE makes pages all-visible, which VACUUM would not while another session has a snapshot.
BEGIN;
TRUNCATE wide;
COPY wide FROM PROGRAM 'seq -f %0500g 200' (FREEZE);
COMMIT;
SELECT run('unvacuumed'), run('unvacuumed');
DELETE FROM wide WHERE ctid = '(150,1)';
SELECT run('unvacuumed'), run('unvacuumed');

-- Only large runs are timed, so the machine's load cannot sway the choice for a small table.
SET distbucket.full_refresh_fallback = off;
CREATE MATERIALIZED TABLE measured REFRESH_MODE = CONTINUOUS AS SELECT count(*) FROM numbers;
CREATE VIEW costs AS
SELECT cost_per_row > 0 AS of_full, cost_per_change > 0 AS of_change FROM distbucket.refresh_state
WHERE table_id = 'measured'::regclass;
INSERT INTO numbers SELECT generate_series(1, 2000);
SELECT run('measured');
TABLE costs;
INSERT INTO numbers SELECT generate_series(1, 90000);
SELECT run('measured');
TABLE costs;
ANALYZE numbers;
ALTER MATERIALIZED TABLE measured REFRESH;
TABLE costs;
