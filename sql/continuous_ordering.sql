-- What depends on the order of rows gets the order that the query gives it.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- An aggregate that shows the order of its input.
CREATE FUNCTION append(text, int) RETURNS text IMMUTABLE RETURN $1 || $2 || ' ';
CREATE AGGREGATE in_turn(int) (SFUNC = append, STYPE = text, INITCOND = '');

-- Whatever takes its order from a sorted subquery or CTE, directly or through a plain SELECT.
CREATE TABLE t (id int, a int, b int, s text);
INSERT INTO t SELECT i, i % 3, i * 7 % 11, 'x' || i % 4 FROM generate_series(1, 10) i;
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
DROP TABLE t CASCADE;

-- An aggregate over a correlated subquery that is sorted by columns it does not return.
CREATE TABLE t (id int, a int, b int, s text);
INSERT INTO t SELECT i, i % 3, i * 7 % 11, 'x' || i % 4 FROM generate_series(1, 10) i;
CREATE MATERIALIZED TABLE hidden_sort_keys REFRESH_MODE = CONTINUOUS AS
    SELECT id, (SELECT array_agg(s) FROM (SELECT s FROM t i WHERE i.a = o.a ORDER BY b, id) sorted) FROM t o;
CREATE MATERIALIZED TABLE hidden_distinct_keys REFRESH_MODE = CONTINUOUS AS
    SELECT id, (SELECT in_turn(b) FROM (SELECT DISTINCT ON (s) b FROM (SELECT * FROM t i WHERE i.a = o.a) near ORDER BY s, id) firsts) FROM t o;
INSERT INTO t VALUES (11, 0, 20, 'y'), (12, NULL, NULL, NULL), (13, 1, 0, 'x1');
SELECT verify();
UPDATE t SET b = 15 - b WHERE id % 2 = 0;
SELECT verify();
DELETE FROM t WHERE id IN (2, 11, 12);
SELECT verify();
DROP TABLE t CASCADE;

-- DISTINCT ON comes before a set-returning function that it does not sort by.
CREATE TABLE lists (a int, at int, items int[]);
INSERT INTO lists VALUES (1, 1, '{1,2}'), (1, 2, '{3,4}'), (2, 1, '{5}'), (2, 2, '{}');
CREATE MATERIALIZED TABLE late REFRESH_MODE = CONTINUOUS AS
    SELECT DISTINCT ON (a) a, unnest(items) FROM lists ORDER BY a, at DESC;
CREATE MATERIALIZED TABLE early REFRESH_MODE = CONTINUOUS AS
    SELECT DISTINCT ON (a) a, unnest(items) FROM lists ORDER BY a, 2;
CREATE MATERIALIZED TABLE late_window REFRESH_MODE = CONTINUOUS AS
    SELECT DISTINCT ON (a) a, unnest(items), count(*) OVER (PARTITION BY a)
    FROM lists ORDER BY a, at DESC;
INSERT INTO lists VALUES (2, 3, '{6,7}'), (3, 1, '{8,9}');
SELECT verify();
DROP TABLE lists CASCADE;
