-- Losing a min, a max or one of a group's first rows costs a lookup, given an index.
\i test/lib/verify.sql
\i test/lib/work.sql

-- Nine devices and a null one, with 500 readings each. Values rise with the id.
CREATE TABLE readings (id int PRIMARY KEY, device int, v int, label text, filler char(100) DEFAULT '') WITH (autovacuum_enabled = off);
INSERT INTO readings SELECT i, nullif(i % 10, 0), i, 'l' || i FROM generate_series(1, 5000) i;
ANALYZE readings;

-- Without the index, the group is read. One that only begins with the key, or sorts otherwise, does not do.
BEGIN;
CREATE INDEX ON readings (device);
CREATE INDEX ON readings (v, device);
CREATE INDEX ON readings (device, v NULLS FIRST);
CREATE INDEX ON readings (device, v) WHERE id > 0;
CALL keep('SELECT device, min(v), max(v) FROM readings GROUP BY device');
SELECT distbucket.explain_refresh('kept');
SELECT reads('DELETE FROM readings WHERE id = 1', 500, 1, 3);
ROLLBACK;
BEGIN;
CALL keep('SELECT DISTINCT ON (device) device, id FROM readings ORDER BY device, label COLLATE "C" DESC NULLS LAST');
SELECT distbucket.explain_refresh('kept');
CREATE INDEX ON readings (device, label COLLATE "C" NULLS FIRST);
SELECT distbucket.explain_refresh('kept');
SELECT reads('DELETE FROM readings WHERE id = 999', 2, 1, 3);
ROLLBACK;

CREATE INDEX ON readings (device, v);
BEGIN;
CALL keep('SELECT device, count(*), avg(v), min(v), max(v) FROM readings GROUP BY device');
SELECT distbucket.explain_refresh('kept');
SELECT reads('DELETE FROM readings WHERE id = 2001', 0, 0, 2);
SELECT reads('DELETE FROM readings WHERE id = 2', 3, 2, 2);
SELECT reads('UPDATE readings SET v = NULL WHERE id = 4993', 3, 2, 2);
SELECT reads('DELETE FROM readings WHERE id = 5000', 3, 2, 2);
SELECT reads('UPDATE readings SET v = NULL WHERE device = 4', 1000, 2, 2);
ROLLBACK;
VACUUM readings;
BEGIN;
CALL keep('SELECT DISTINCT ON (device) device, id FROM readings WHERE id % 7 <> 0 ORDER BY device, v DESC');
SELECT reads('DELETE FROM readings WHERE id = 4995', 3, 1, 2);
SELECT reads('DELETE FROM readings WHERE id = 5000', 3, 1, 2);
SELECT reads('INSERT INTO readings VALUES (5001, 6, 0)', 1, 1, 1, writes => false);
ROLLBACK;
BEGIN;
CALL keep('SELECT * FROM (SELECT device, id, row_number() OVER (PARTITION BY device ORDER BY v DESC) FROM readings) r WHERE row_number <= 3');
SELECT distbucket.explain_refresh('kept');
SELECT reads('DELETE FROM readings WHERE id = 4997', 4, 1, 6);
ROLLBACK;
BEGIN;
CALL keep('SELECT * FROM (SELECT device, id, rank() OVER (PARTITION BY device ORDER BY v) FROM readings) r WHERE 3 > rank');
SELECT reads('INSERT INTO readings VALUES (5001, 8, 18), (5002, 8, 18)', 5, 1, 2);
SELECT reads('DELETE FROM readings WHERE id = 8', 5, 1, 8);
ROLLBACK;

-- Beside an aggregate with DISTINCT, and for each grouping set.
BEGIN;
CALL keep('SELECT device, count(DISTINCT label), max(v) FROM readings WHERE id % 7 <> 0 GROUP BY device');
SELECT reads('DELETE FROM readings WHERE id = 4999', 2, 1, 3);
ROLLBACK;
BEGIN;
CREATE INDEX ON readings (v);
CALL keep('SELECT device, max(v) FROM readings GROUP BY ROLLUP (device)');
SELECT reads('DELETE FROM readings WHERE id = 5000', 4, 2, 4);
ROLLBACK;

-- A function that looks at later rows needs the whole partition.
BEGIN;
CALL keep('SELECT * FROM (SELECT device, rank() OVER w, lead(id) OVER w FROM readings WINDOW w AS (PARTITION BY device ORDER BY v)) r WHERE rank = 1');
SELECT distbucket.explain_refresh('kept');
SELECT reads('DELETE FROM readings WHERE id = 19', 500, 1, 2);
ROLLBACK;

-- A parent's index does not cover its children, which would be scanned once for each group.
BEGIN;
CREATE TABLE older () INHERITS (readings);
INSERT INTO older SELECT i, i % 10, i FROM generate_series(5001, 6000) i;
CALL keep('SELECT device, max(v) FROM readings GROUP BY device');
SELECT line FROM distbucket.explain_refresh('kept') line WHERE line ~ 'aggregate';
ROLLBACK;

-- Without GROUP BY.
BEGIN;
CREATE INDEX ON readings (v);
CALL keep('SELECT count(*), max(v) FROM readings');
SELECT reads('DELETE FROM readings WHERE id = 5000', 2, 1, 2);
ROLLBACK;

-- A store gets its index by itself.
BEGIN;
CALL keep('SELECT device, max(total) FROM (SELECT device, id, sum(v) AS total FROM readings GROUP BY 1, 2) s GROUP BY device');
SELECT distbucket.explain_refresh('kept');
SELECT reads('DELETE FROM readings WHERE id = 4991', 0, 0, 5);
ROLLBACK;

-- Where no index of a source could serve, each group's values are stored, and an index of those does.
CREATE TABLE devices AS SELECT i AS id, i % 2 AS site FROM generate_series(1, 9) i;
BEGIN;
CALL keep('SELECT site, count(*), min(v), max(v) FROM readings JOIN devices ON devices.id = device GROUP BY site');
SELECT distbucket.explain_refresh('kept');
SELECT reads('DELETE FROM readings WHERE id = 4999', 9, 1, 8);
ROLLBACK;
BEGIN;
CALL keep('SELECT device % 2, avg(v::float8), max(v * 2) FROM readings GROUP BY 1');
SELECT reads('DELETE FROM readings WHERE id = 4999', 0, 0, 8);
ROLLBACK;
BEGIN;
CALL keep('SELECT device, min(v), max(v) FILTER (WHERE id < 100) FROM readings GROUP BY device');
SELECT reads('DELETE FROM readings WHERE id = 99', 2, 1, 8);
ROLLBACK;
BEGIN;
CALL keep('SELECT device, max(v) FROM (SELECT device, v FROM readings UNION ALL SELECT id, site FROM devices) s GROUP BY device');
SELECT reads('DELETE FROM readings WHERE id = 5000', 0, 0, 8);
ROLLBACK;

-- The largest sums are found in an index of the stored groups.
BEGIN;
CALL keep('SELECT id, sum(v::numeric(12, 2)) FROM readings GROUP BY id ORDER BY 2 DESC LIMIT 3');
SELECT reads('DELETE FROM readings WHERE id = 5000', 0, 0, 20);
ROLLBACK;
