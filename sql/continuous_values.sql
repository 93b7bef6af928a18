-- Values and changes that trip up incremental maintenance.
\i test/lib/verify.sql

-- Nulls as group keys, join keys and aggregate inputs.
CREATE TABLE l (k int, v int);
CREATE TABLE r (k int, w int);
INSERT INTO l VALUES (NULL, 1), (1, NULL), (2, 2);
INSERT INTO r VALUES (1, NULL), (2, 5);
CREATE MATERIALIZED TABLE grouped REFRESH_MODE = CONTINUOUS
    AS SELECT k, count(*) AS n, count(v), sum(v), avg(v), min(v) FROM l GROUP BY k;
CREATE MATERIALIZED TABLE joined REFRESH_MODE = CONTINUOUS AS SELECT l.k, v, w FROM l JOIN r ON l.k = r.k;
CREATE MATERIALIZED TABLE outer_joined REFRESH_MODE = CONTINUOUS AS SELECT * FROM l FULL JOIN r USING (k);
CREATE MATERIALIZED TABLE unmatched REFRESH_MODE = CONTINUOUS AS SELECT * FROM l WHERE k NOT IN (SELECT k FROM r);
CREATE MATERIALIZED TABLE paired REFRESH_MODE = CONTINUOUS AS SELECT a.v, b.v AS other FROM l a JOIN l b USING (k);
CREATE MATERIALIZED TABLE copied REFRESH_MODE = CONTINUOUS AS TABLE l;
CREATE MATERIALIZED TABLE keys REFRESH_MODE = CONTINUOUS AS SELECT DISTINCT k FROM l;
CREATE MATERIALIZED TABLE total REFRESH_MODE = CONTINUOUS AS SELECT count(*), sum(v), max(v), array_agg(v ORDER BY v) FROM l;
INSERT INTO l VALUES (NULL, NULL), (NULL, 3), (3, NULL);
SELECT verify();
INSERT INTO r VALUES (NULL, NULL);
UPDATE l SET v = NULL WHERE k = 2;
SELECT verify();
SELECT * FROM grouped ORDER BY k;
DELETE FROM r WHERE k IS NULL;
UPDATE l SET k = CASE WHEN k IS NULL THEN 1 END WHERE k IS NULL OR k = 2;
SELECT verify();

-- Of identical rows, exactly one goes.
INSERT INTO l VALUES (7, 7), (7, 7), (7, 7);
SELECT verify();
DELETE FROM l WHERE ctid = (SELECT min(ctid) FROM l WHERE k = 7);
SELECT verify();
SELECT (SELECT count(*) FROM copied WHERE k = 7), (SELECT count(*) FROM paired WHERE v = 7), (SELECT count(*) FROM keys WHERE k = 7);

-- A row that comes, changes and goes between refreshes leaves no trace.
INSERT INTO l VALUES (8, 1);
UPDATE l SET v = 2 WHERE k = 8;
DELETE FROM l WHERE k = 8;
SELECT verify();
SELECT rows_inserted, rows_deleted FROM distbucket.refresh_history
WHERE table_name = 'copied'::regclass ORDER BY started_at DESC LIMIT 1;

-- Triggers change the new row, before it is stored and after, whichever way their names sort.
CREATE FUNCTION rewrite() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_WHEN = 'AFTER' THEN
        UPDATE l SET v = v + 1 WHERE k = NEW.k;
    END IF;
    NEW.v := NEW.v * 10;
    RETURN CASE WHEN NEW.k <> 0 THEN NEW END;
END $$;
CREATE TRIGGER "A" AFTER INSERT ON l FOR EACH ROW EXECUTE FUNCTION rewrite();
CREATE TRIGGER zz AFTER INSERT ON l FOR EACH ROW EXECUTE FUNCTION rewrite();
CREATE TRIGGER zzz BEFORE INSERT ON l FOR EACH ROW EXECUTE FUNCTION rewrite();
INSERT INTO l VALUES (9, 1), (0, 1);
SELECT verify();
SELECT * FROM copied WHERE k IN (0, 9);
DROP TRIGGER "A" ON l;
DROP TRIGGER zz ON l;
DROP TRIGGER zzz ON l;

