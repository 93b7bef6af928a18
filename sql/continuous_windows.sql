-- Window functions, which are recomputed by partition.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- Windows with different partitions, also when one is not used.
CREATE TABLE t (id int, a int, b int, s text);
INSERT INTO t SELECT i, i % 3, i * 7 % 11, 'x' || i % 4 FROM generate_series(1, 10) i;
CREATE VIEW windows AS
    SELECT id, sum(b) OVER (PARTITION BY a), rank() OVER (PARTITION BY s ORDER BY b), max(b) OVER (PARTITION BY a ORDER BY id) FROM t;
CREATE MATERIALIZED TABLE all_windows REFRESH_MODE = CONTINUOUS AS TABLE windows;
CREATE MATERIALIZED TABLE middle_window REFRESH_MODE = CONTINUOUS AS SELECT id, rank FROM windows;
CREATE MATERIALIZED TABLE outer_windows REFRESH_MODE = CONTINUOUS AS SELECT id, sum, max FROM windows;
INSERT INTO t VALUES (11, 0, 20, 'y'), (12, NULL, NULL, NULL), (13, 1, 0, 'x1');
SELECT verify();
UPDATE t SET b = 15 - b WHERE id % 2 = 0;
SELECT verify();
DELETE FROM t WHERE id IN (2, 11, 12);
SELECT verify();
DROP TABLE t CASCADE;

-- Windows with the same PARTITION BY and ORDER BY break ties alike, whatever their frames.
CREATE TABLE tied AS SELECT id, id % 2 AS g, 0 AS x FROM generate_series(1, 12) id;
CREATE MATERIALIZED TABLE numbered REFRESH_MODE = CONTINUOUS AS
SELECT row_number() OVER (PARTITION BY g ORDER BY x) AS first, rank() OVER (PARTITION BY x ORDER BY id DESC),
       count(*) OVER (PARTITION BY g ORDER BY x ROWS UNBOUNDED PRECEDING) AS second
FROM tied;
SELECT count(*), bool_and(first = second) FROM numbered;
INSERT INTO tied VALUES (13, 1, 0), (0, 0, 0);
CALL distbucket.catch_up('numbered');
SELECT count(*), bool_and(first = second) FROM numbered;
DROP TABLE tied CASCADE;

-- A window in a correlated subquery.
-- PostgreSQL 15.20 gives no sum here, as it keeps the groups that it found for another outer row.
CREATE TABLE ranked AS SELECT * FROM (VALUES (1, NULL::int), (2, NULL), (3, 2)) _ (id, wanted);
CREATE MATERIALIZED TABLE by_rank REFRESH_MODE = CONTINUOUS AS
    SELECT wanted, (SELECT sum(id) FROM (SELECT DISTINCT rank() OVER (PARTITION BY wanted ORDER BY id), id FROM ranked) r
                    WHERE rank = o.wanted)
    FROM ranked o;
SELECT * FROM by_rank WHERE wanted IS NOT NULL;
DROP TABLE ranked CASCADE;
