-- Joins in which many inputs change at once, and the indexes and statistics of stores.
\i test/lib/verify.sql

CREATE PROCEDURE on_each(tables int, statement text) LANGUAGE plpgsql AS $$
BEGIN
    FOR i IN 1 .. tables LOOP
        EXECUTE replace(statement, '#', i::text);
    END LOOP;
END $$;
CALL on_each(20, $$CREATE TABLE t# (id int, v int, filler char(200) DEFAULT '') WITH (autovacuum_enabled = off);
                   INSERT INTO t# SELECT g, 0 FROM generate_series(1, 500) g;
                   CREATE INDEX ON t# (id);
                   ANALYZE t# (id)$$);

-- Twenty updates meet in one row. Each term starts from its delta, so no table is read whole,
-- and no row is multiplied: the old and the new row of table n each look up n rows or so.
DO $$ BEGIN
    EXECUTE (SELECT format('CREATE MATERIALIZED TABLE wide REFRESH_MODE = CONTINUOUS AS SELECT id, t1.v, %s FROM t1 %s',
                           string_agg(format('t%s.v AS v%1$s', i), ', '), string_agg(format('JOIN t%s USING (id)', i), ' '))
             FROM generate_series(2, 20) i);
END $$;
CALL on_each(20, 'UPDATE t# SET v = # WHERE id = 7');
SELECT verify();
SELECT rows_read BETWEEN 400 AND 600 FROM distbucket.refresh_history WHERE kind = 'incremental';
UPDATE t20 SET v = 1 WHERE id = 8;
SELECT verify();
SELECT rows_read BETWEEN 38 AND 45 FROM distbucket.refresh_history ORDER BY started_at DESC LIMIT 1;
DROP MATERIALIZED TABLE wide;

-- Such a join is worked out in steps, whatever else is in its FROM, and also to find affected keys.
CALL on_each(7, 'DELETE FROM t# WHERE id > 6');
CREATE MATERIALIZED TABLE mixed REFRESH_MODE = CONTINUOUS AS
SELECT t1.id, label, n, t3.v + t6.v AS total, side, t7.v
FROM (t1 JOIN t2 USING (id)) LEFT JOIN (VALUES (0, 'none'), (1, 'one')) labels (v, label) ON labels.v = t2.v
     CROSS JOIN LATERAL generate_series(0, t1.v % 2) n,
     (VALUES (1, 'odd')) sides (v, side) RIGHT JOIN (t3 JOIN t4 ON t3.id = t4.id) ON sides.v = t4.v % 2, t5, t6, t7
WHERE t3.id = t1.id + n AND t5.id = t4.id AND t6.id = t5.id AND t7.id = t2.id AND (label IS NULL OR t5.v <> t7.v + 1);
CREATE MATERIALIZED TABLE counted REFRESH_MODE = CONTINUOUS AS
SELECT count(*) FROM t1, t2, t3, t4, t5, t1 again WHERE t1.id = t2.id AND t3.id = t4.id AND t5.v < again.v;
CREATE MATERIALIZED TABLE probed REFRESH_MODE = CONTINUOUS AS
SELECT t1.id, t2.v, t7.v AS other
FROM t1 JOIN t2 USING (id) JOIN t3 USING (id) JOIN t4 USING (id) JOIN t5 USING (id) LEFT JOIN t7 ON t7.id = t3.v
WHERE EXISTS (SELECT FROM t6 WHERE t6.v = t4.v);
CREATE VIEW sizes AS SELECT (SELECT count(*) FROM mixed) AS mixed, (TABLE counted), (SELECT count(*) FROM probed) AS probed;
CALL on_each(7, 'UPDATE t# SET v = (id + #) % 3');
SELECT verify();
TABLE sizes;
CALL on_each(7, 'INSERT INTO t# SELECT * FROM t# WHERE id = 2; DELETE FROM t# WHERE id = 5');
SELECT verify();
TABLE sizes;
CALL on_each(7, 'UPDATE t# SET v = v + 1 WHERE ctid = (SELECT min(ctid) FROM t# WHERE id = 2); INSERT INTO t# VALUES (5, #)');
SELECT verify();
TABLE sizes;
CALL on_each(7, 'UPDATE t# SET id = 3 WHERE id = 4 + # % 2 * 2');
SELECT verify();
TABLE sizes;
DROP VIEW sizes;
DROP MATERIALIZED TABLE mixed, counted, probed;

-- A store has statistics from its first fill. Besides that on its keys' hash, it has one index for
-- a join on three columns, and one for each side of an OR.
CREATE TABLE sales (a int, b int, c int, d int, e int) WITH (autovacuum_enabled = off);
INSERT INTO sales SELECT g % 2, g % 5, g, g, g FROM generate_series(1, 100) g;
BEGIN;
CREATE MATERIALIZED TABLE compared REFRESH_MODE = CONTINUOUS AS
WITH s AS (SELECT a, b, c, sum(d) AS d, sum(e) AS e FROM sales GROUP BY a, b, c)
SELECT x.d, x.e, y.c, z.a, z.b, z.c AS other FROM s x JOIN s y USING (a, b, c) JOIN s z ON z.d = y.d OR z.e = y.e;
CREATE VIEW stores AS SELECT oid FROM pg_class WHERE relname ~ ('^distbucket_' || 'compared'::regclass::oid || '_') AND relkind = 'm';
SELECT staattnum, stadistinct FROM pg_statistic JOIN stores ON oid = starelid WHERE staattnum <= 3 ORDER BY 1;
SELECT substring(pg_get_indexdef(indexrelid) FROM 'USING.*') FROM pg_index JOIN stores ON oid = indrelid ORDER BY 1;
COMMIT;
UPDATE sales SET d = 0 WHERE c = 3;
SELECT verify();
DROP VIEW stores;
DROP MATERIALIZED TABLE compared;

-- A delta is filtered before its join is planned. Taken for one row, these 200 would each be looked up
-- in every table. Yet few of them get past the depots.
CREATE TABLE depots AS SELECT g AS id, g % 10 AS zone FROM generate_series(1, 20) g;
CREATE TABLE zones AS SELECT g AS id, 'zone ' || g AS name FROM generate_series(0, 9) g;
CREATE TABLE buyers AS SELECT g AS id, g % 3 AS kind FROM generate_series(1, 2000) g;
CREATE TABLE parcels (buyer int, depot int, weight int);
INSERT INTO parcels SELECT g, g % 20, 0 FROM generate_series(1, 2000) g;
ALTER TABLE depots ADD PRIMARY KEY (id);
ALTER TABLE zones ADD PRIMARY KEY (id);
ALTER TABLE buyers ADD PRIMARY KEY (id);
ANALYZE depots, zones, buyers, parcels;
CREATE MATERIALIZED TABLE shipped REFRESH_MODE = CONTINUOUS AS
SELECT kind, count(*) FROM parcels JOIN buyers b ON b.id = buyer JOIN depots d ON d.id = depot JOIN zones z ON z.id = zone
WHERE weight BETWEEN 1 AND 200 AND name = 'zone 1' GROUP BY kind;
CREATE MATERIALIZED TABLE served REFRESH_MODE = CONTINUOUS AS
SELECT * FROM buyers b WHERE EXISTS (SELECT FROM parcels JOIN depots d ON d.id = depot WHERE buyer = b.id AND weight > 100 AND zone = 1);
INSERT INTO parcels SELECT g, g % 20, g FROM generate_series(1, 240) g;
SELECT verify();
SELECT rows_read < 2 * 240 FROM distbucket.refresh_history WHERE table_name = 'shipped'::regclass AND kind = 'incremental';
-- No changed parcel meets the conditions; then some do, while their buyers change.
DELETE FROM parcels WHERE weight = 0 AND buyer < 100;
SELECT verify();
UPDATE parcels SET weight = weight + 50 WHERE buyer < 150;
UPDATE buyers SET kind = kind + 1 WHERE id < 150;
SELECT verify();