-- Both sides of a join change in one transaction, and in one statement.
BEGIN;
INSERT INTO l VALUES (20, 1), (20, 2);
INSERT INTO r VALUES (20, 3), (20, 4);
COMMIT;
SELECT verify();
WITH moved AS (UPDATE l SET k = 21 WHERE k = 20) UPDATE r SET k = 21, w = w + 1 WHERE k = 20;
SELECT verify();
WITH gone AS (DELETE FROM l WHERE k = 21) DELETE FROM r WHERE k = 21;
SELECT verify();

-- A transaction's own writes, on both sides of a refresh.
BEGIN;
INSERT INTO l VALUES (30, 1);
SELECT verify();
UPDATE l SET v = 2 WHERE k = 30;
SELECT verify();
INSERT INTO l VALUES (30, 3);
COMMIT;
SELECT verify();
INSERT INTO l VALUES (31, 1);
BEGIN ISOLATION LEVEL REPEATABLE READ;
DELETE FROM l WHERE k = 30;
SELECT verify();
INSERT INTO l VALUES (32, 1);
ROLLBACK;
SELECT verify();
BEGIN;
INSERT INTO l VALUES (33, 1);
SAVEPOINT s;
INSERT INTO l VALUES (34, 1);
SELECT verify();
ROLLBACK TO s;
INSERT INTO l VALUES (35, 1);
SAVEPOINT t;
INSERT INTO l VALUES (36, 1);
SELECT verify();
RELEASE t;
INSERT INTO l VALUES (37, 1);
COMMIT;
SELECT verify();
BEGIN;
INSERT INTO l VALUES (38, 1);
CREATE MATERIALIZED TABLE newborn REFRESH_MODE = CONTINUOUS AS SELECT count(*) FROM l;
INSERT INTO l VALUES (39, 1);
ALTER MATERIALIZED TABLE copied REFRESH;
INSERT INTO l VALUES (40, 1);
COMMIT;
SELECT verify();

-- An ungrouped aggregate keeps its one row.
DELETE FROM l;
SELECT verify();
TABLE total;
INSERT INTO l VALUES (1, 1);
SELECT verify();
TABLE total;
SET client_min_messages = warning;
DROP TABLE l, r CASCADE;

-- Sums do not drift, and forget what has gone.
CREATE TABLE amounts (id int, exact numeric, rough float8, span interval);
INSERT INTO amounts VALUES (1, 1.0, 1, '1 day');
CREATE MATERIALIZED TABLE exact_sums REFRESH_MODE = CONTINUOUS AS SELECT sum(exact), avg(exact) FROM amounts;
CREATE MATERIALIZED TABLE rough_sums REFRESH_MODE = CONTINUOUS
    AS SELECT sum(rough), avg(rough), sum(rough::float4) AS single, sum(span) AS span FROM amounts;
CREATE MATERIALIZED TABLE listed REFRESH_MODE = CONTINUOUS AS SELECT exact, rough, span FROM amounts;
INSERT INTO amounts VALUES (2, 1e20, 1e20, '24 hours');
SELECT verify();
INSERT INTO amounts VALUES (3, 'Infinity', 'Infinity');
SELECT verify();
INSERT INTO amounts VALUES (4, '-Infinity', '-Infinity');
SELECT verify();
UPDATE amounts SET exact = 'NaN', rough = 'NaN' WHERE id = 3;
SELECT verify();
DELETE FROM amounts WHERE id = 3;
SELECT verify();
UPDATE amounts SET exact = 0.00001, rough = 0 WHERE id = 4;
SELECT verify();
DELETE FROM amounts WHERE id > 1;
SELECT verify();
SELECT * FROM exact_sums, rough_sums;

