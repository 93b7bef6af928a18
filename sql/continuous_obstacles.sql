-- A circuit computes rows that the query's plan never reaches. If that fails or does not end, the query runs as it is written.
\i test/lib/verify.sql
CREATE TABLE roots (id int);
CREATE TABLE edges (src int, dst int);
CREATE TABLE wanted (id int);
INSERT INTO roots VALUES (1);
INSERT INTO edges VALUES (1, 2), (2, 3);
CREATE VIEW modes AS SELECT table_name, refresh_mode, mode_reason FROM distbucket.materialized_tables ORDER BY table_name::text;
CREATE FUNCTION latest(target regclass) RETURNS text
    RETURN (SELECT concat_ws(': ', kind, reason) FROM distbucket.refresh_history WHERE table_name = target ORDER BY started_at DESC LIMIT 1);

-- Makes a row wide. If nothing else stops a recursion, this does before the disk is full.
CREATE FUNCTION ballast(depth int, width int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF depth::bigint * width > 500000000 OR depth > 50000 THEN
        RAISE 'nothing has stopped the recursion' USING ERRCODE = 'system_error';
    END IF;
    RETURN repeat('x', width);
END $$;

-- PostgreSQL never starts this recursion, as nothing is wanted.
BEGIN;
CREATE MATERIALIZED TABLE lucky AS
    WITH RECURSIVE r (n, wide) AS (SELECT id, '' FROM roots UNION ALL SELECT n + 1, ballast(n, 1000000) FROM r)
    SELECT id FROM wanted WHERE id IN (SELECT n FROM r WHERE wide <> '');
TABLE modes;
-- That is found out only once.
CREATE OR REPLACE FUNCTION ballast(depth int, width int) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE 'the recursion has run' USING ERRCODE = 'system_error';
END $$;
SELECT verify(allow_full => true);
ROLLBACK;

-- The same for one that is recomputed whole, where EXISTS stops at the first match. A lower temp_file_limit holds.
BEGIN;
SET LOCAL temp_file_limit = '1MB';
SET LOCAL work_mem = '64kB';
SET LOCAL enable_hashagg = off;
SET LOCAL enable_hashjoin = off;
SET LOCAL enable_mergejoin = off;
SET LOCAL enable_sort = off;
CREATE MATERIALIZED TABLE whole REFRESH_MODE = CONTINUOUS AS
    WITH RECURSIVE r (n) AS (TABLE roots UNION ALL SELECT DISTINCT n + 1 FROM r) SELECT src FROM edges WHERE EXISTS (SELECT FROM r WHERE n > dst);
TABLE whole ORDER BY 1;
ROLLBACK;

-- A cycle comes and goes under a subtree, which is otherwise maintained.
BEGIN;
CREATE INDEX ON edges (src);
CREATE MATERIALIZED TABLE below REFRESH_MODE = CONTINUOUS AS
    WITH RECURSIVE r (n, depth, wide) AS (SELECT id, 0, '' FROM roots UNION ALL
        SELECT dst, depth + 1, ballast(depth, 1) FROM r JOIN edges ON src = n)
    SELECT id FROM wanted WHERE id IN (SELECT n FROM r);
INSERT INTO edges VALUES (3, 4);
SELECT verify();
SET LOCAL temp_file_limit = '2MB';
SET LOCAL work_mem = '64kB';
INSERT INTO edges SELECT 4, 1 UNION ALL SELECT 4, generate_series(100, 200);
SELECT verify(allow_full => true);
DELETE FROM edges WHERE src = 4;
INSERT INTO wanted VALUES (4), (5);
ALTER MATERIALIZED TABLE below REFRESH;
TABLE modes;
INSERT INTO edges VALUES (4, 5);
SELECT verify();
ROLLBACK;

-- One change that reaches most of a recursion is not followed to its end.
BEGIN;
CREATE MATERIALIZED TABLE counted AS
    WITH RECURSIVE r (n, depth) AS (SELECT id, 0 FROM roots UNION ALL
        SELECT 2 * n + bit, depth + 1 FROM r, (VALUES (0), (1)) bits (bit) WHERE depth < 13) SELECT count(*) FROM r;
CREATE MATERIALIZED TABLE reached AS
    WITH RECURSIVE r (n) AS (TABLE roots UNION SELECT 2 * n + bit FROM r, (VALUES (0), (1)) bits (bit) WHERE n < 8192) SELECT count(*) FROM r;
SET LOCAL distbucket.full_refresh_fallback = on;
DELETE FROM roots;
SELECT verify(allow_full => true);
SELECT latest('counted'), latest('reached');
ROLLBACK;

-- A table that worked in FULL mode goes on working when its new circuit fails for a row that WHERE leaves out.
CREATE FUNCTION share(total bigint) RETURNS bigint IMMUTABLE RETURN 100 / total;
CREATE TABLE sales (shop int, amount int);
INSERT INTO sales VALUES (1, 0), (2, 5), (2, 20);
CREATE FUNCTION same(shop int) RETURNS int RETURN shop;
CREATE MATERIALIZED TABLE shares AS
    SELECT same(shop), share FROM (SELECT shop, max(share(amount)) AS share FROM sales GROUP BY shop) s WHERE shop > 1;
ALTER FUNCTION same IMMUTABLE;
INSERT INTO sales VALUES (3, 10);
CALL distbucket.catch_up('shares');
TABLE modes;
INSERT INTO sales VALUES (4, 50);
SELECT verify(allow_full => true);
-- The query's own error is raised.
BEGIN;
INSERT INTO sales VALUES (2, 0);
CALL distbucket.catch_up('shares');
ROLLBACK;
-- It is maintained once the row has gone.
DELETE FROM sales WHERE amount = 0;
SELECT verify(allow_full => true);
DELETE FROM sales WHERE amount = 5;
SELECT verify();
TABLE modes;

-- So does one whose stores need more temporary files than are allowed.
DROP TABLE shares;
CREATE TABLE visits AS SELECT i AS visitor, i % 2 AS shop FROM generate_series(1, 5000) i;
ALTER FUNCTION same VOLATILE;
CREATE MATERIALIZED TABLE visitors AS
    SELECT same(shop), n FROM (SELECT shop, count(DISTINCT visitor) AS n FROM visits GROUP BY shop) s WHERE shop = 2;
ALTER FUNCTION same IMMUTABLE;
INSERT INTO visits VALUES (1, 2);
SET work_mem = '64kB';
SET maintenance_work_mem = '1MB';
SET temp_file_limit = 0;
CALL distbucket.catch_up('visitors');
TABLE visitors;
