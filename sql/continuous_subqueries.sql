-- CTEs, fenced subqueries and the arms of set operations mean what they do in the query.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- The readers of a CTE agree on how it breaks a tie.
CREATE TABLE tied (id int, g int, name text);
INSERT INTO tied VALUES (1, 0, 'one'), (2, 0, 'two');
CREATE MATERIALIZED TABLE by_limit REFRESH_MODE = CONTINUOUS AS
    WITH c AS (TABLE tied ORDER BY g LIMIT 1) SELECT (SELECT id FROM c), (SELECT name FROM c);
CREATE MATERIALIZED TABLE by_distinct REFRESH_MODE = CONTINUOUS AS
    WITH c AS (SELECT DISTINCT ON (g) * FROM tied) SELECT x.id, y.name FROM c x, c y;
UPDATE tied SET name = 'uno' WHERE id = 1;
CALL distbucket.catch_up('by_limit');
CALL distbucket.catch_up('by_distinct');
SELECT count(*) FROM (TABLE by_limit UNION ALL TABLE by_distinct) chosen JOIN tied USING (id, name);
DROP TABLE tied CASCADE;

-- A fence keeps a cast away from the rows that it cannot take.
CREATE TABLE kinds AS SELECT * FROM (VALUES (1, 'int'), (2, 'text')) v (k, type);
CREATE TABLE attributes AS SELECT * FROM (VALUES (1, '7'), (2, 'abc')) v (k, v);
CREATE MATERIALIZED TABLE by_cte REFRESH_MODE = CONTINUOUS AS
    WITH c AS MATERIALIZED (SELECT v FROM attributes JOIN kinds USING (k) WHERE type = 'int')
    SELECT v FROM c WHERE v::int > 5;
CREATE MATERIALIZED TABLE by_offset REFRESH_MODE = CONTINUOUS AS
    SELECT v FROM (SELECT v FROM attributes JOIN kinds USING (k) WHERE type = 'int' OFFSET 0) c
    WHERE v::int > 5;
INSERT INTO attributes VALUES (1, '8'), (2, 'def');
SELECT verify();
DROP TABLE kinds, attributes CASCADE;

-- A chain of unions removes duplicates, and converts types, at each of its steps.
CREATE TABLE arm AS SELECT n FROM generate_series(1, 3) n;
CREATE MATERIALIZED TABLE chain_all REFRESH_MODE = CONTINUOUS AS
    TABLE arm UNION ALL TABLE arm UNION ALL SELECT -n FROM arm UNION ALL TABLE arm UNION ALL TABLE arm;
CREATE MATERIALIZED TABLE chain_last REFRESH_MODE = CONTINUOUS AS
    TABLE arm UNION ALL TABLE arm UNION SELECT -n FROM arm UNION TABLE arm;
CREATE MATERIALIZED TABLE chain_first REFRESH_MODE = CONTINUOUS AS
    TABLE arm UNION TABLE arm UNION ALL TABLE arm UNION ALL (TABLE arm UNION SELECT 1);
CREATE MATERIALIZED TABLE chain_except REFRESH_MODE = CONTINUOUS AS
    TABLE arm UNION (TABLE arm EXCEPT SELECT 2) UNION ALL (TABLE arm INTERSECT ALL SELECT 2);
CREATE MATERIALIZED TABLE chain_types REFRESH_MODE = CONTINUOUS AS
    SELECT n + 16777216 FROM arm UNION SELECT 0::real UNION SELECT n::float8 FROM arm;
INSERT INTO arm VALUES (2), (4), (5);
DELETE FROM arm WHERE n = 1;
SELECT verify();
DROP TABLE arm CASCADE;
