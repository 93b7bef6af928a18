-- Small cases of the faults that the randomized test has found, and their near relations.
\i test/lib/verify.sql
CREATE TABLE t (id int, a int, b int, s text);
INSERT INTO t SELECT i, i % 3, i * 7 % 11, 'x' || i % 4 FROM generate_series(1, 10) i;
CREATE FUNCTION append(text, int) RETURNS text IMMUTABLE RETURN $1 || $2 || ' ';
CREATE AGGREGATE in_turn(int) (SFUNC = append, STYPE = text, INITCOND = '');

-- An aggregate over a correlated subquery that is sorted by columns it does not return.
CREATE MATERIALIZED TABLE hidden_sort_keys REFRESH_MODE = CONTINUOUS AS
    SELECT id, (SELECT array_agg(s) FROM (SELECT s FROM t i WHERE i.a = o.a ORDER BY b, id) sorted) FROM t o;
CREATE MATERIALIZED TABLE hidden_distinct_keys REFRESH_MODE = CONTINUOUS AS
    SELECT id, (SELECT in_turn(b) FROM (SELECT DISTINCT ON (s) b FROM (SELECT * FROM t i WHERE i.a = o.a) near ORDER BY s, id) firsts) FROM t o;

-- Windows with different partitions, also when one is not used.
CREATE VIEW windows AS
    SELECT id, sum(b) OVER (PARTITION BY a), rank() OVER (PARTITION BY s ORDER BY b), max(b) OVER (PARTITION BY a ORDER BY id) FROM t;
CREATE MATERIALIZED TABLE all_windows REFRESH_MODE = CONTINUOUS AS TABLE windows;
CREATE MATERIALIZED TABLE middle_window REFRESH_MODE = CONTINUOUS AS SELECT id, rank FROM windows;
CREATE MATERIALIZED TABLE outer_windows REFRESH_MODE = CONTINUOUS AS SELECT id, sum, max FROM windows;

-- Whatever takes its order from a sorted subquery or CTE, directly or through a plain SELECT.
CREATE VIEW sorted AS SELECT id, a, s FROM t ORDER BY b DESC, id;
CREATE VIEW passed_on AS SELECT id + 1 AS id, a, s FROM sorted WHERE id <> 5;
CREATE MATERIALIZED TABLE aggregated REFRESH_MODE = CONTINUOUS AS SELECT in_turn(id), array_agg(s) FROM sorted;
CREATE MATERIALIZED TABLE aggregated_later REFRESH_MODE = CONTINUOUS AS SELECT in_turn(id), array_agg(s) FROM passed_on;
CREATE MATERIALIZED TABLE aggregated_cte REFRESH_MODE = CONTINUOUS AS
    WITH c AS MATERIALIZED (SELECT id FROM t ORDER BY b, id) SELECT in_turn(id) FROM c;
CREATE MATERIALIZED TABLE limited REFRESH_MODE = CONTINUOUS AS SELECT id FROM sorted LIMIT 3;
CREATE MATERIALIZED TABLE limited_later REFRESH_MODE = CONTINUOUS AS SELECT id FROM passed_on LIMIT 3;
CREATE MATERIALIZED TABLE arrayed REFRESH_MODE = CONTINUOUS AS SELECT ARRAY(SELECT id FROM sorted);
CREATE MATERIALIZED TABLE arrayed_later REFRESH_MODE = CONTINUOUS AS SELECT ARRAY(SELECT id FROM passed_on);
CREATE MATERIALIZED TABLE firsts REFRESH_MODE = CONTINUOUS AS
    SELECT DISTINCT ON (a) a, id FROM (SELECT a, id FROM t ORDER BY a, b DESC, id) s;
CREATE MATERIALIZED TABLE firsts_later REFRESH_MODE = CONTINUOUS AS
    SELECT DISTINCT ON (a) a, id FROM (SELECT a, id + 1 AS id FROM (SELECT a, id FROM t ORDER BY a, b DESC, id) s) p;
CREATE MATERIALIZED TABLE rounded REFRESH_MODE = CONTINUOUS AS
    SELECT sum(x) FROM (SELECT (ARRAY[1e16, 1, -1e16]::float8[])[id % 3 + 1] AS x FROM t ORDER BY 1) s;
CREATE MATERIALIZED TABLE unnested REFRESH_MODE = CONTINUOUS AS
    SELECT array_agg(u) FROM (SELECT unnest(ARRAY[a, b]) AS u FROM t ORDER BY id DESC, 1) s;

INSERT INTO t VALUES (11, 0, 20, 'y'), (12, NULL, NULL, NULL), (13, 1, 0, 'x1');
SELECT verify();
UPDATE t SET b = 15 - b WHERE id % 2 = 0;
SELECT verify();
DELETE FROM t WHERE id IN (2, 11, 12);
SELECT verify();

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

-- PostgreSQL 15.20 gives no sum here, as it keeps the groups that it found for another outer row.
CREATE TABLE ranked AS SELECT * FROM (VALUES (1, NULL::int), (2, NULL), (3, 2)) _ (id, wanted);
CREATE MATERIALIZED TABLE by_rank REFRESH_MODE = CONTINUOUS AS
    SELECT wanted, (SELECT sum(id) FROM (SELECT DISTINCT rank() OVER (PARTITION BY wanted ORDER BY id), id FROM ranked) r
                    WHERE rank = o.wanted)
    FROM ranked o;
SELECT * FROM by_rank WHERE wanted IS NOT NULL;
