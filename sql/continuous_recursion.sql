-- WITH RECURSIVE in CONTINUOUS tables.
\i test/lib/verify.sql
-- A recursion that does not end must fail the test, and not fill the disk.
SET temp_file_limit = '50MB';
SET statement_timeout = '60s';

CREATE TABLE roots (id int);
CREATE TABLE edges (src int, dst int, cost numeric DEFAULT 1.0);
CREATE PROCEDURE start_over(VARIADIC queries text[]) LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO roots VALUES (1);
    INSERT INTO edges VALUES (1, 2), (2, 3), (3, 4), (1, 5);
    FOR i IN 1 .. cardinality(queries) LOOP
        EXECUTE format('CREATE MATERIALIZED TABLE t%s REFRESH_MODE = CONTINUOUS AS %s', i, queries[i]);
    END LOOP;
END $$;
CREATE FUNCTION after(change text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE change;
    RETURN verify();
END $$;

-- UNION ALL with nothing to stop it but the shape of the graph.
BEGIN;
CALL start_over(
    'WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT dst FROM r JOIN edges ON src = id) TABLE r',
    'WITH RECURSIVE r (id, path, doc) AS (SELECT id::bigint, ARRAY[id], to_json(id) FROM roots UNION ALL
         SELECT dst, path || dst, to_json(cost) FROM edges JOIN r ON src = id) TABLE r');
SELECT distbucket.explain_refresh('t1');
-- Each path counts, also over identical edges.
SELECT after('INSERT INTO edges VALUES (5, 3), (5, 3), (1, 3)');
SELECT after('DELETE FROM edges WHERE ctid = (SELECT min(ctid) FROM edges WHERE src = 5)');
SELECT after('DELETE FROM edges WHERE dst = 3 AND src <> 2');
-- The old and the new edges together have a cycle.
SELECT after('DELETE FROM edges WHERE dst IN (2, 3); INSERT INTO edges VALUES (1, 3), (3, 2)');
-- The new edges have one, which only old rows reach.
SELECT after('DELETE FROM edges WHERE dst = 3; INSERT INTO edges VALUES (2, 3)');
TABLE t1 ORDER BY 1;
SELECT after('INSERT INTO roots VALUES (3); DELETE FROM edges WHERE dst = 3');
SELECT after('DELETE FROM roots');
ROLLBACK;

-- UNION over cycles.
BEGIN;
CALL start_over(
    'WITH RECURSIVE r AS (TABLE roots UNION SELECT dst FROM r JOIN edges ON src = id) TABLE r',
    'WITH RECURSIVE r AS (SELECT src, dst FROM edges UNION SELECT r.src, e.dst FROM r JOIN edges e ON e.src = r.dst)
     SELECT src, count(*), max(dst) FROM r GROUP BY src');
SELECT distbucket.explain_refresh('t1');
SELECT after('INSERT INTO edges VALUES (4, 2), (3, 3), (4, NULL), (5, NULL)');
-- The cycle gets another entrance, loses the first, and then that too.
SELECT after('INSERT INTO edges VALUES (5, 4)');
SELECT after('DELETE FROM edges WHERE (src, dst) = (1, 2)');
TABLE t1 ORDER BY 1;
SELECT after('DELETE FROM edges WHERE (src, dst) = (5, 4)');
TABLE t1 ORDER BY 1;
SELECT after('UPDATE roots SET id = 3');
-- A full refresh leaves counts to build on.
ALTER MATERIALIZED TABLE t1 REFRESH;
SELECT after('DELETE FROM roots');
ROLLBACK;

-- UNION does not end on a cycle either if it counts the steps.
BEGIN;
CALL start_over('WITH RECURSIVE r (id, depth) AS (SELECT id, 0 FROM roots UNION SELECT dst, depth + 1 FROM r JOIN edges ON src = id) TABLE r');
SELECT after('DELETE FROM edges WHERE dst = 2; INSERT INTO edges VALUES (4, 2)');
SELECT after('DELETE FROM edges WHERE dst = 3; INSERT INTO edges VALUES (5, 3)');
ROLLBACK;

-- These are recomputed: they depend on the whole working table, or on what UNION finds first.
BEGIN;
CALL start_over(
    'WITH RECURSIVE r (id, n) AS (SELECT id, 1.0 FROM roots UNION SELECT dst, cost FROM r JOIN edges ON src = id) TABLE r',
    'WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT DISTINCT dst FROM r JOIN edges ON src = id) TABLE r',
    'WITH RECURSIVE r AS (TABLE roots UNION ALL (SELECT dst FROM r JOIN edges ON src = id ORDER BY 1 DESC LIMIT 1)) TABLE r',
    'WITH RECURSIVE r (id, n) AS (SELECT id, 0::bigint FROM roots UNION ALL
         SELECT dst, rank() OVER (ORDER BY dst) FROM r JOIN edges ON src = id) TABLE r',
    'WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT dst FROM (SELECT DISTINCT id FROM r) w JOIN edges ON src = id) TABLE r',
    'WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT dst FROM r LEFT JOIN edges ON src = id WHERE id IS NOT NULL) TABLE r',
    'WITH RECURSIVE r AS (TABLE roots UNION ALL (SELECT dst FROM r JOIN edges ON src = id EXCEPT TABLE roots)) TABLE r');
SELECT distbucket.explain_refresh('t1');
SELECT after('INSERT INTO edges VALUES (1, 4, 1.00), (5, 3, 2)');
SELECT n FROM t1 WHERE id = 4;
SELECT after('DELETE FROM edges WHERE (src, dst) = (1, 4)');
SELECT n FROM t1 WHERE id = 4;
SELECT after('INSERT INTO roots VALUES (3)');
ROLLBACK;

-- Outer joins and subqueries that do not depend on the working table are maintained apart.
BEGIN;
CALL start_over(
    'WITH RECURSIVE r (id, next) AS (SELECT id, 0 FROM roots UNION ALL
         SELECT e.dst, f.dst FROM r JOIN edges e ON e.src = id LEFT JOIN edges f ON f.src = e.dst) TABLE r',
    'WITH RECURSIVE r AS (TABLE roots UNION SELECT dst FROM edges, r WHERE src = id AND -dst NOT IN (TABLE roots)) TABLE r',
    'WITH RECURSIVE r AS (TABLE roots UNION SELECT dst FROM edges, r WHERE src = id AND -id NOT IN (TABLE roots)) TABLE r');
