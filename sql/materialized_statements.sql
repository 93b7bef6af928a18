-- Every statement on a materialized table, and what each refuses.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE TABLE orders (id int, uid int, ds text, amount numeric);
INSERT INTO orders SELECT i, i % 5, 'd' || i % 2, i FROM generate_series(1, 20) i;

CREATE MATERIALIZED TABLE totals (CONSTRAINT totals_key PRIMARY KEY (ds, uid) NOT ENFORCED)
    COMMENT 'it''s; text' PARTITIONED BY (ds) DISTRIBUTED BY HASH (uid) INTO 2 BUCKETS
    WITH ('format' = 'json') FRESHNESS = INTERVAL '1' HOUR REFRESH_MODE = FULL
    AS SELECT ds, uid, sum(amount) AS total FROM orders GROUP BY ds, uid;
DESCRIBE MATERIALIZED TABLE totals;
CREATE VIEW summary AS
SELECT scheme, keys, buckets, (SELECT count(*) || ' rows, ' || sum(total) FROM totals) AS contents
FROM (SELECT) one LEFT JOIN distbucket.tables ON table_name = 'totals'::regclass;
TABLE summary;

-- The distribution of a filled table changes, and refresh goes on.
ALTER MATERIALIZED TABLE totals MODIFY DISTRIBUTION INTO 3 BUCKETS;
TABLE summary;
ALTER MATERIALIZED TABLE totals MODIFY DISTRIBUTION BY RANGE (total) INTO 4 BUCKETS;
TABLE summary;
ALTER MATERIALIZED TABLE totals DROP DISTRIBUTION;
TABLE summary;
ALTER MATERIALIZED TABLE totals ADD DISTRIBUTION INTO 3 BUCKETS;
INSERT INTO orders VALUES (21, 1, 'd2', 1000);
ALTER MATERIALIZED TABLE totals REFRESH;
TABLE summary;

-- Modes and freshness.
CREATE MATERIALIZED TABLE by_default AS SELECT 1 AS one;
CREATE MATERIALIZED TABLE full_default REFRESH_MODE = FULL AS SELECT 1 AS one;
CREATE MATERIALIZED TABLE slow FRESHNESS = INTERVAL '2' DAYS AS SELECT random() AS one;
CREATE MATERIALIZED TABLE slowest FRESHNESS = INTERVAL '2000000000 days' AS SELECT 1 AS one;
CREATE MATERIALIZED TABLE IF NOT EXISTS slow AS SELECT 2 AS two;
CREATE MATERIALIZED TABLE slow AS SELECT 2 AS two;
CREATE MATERIALIZED TABLE bad REFRESH_MODE = CONTINUOUS AS SELECT now();
CREATE MATERIALIZED TABLE bad FRESHNESS = INTERVAL '0' SECOND AS SELECT 1 AS one;
CREATE MATERIALIZED TABLE bad FRESHNESS = INTERVAL '1 month' AS SELECT 1 AS one;
ALTER MATERIALIZED TABLE slow SET FRESHNESS = INTERVAL '90 minutes';
ALTER MATERIALIZED TABLE slow SET REFRESH_MODE = CONTINUOUS;
ALTER MATERIALIZED TABLE totals SUSPEND;
ALTER MATERIALIZED TABLE totals SUSPEND;
SELECT table_name, refresh_mode, freshness, status, fresh, next_refresh > now(), reason, mode_reason
FROM distbucket.materialized_tables ORDER BY table_name::text;
ALTER MATERIALIZED TABLE totals RESUME WITH ('a' = 'b');
ALTER MATERIALIZED TABLE totals RESUME;
ALTER MATERIALIZED TABLE totals SET ('c' = 'd');
ALTER MATERIALIZED TABLE totals RESET ('format');

-- SHOW CREATE gives a statement that makes the same table.
ALTER MATERIALIZED TABLE totals RENAME TO "To'tals";
DROP VIEW summary;
SELECT show AS before FROM distbucket.show('SHOW CREATE MATERIALIZED TABLE "To''tals"') \gset
SELECT :'before' ~ '''a'' = ''b''', :'before' ~ '''c'' = ''d''', :'before' !~ 'format';
DROP MATERIALIZED TABLE "To'tals";
:before;
SELECT show = :'before' FROM distbucket.show('SHOW CREATE MATERIALIZED TABLE "To''tals"');
SELECT count(*), sum(total), obj_description('"To''tals"'::regclass) FROM "To'tals";

SHOW MATERIALIZED TABLES;
SHOW MATERIALIZED TABLES IN public NOT LIKE '%l%t%';
DROP MATERIALIZED TABLE IF EXISTS by_default, missing, full_default, slow, slowest, "To'tals";
ALTER MATERIALIZED TABLE IF EXISTS missing REFRESH;
ALTER MATERIALIZED TABLE orders REFRESH;
DROP MATERIALIZED TABLE orders;

-- Column lists reorder or cast.
CREATE MATERIALIZED TABLE reordered (uid, id) REFRESH_MODE = FULL
    AS SELECT id, uid FROM orders WHERE id = 7;
CREATE MATERIALIZED TABLE typed (id text, amount numeric(6, 2) NOT NULL) REFRESH_MODE = FULL
    AS SELECT id, amount FROM orders WHERE id = 7;
CREATE MATERIALIZED TABLE bad (ds varchar(1)) REFRESH_MODE = FULL AS SELECT ds FROM orders;
SELECT * FROM reordered, typed;

-- A new query may only append columns.
ALTER MATERIALIZED TABLE reordered AS SELECT id, uid, ds FROM orders WHERE id = 8;
ALTER MATERIALIZED TABLE typed AS SELECT id, amount / 3 AS amount, ds FROM orders WHERE id = 8;
SELECT * FROM reordered, typed;
BEGIN;
ALTER MATERIALIZED TABLE reordered AS SELECT id, uid, ds, 1 AS one FROM orders;
DROP MATERIALIZED TABLE typed;
ROLLBACK;
SELECT * FROM reordered, typed;
DROP TABLE reordered, typed;

-- Queries that cannot be stored.
SET client_min_messages = warning;
CREATE TEMP TABLE scratch (a int);
CREATE MATERIALIZED TABLE bad AS SELECT a FROM scratch;
CREATE MATERIALIZED TABLE pg_temp.bad AS SELECT 1 AS one;
CREATE MATERIALIZED TABLE bad AS WITH d AS (DELETE FROM orders RETURNING id) SELECT id FROM d;
CREATE MATERIALIZED TABLE bad AS SELECT id FROM orders WHERE id = $1;
CREATE MATERIALIZED TABLE bad AS SELECT id, id FROM orders;
CREATE MATERIALIZED TABLE bad AS SELECT * FROM (SELECT id FROM orders FOR UPDATE) o;
CREATE MATERIALIZED TABLE bad AS SELECT ROW(1, 2) AS r;
CREATE MATERIALIZED TABLE bad AS SELECT 1 / (id - 7) AS x FROM orders;
CREATE MATERIALIZED TABLE bad (nope) AS SELECT id FROM orders;
CREATE MATERIALIZED TABLE bad (id int DEFAULT 1) AS SELECT id FROM orders;
CREATE MATERIALIZED TABLE bad PARTITIONED BY (nope) AS SELECT id FROM orders;

-- Nothing is left behind.
SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace;
SELECT count(*) FROM distbucket.refresh_state;
