-- ROLLUP, CUBE, GROUPING SETS, and windows without PARTITION BY: their results and their cost.
\i test/lib/verify.sql
CREATE TABLE facts (id int PRIMARY KEY, a int, b text, x numeric);
INSERT INTO facts VALUES (1, 1, 'p', 1.5), (2, 1, 'q', 2), (3, 2, 'p', 4), (4, NULL, NULL, 8);
SELECT format('CREATE MATERIALIZED TABLE m%s REFRESH_MODE = CONTINUOUS AS %s', number, query)
FROM unnest(ARRAY[
    'SELECT a, b, grouping(b, a), sum(x), min(x), count(DISTINCT b) AS n FROM facts GROUP BY CUBE (a, b)',
    'SELECT a, sum(a), grouping(a) FROM facts GROUP BY ROLLUP (a) HAVING a IS NULL OR grouping(a) + a > 1',
    'SELECT 1 AS one FROM facts GROUP BY GROUPING SETS ((), ())',
    'SELECT a FROM facts GROUP BY DISTINCT ROLLUP (a), ROLLUP (a, b)',
    'SELECT a, grouping(a), (SELECT grouping(a)) AS inside FROM facts GROUP BY a',
    'SELECT (a + id) * 2 AS twice, a, count(*) FROM facts GROUP BY GROUPING SETS (a + id, a)',
    'SELECT 7 AS key, count(*) FROM facts GROUP BY ROLLUP (1)',
    'SELECT unnest(ARRAY[a, id]) AS u, count(*) FROM facts GROUP BY ROLLUP (1)',
    'SELECT id, b, a, sum(x) FROM facts GROUP BY id, ROLLUP (a)',
    'SELECT a, rank(a) WITHIN GROUP (ORDER BY id) FROM facts GROUP BY ROLLUP (a)',
    'SELECT a, (SELECT count(*) + grouping(f.a) + max(f.id) FROM facts g WHERE g.a = f.a) AS n FROM facts f GROUP BY ROLLUP (a)',
    'SELECT id, s.* FROM facts f, LATERAL (SELECT b, sum(x + f.x) FROM facts WHERE a = f.a GROUP BY ROLLUP (b)) s',
    'SELECT a, array_agg(id) FROM (SELECT * FROM facts ORDER BY id DESC) s GROUP BY GROUPING SETS ((), ()), a % 1, a',
    'SELECT a, b, rank() OVER (PARTITION BY grouping(a, b) ORDER BY sum(x)) FROM facts GROUP BY ROLLUP (a, b)',
    'SELECT a, sum(sum(x)) OVER (ORDER BY a), count(*) OVER () FROM facts GROUP BY a'
]) WITH ORDINALITY queries (query, number) \gexec
SELECT * FROM m2 ORDER BY 1, 2;
SELECT verify();
INSERT INTO facts VALUES (5, 2, 'q', 16), (6, NULL, 'p', NULL);
UPDATE facts SET a = 3 WHERE id = 1;
SELECT verify();
DELETE FROM facts;
SELECT verify();
INSERT INTO facts VALUES (1, NULL, NULL, 1);
SELECT verify();
-- PostgreSQL's versions and plans disagree on whether the second use of such a key is null in the total.
CREATE MATERIALIZED TABLE twice REFRESH_MODE = CONTINUOUS AS
    SELECT (SELECT a) AS key, (SELECT a) + 5 AS more FROM facts GROUP BY ROLLUP (1);
CREATE MATERIALIZED TABLE twice REFRESH_MODE = CONTINUOUS AS
    SELECT 7 AS key, 7 + count(*) AS more FROM facts GROUP BY ROLLUP (1);
CREATE MATERIALIZED TABLE huge REFRESH_MODE = CONTINUOUS AS
    SELECT count(*) FROM facts GROUP BY CUBE (a, a + 1, a + 2, a + 3, a + 4, a + 5, a + 6, a + 7, a + 8, a + 9);

\i test/lib/work.sql
-- A region has five shops, and a shop ten receipts.
CREATE TABLE shops (id int PRIMARY KEY, region int, filler char(300) DEFAULT '') WITH (autovacuum_enabled = off);
CREATE TABLE receipts (id int, shop int, amount int, filler char(300) DEFAULT '') WITH (autovacuum_enabled = off);
INSERT INTO shops SELECT i, (i + 4) / 5 FROM generate_series(1, 1000) i;
INSERT INTO receipts SELECT i, (i - 1) % 1000 + 1, i FROM generate_series(1, 10000) i;
CREATE INDEX ON receipts (shop);
ANALYZE shops, receipts;

-- A change joins once, and reads one group of each set, in its store and in the table.
BEGIN;
CALL keep('SELECT region, shop, sum(amount) FROM receipts JOIN shops ON shops.id = shop GROUP BY ROLLUP (region, shop)');
SELECT reads('INSERT INTO receipts VALUES (10001, 11, 1)', 1, 1, 6, planned_joins => 1);
SELECT count(*) FROM distbucket.explain_refresh('kept') line WHERE line ~ 'join of';
ROLLBACK;

-- A window without PARTITION BY reads its input, here ten groups, and no source.
BEGIN;
CALL keep('SELECT shop % 10 AS digit, sum(sum(amount)) OVER (ORDER BY shop % 10) FROM receipts GROUP BY 1');
SELECT reads('INSERT INTO receipts VALUES (10001, 19, 1)', 0, 0, 50);
ROLLBACK;