SELECT t, line FROM unnest('{t1,t2,t3}'::regclass[]) t, distbucket.explain_refresh(t) line WHERE line ~ 'recursi';
SELECT after('INSERT INTO edges VALUES (5, 3), (4, 6)');
SELECT after('INSERT INTO roots VALUES (-3)');
SELECT after('DELETE FROM roots WHERE id = -3; DELETE FROM edges WHERE src = 4');
ROLLBACK;

-- SEARCH and CYCLE.
BEGIN;
CALL start_over(
    'WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT dst FROM r JOIN edges ON src = id)
     CYCLE id SET looped USING path SELECT id, looped FROM r',
    'WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT dst FROM r JOIN edges ON src = id)
     SEARCH DEPTH FIRST BY id SET place CYCLE id SET looped TO 1 DEFAULT 0 USING path SELECT id FROM r WHERE looped = 0 ORDER BY place',
    'WITH RECURSIVE r (a, b) AS (SELECT id, 0.0 FROM roots UNION ALL SELECT dst, cost FROM r JOIN edges ON src = a)
     SEARCH BREADTH FIRST BY a SET place CYCLE a, b SET looped USING path SELECT a, b, looped FROM r',
    'WITH RECURSIVE r AS (TABLE roots UNION SELECT dst FROM r JOIN edges ON src = id)
     CYCLE id SET looped USING path SELECT id, looped FROM r',
    $$WITH RECURSIVE r (id, name, third) AS (SELECT id, 'x'::varchar(3), 0 FROM roots UNION ALL
          SELECT dst, (dst % 2)::varchar(3), dst / 3 FROM r JOIN edges ON src = id)
      CYCLE third, name SET mark TO 7 DEFAULT 8 USING path SELECT id, name, mark FROM r$$);
SELECT distbucket.explain_refresh('t1');
SELECT after('INSERT INTO edges VALUES (4, 2, 1.00), (5, NULL, 1), (4, 1, NULL)');
SELECT after('UPDATE edges SET dst = 5 WHERE dst = 4');
ROLLBACK;

-- In and around other shapes.
BEGIN;
CREATE RECURSIVE VIEW reached (id) AS TABLE roots UNION SELECT dst FROM reached JOIN edges ON src = id;
CREATE FUNCTION under(root int) RETURNS TABLE (id int) STABLE BEGIN ATOMIC
    WITH RECURSIVE r (n) AS (SELECT root UNION ALL SELECT dst FROM r JOIN edges ON src = n) CYCLE n SET looped USING path SELECT n FROM r;
END;
CALL start_over(
    'SELECT src, dst FROM edges WHERE dst NOT IN (TABLE reached) OR EXISTS (SELECT FROM reached WHERE id = src + 1)',
    'SELECT a.id, b.id AS next FROM reached a FULL JOIN reached b ON b.id = a.id + 1',
    'TABLE reached ORDER BY id DESC LIMIT 2',
    'WITH RECURSIVE up AS (SELECT max(id) AS id FROM reached UNION SELECT src FROM up JOIN pairs ON dst = id),
                    pairs AS (SELECT DISTINCT src, dst FROM edges) SELECT to_json(up)::text FROM up',
    'WITH RECURSIVE r (n) AS (VALUES (1), (2) UNION ALL SELECT n + 2 FROM r WHERE n < 5)
     SELECT n, count(src) FROM r LEFT JOIN edges ON src = n GROUP BY n',
    'WITH RECURSIVE r AS (TABLE roots UNION SELECT dst FROM edges WHERE src = 5 UNION
         SELECT unnest(ARRAY[dst, -dst]) FROM r JOIN edges ON src = id) TABLE r',
    'SELECT id, (WITH RECURSIVE r (n) AS (SELECT id UNION SELECT dst FROM r JOIN edges ON src = n) SELECT sum(n) FROM r) FROM roots',
    'SELECT * FROM under(2)',
    'SELECT u.id, count(*) FROM roots, under(roots.id) u GROUP BY ROLLUP (u.id)');