-- Values that are equal but not the same.
CREATE MATERIALIZED TABLE by_value REFRESH_MODE = CONTINUOUS AS SELECT exact, span, count(*) FROM amounts GROUP BY 1, 2;
CREATE MATERIALIZED TABLE once REFRESH_MODE = CONTINUOUS AS SELECT DISTINCT exact, rough FROM amounts;
CREATE MATERIALIZED TABLE least_value REFRESH_MODE = CONTINUOUS AS SELECT min(exact) FROM amounts;
UPDATE amounts SET exact = 1.00, rough = 0, span = '24 hours';
SELECT verify();
UPDATE amounts SET rough = '-0';
SELECT verify();
INSERT INTO amounts VALUES (2, 1.000, 0, '1 day');
CALL distbucket.catch_up('by_value');
CALL distbucket.catch_up('once');
SELECT count, (SELECT count(*) FROM once) FROM by_value;
DELETE FROM amounts WHERE id = 1;
SELECT verify();
TABLE by_value;
DROP TABLE amounts CASCADE;

-- Types with no equality, and values too wide for a page or an index.
CREATE TABLE documents (k int, body json, markup xml, place point, wide text);
CREATE FUNCTION noise(seed int) RETURNS text RETURN (SELECT string_agg(md5((seed * i)::text), '') FROM generate_series(1, 500) i);
INSERT INTO documents SELECT i % 2, '{"a":  1}', '<a/>', '(1,2)', noise(i % 2) FROM generate_series(1, 4) i;
CREATE MATERIALIZED TABLE kept REFRESH_MODE = CONTINUOUS AS TABLE documents;
CREATE MATERIALIZED TABLE gathered REFRESH_MODE = CONTINUOUS
    AS SELECT k, json_agg(body ORDER BY body::text), xmlagg(markup ORDER BY markup::text), point(count(*), k) FROM documents GROUP BY k;
CREATE MATERIALIZED TABLE matched REFRESH_MODE = CONTINUOUS
    AS SELECT a.body, b.markup, b.place FROM documents a LEFT JOIN documents b ON a.k = b.k + 1;
CREATE MATERIALIZED TABLE by_wide REFRESH_MODE = CONTINUOUS AS SELECT wide, count(*), max(k) FROM documents GROUP BY wide;
DELETE FROM documents WHERE ctid = '(0,1)';
UPDATE documents SET body = '{"a": 1}', markup = '<b/>', place = '(2,1)' WHERE k = 0;
SELECT verify();
UPDATE documents SET wide = noise(7) WHERE k = 1;
DELETE FROM documents WHERE k = 0;
VACUUM documents;
SELECT verify();
DROP TABLE documents CASCADE;

-- Settings of the caller's do not reach the rows.
CREATE TABLE kinds AS SELECT * FROM (VALUES (1, 'int'), (2, 'text')) v (k, type);
CREATE MATERIALIZED TABLE quoted REFRESH_MODE = CONTINUOUS AS SELECT format('%I', type) FROM kinds;
INSERT INTO kinds VALUES (3, 'plain');
SET quote_all_identifiers = on;
CALL distbucket.catch_up('quoted');
RESET quote_all_identifiers;
SELECT verify();
DROP TABLE kinds CASCADE;

-- The time zone is that of the table's creation, whoever writes or refreshes.
CREATE TABLE events (at timestamptz);
SET TimeZone = 'Asia/Tokyo';
CREATE MATERIALIZED TABLE daily REFRESH_MODE = CONTINUOUS
    AS SELECT date_trunc('day', at) AS day, to_char(at, 'YYYY-MM-DD') AS label, count(*) FROM events GROUP BY 1, 2;
SET TimeZone = 'America/Lima';
INSERT INTO events VALUES ('2030-01-01 14:00+00'), ('2030-01-01 16:00+00'), ('2030-01-02 06:00+00');
CALL distbucket.catch_up('daily');
SELECT label, count FROM daily ORDER BY day;
SET TimeZone = 'Asia/Tokyo';
SELECT verify();