SELECT after('INSERT INTO edges VALUES (4, 2), (5, 6), (7, 8)');
SELECT after('DELETE FROM edges WHERE src = 1 AND dst = 2; INSERT INTO roots VALUES (7)');
SELECT after('UPDATE edges SET src = 8 WHERE src = 2');
SELECT line FROM distbucket.explain_refresh('t7') line WHERE line ~ 'subquery';
-- The two readers share one operator.
SELECT count(*) FROM distbucket.explain_refresh('t2') line WHERE line LIKE '%recursive UNION%';
ROLLBACK;

-- A recursion over an outer query's values is not run for a pair of rows that never existed together.
BEGIN;
CALL start_over('SELECT id, dst, n FROM roots, edges,
                 LATERAL (WITH RECURSIVE r (n) AS (SELECT id UNION ALL SELECT n + 1 FROM r WHERE n <> dst) TABLE r) steps',
                -- Its own LIMIT ends this one, as it does in the query.
                'SELECT n FROM roots, LATERAL (WITH RECURSIVE r (n) AS (SELECT id UNION ALL SELECT n + 1 FROM r) TABLE r LIMIT 3) counting');
SELECT after('UPDATE roots SET id = id + 10; UPDATE edges SET dst = dst + 10');
ROLLBACK;

-- Deep and wide changes, which spill.
BEGIN;
SET LOCAL work_mem = '64kB';
CALL start_over(
    'WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT dst FROM r JOIN edges ON src = id) TABLE r',
    'WITH RECURSIVE r AS (TABLE roots UNION SELECT dst FROM r JOIN edges ON src = id) TABLE r');
CREATE INDEX ON edges (src);
SELECT after('INSERT INTO edges SELECT i, i + 1 FROM generate_series(5, 100) i UNION ALL SELECT 101, generate_series(1000, 4000)');
SELECT after('UPDATE edges SET src = 4 WHERE dst = 50');
SELECT after('DELETE FROM edges WHERE dst = 60');
ROLLBACK;

-- What is refused.
CREATE VIEW endless AS WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT id + 1 FROM r) TABLE r;
CREATE RECURSIVE VIEW below (id) AS TABLE roots UNION ALL SELECT dst FROM below JOIN edges ON src = id;
INSERT INTO roots VALUES (1);
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS TABLE endless LIMIT 3;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT count(*) FROM (TABLE roots UNION ALL TABLE endless LIMIT 3) few;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT EXISTS (SELECT FROM endless WHERE id = 3);
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT id, (SELECT e.id FROM endless e WHERE e.id > r.id LIMIT 1) AS next FROM roots r;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT * FROM (SELECT id, row_number() OVER () AS n FROM endless) e WHERE n < 3;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS
    SELECT n FROM roots, LATERAL (WITH RECURSIVE r (n) AS (SELECT id UNION ALL SELECT n + 1 FROM r) TABLE r) counting LIMIT 3;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT array_agg(id) FROM below;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT ARRAY(TABLE below);
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS
    WITH RECURSIVE r AS (TABLE roots UNION ALL (WITH w AS (TABLE r) SELECT a.id + b.id FROM w a, w b WHERE a.id < 9)) TABLE r;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS
    WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT dst FROM r JOIN edges ON src = id) CYCLE id SET looped USING path SELECT path::text FROM r;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS
    WITH RECURSIVE r AS (TABLE roots UNION SELECT id FROM r GROUP BY ROLLUP (id)) TABLE r;
CREATE MATERIALIZED TABLE inferred AS TABLE endless LIMIT 3;
TABLE inferred ORDER BY 1;

-- Random changes to a sparse graph, in which cycles and long chains come and go.
BEGIN;
SELECT setseed(0.5);
CALL start_over(
    'WITH RECURSIVE r AS (TABLE roots UNION SELECT dst FROM r JOIN edges ON src = id) TABLE r',
    'WITH RECURSIVE r AS (SELECT src, dst FROM edges UNION SELECT r.src, e.dst FROM r JOIN edges e ON e.src = r.dst) TABLE r',
    'WITH RECURSIVE r AS (TABLE roots UNION ALL SELECT dst FROM r JOIN edges ON src = id) CYCLE id SET looped USING path SELECT id, looped FROM r');
SELECT DISTINCT after('DELETE FROM edges WHERE random() < 0.1;
                       INSERT INTO edges SELECT random() * 15, random() * 15 FROM generate_series(1, 3)')
FROM generate_series(1, 30);
ROLLBACK;
