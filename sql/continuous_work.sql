-- What a refresh reads after a small change, for each shape in docs/incremental-refresh.md.
\i test/lib/verify.sql
\i test/lib/work.sql

-- Shops 1 to 1,000 have ten receipts each, on ten pages. The other shops have none. A region has
-- five shops. Amounts rise with the id, so shop 7 has its least in receipt 7, and its greatest in 9007.
CREATE TABLE shops (id int PRIMARY KEY, region int, filler char(300) DEFAULT '') WITH (autovacuum_enabled = off);
CREATE TABLE receipts (id int PRIMARY KEY, shop int, items int, amount numeric(12, 2), filler char(300) DEFAULT '')
    WITH (autovacuum_enabled = off);
INSERT INTO shops SELECT i, (i + 4) / 5 FROM generate_series(1, 3000) i;
INSERT INTO receipts SELECT i, (i - 1) % 1000 + 1, i / 1000, i FROM generate_series(1, 10000) i;
CREATE INDEX ON shops (region);
CREATE INDEX ON receipts (shop);
CREATE INDEX ON receipts (amount);
ANALYZE shops, receipts;
SELECT relname, reltuples, relpages > reltuples / 25 FROM pg_class WHERE relname IN ('shops', 'receipts') ORDER BY 1;

-- Each case is rolled back. It changes shops of its own, as dead index entries would be counted.

-- Filters, expressions, UNION ALL, VALUES and set-returning functions join to no row of a source.
BEGIN;
CALL keep('SELECT id, amount * 2 AS twice FROM receipts WHERE items < 3');
SELECT reads('INSERT INTO receipts VALUES (10001, 11, 1, 11)', 0, 0, 0);
SELECT reads('UPDATE receipts SET amount = amount + 1 WHERE id = 12', 0, 0, 1);
SELECT reads('DELETE FROM receipts WHERE id = 13', 0, 0, 1);
ROLLBACK;
BEGIN;
CALL keep('SELECT id, shop FROM receipts WHERE items < 3 UNION ALL SELECT id, region FROM shops');
SELECT reads('DELETE FROM receipts WHERE id = 21; DELETE FROM shops WHERE id = 22', 0, 0, 2);
ROLLBACK;
BEGIN;
CALL keep($$SELECT id, label FROM receipts JOIN (VALUES (0, 'none'), (1, 'one')) v (items, label) USING (items)$$);
SELECT reads('UPDATE receipts SET items = 1 WHERE id = 31', 0, 0, 1);
ROLLBACK;
BEGIN;
CALL keep('SELECT id, n FROM shops, generate_series(region, region + 1) n');
SELECT reads('DELETE FROM shops WHERE id = 41', 0, 0, 2);
ROLLBACK;

-- Inner and self joins read the rows that a change joins to.
BEGIN;
CALL keep('SELECT r.id, region FROM receipts r JOIN shops s ON s.id = shop');
SELECT reads('INSERT INTO receipts VALUES (10001, 51, 1, 51)', 1, 1, 0);
SELECT reads('DELETE FROM shops WHERE id = 52', 10, 1, 10);
SELECT reads('UPDATE shops SET region = 0 WHERE id = 53', 20, 2, 10);
SELECT reads('DELETE FROM receipts WHERE id = 54; DELETE FROM shops WHERE id = 55', 12, 2, 11);
ROLLBACK;
BEGIN;
CALL keep('SELECT a.id, b.id AS other FROM shops a JOIN shops b ON a.region = b.region AND a.id < b.id');
SELECT reads('INSERT INTO shops VALUES (3001, 13)', 12, 2, 0);
ROLLBACK;

-- count, exact sums and averages, DISTINCT, UNION, FILTER and HAVING read only the stored group.
BEGIN;
CALL keep('SELECT shop, count(*), sum(items) AS items, avg(items) AS mean, sum(amount), avg(amount) FROM receipts GROUP BY shop');
SELECT reads('INSERT INTO receipts VALUES (10001, 71, 1, 71)', 0, 0, 2);
SELECT reads('UPDATE receipts SET amount = amount + 1 WHERE id = 72', 0, 0, 2);
SELECT reads('DELETE FROM receipts WHERE id = 73', 0, 0, 2);
SELECT reads('DELETE FROM receipts WHERE shop = 74', 0, 0, 2);
ROLLBACK;
BEGIN;
CALL keep('SELECT count(*), sum(amount) FROM receipts');
SELECT reads('DELETE FROM receipts WHERE id = 81', 0, 0, 2);
ROLLBACK;
BEGIN;
CALL keep('SELECT shop, sum(amount) FILTER (WHERE items < 5) FROM receipts GROUP BY shop HAVING count(*) >= 10');
SELECT reads('UPDATE receipts SET items = 5 WHERE id = 91', 0, 0, 2);
SELECT reads('DELETE FROM receipts WHERE id = 92', 0, 0, 2);
ROLLBACK;
BEGIN;
CALL keep('SELECT DISTINCT shop FROM receipts');
SELECT reads('DELETE FROM receipts WHERE id = 101', 0, 0, 1, writes => false);
SELECT reads('DELETE FROM receipts WHERE shop = 102', 0, 0, 2);
ROLLBACK;
BEGIN;
CALL keep('SELECT shop FROM receipts UNION SELECT id FROM shops');
SELECT reads('DELETE FROM shops WHERE id = 111', 0, 0, 1, writes => false);
SELECT reads('DELETE FROM shops WHERE id = 2111', 0, 0, 2);
ROLLBACK;

-- min and max read a group only when it loses its extreme.
BEGIN;
CALL keep('SELECT shop, min(amount), max(amount) FROM receipts GROUP BY shop');
SELECT reads('INSERT INTO receipts VALUES (10001, 121, 1, 9500)', 0, 0, 2);
SELECT reads('DELETE FROM receipts WHERE id = 5122', 0, 0, 1, writes => false);
SELECT reads('DELETE FROM receipts WHERE id = 123', 10, 1, 2);
SELECT reads('DELETE FROM receipts WHERE id = 9124', 10, 1, 2);
ROLLBACK;

-- An aggregate that cannot be added up reads its group.
BEGIN;
CALL keep('SELECT shop, array_agg(id ORDER BY id) FROM receipts GROUP BY shop');
SELECT reads('UPDATE receipts SET shop = 152 WHERE id = 151', 21, 2, 4);
ROLLBACK;
BEGIN;
CALL keep('SELECT shop, percentile_cont(0.5) WITHIN GROUP (ORDER BY items) FROM receipts GROUP BY shop');
SELECT reads('DELETE FROM receipts WHERE id = 161', 10, 1, 2);
ROLLBACK;
BEGIN;
CREATE AGGREGATE total(int) (SFUNC = int4pl, STYPE = int);
CALL keep('SELECT shop, total(id) FROM receipts GROUP BY shop');
SELECT reads('DELETE FROM receipts WHERE id = 171', 10, 1, 2);
ROLLBACK;

-- One outer join under counts and sums reads as an inner join does, and looks for one match.
BEGIN;
INSERT INTO receipts VALUES (10003, 2186, 1, 186);
CALL keep('SELECT region, count(r.id), sum(amount), avg(items) FROM shops s LEFT JOIN receipts r ON shop = s.id GROUP BY region');
SELECT reads('INSERT INTO receipts VALUES (10001, 181, 1, 181)', 4, 4, 2, planned_joins => 1);
SELECT reads('INSERT INTO receipts VALUES (10002, 2181, 1, 181)', 4, 4, 3, planned_joins => 1);
SELECT reads('DELETE FROM receipts WHERE id = 10003', 4, 4, 2, planned_joins => 1);
SELECT reads('INSERT INTO shops VALUES (3001, 38)', 1, 2, 1, planned_joins => 1, writes => false);
SELECT reads('DELETE FROM shops WHERE id = 176', 11, 2, 2, planned_joins => 1);
ROLLBACK;
BEGIN;
CALL keep('SELECT s.id, count(r.id), sum(amount) FROM receipts r RIGHT JOIN shops s ON shop = s.id GROUP BY s.id');
SELECT reads('DELETE FROM receipts WHERE id = 9191', 4, 4, 2, planned_joins => 1);
ROLLBACK;

-- Other outer joins and subqueries recompute the outer rows that a change matches.
BEGIN;
CALL keep('SELECT s.id, r.id AS receipt FROM shops s LEFT JOIN receipts r ON shop = s.id');
SELECT reads('DELETE FROM receipts WHERE id = 201', 12, 3, 11, planned_joins => 1);
SELECT reads('INSERT INTO receipts VALUES (10001, 2201, 1, 201)', 3, 3, 2, planned_joins => 1);
ROLLBACK;
BEGIN;
CALL keep('SELECT s.id, r.id AS receipt FROM shops s FULL JOIN receipts r ON shop = s.id');
SELECT reads('DELETE FROM receipts WHERE id = 211', 13, 4, 11, planned_joins => 2);
SELECT reads('DELETE FROM shops WHERE id = 212', 31, 22, 20, planned_joins => 2);
ROLLBACK;
BEGIN;
CALL keep('SELECT id FROM shops s WHERE EXISTS (SELECT FROM receipts WHERE shop = s.id)');
SELECT reads('INSERT INTO receipts VALUES (10001, 2221, 1, 221)', 3, 3, 0, planned_joins => 1);
SELECT reads('DELETE FROM receipts WHERE id = 222', 4, 3, 1, planned_joins => 1, writes => false);
SELECT reads('DELETE FROM shops WHERE id = 223', 2, 2, 2, planned_joins => 1);
SELECT reads('DELETE FROM receipts WHERE shop = 221', 12, 3, 2, planned_joins => 1);
ROLLBACK;
BEGIN;
CALL keep('SELECT id FROM shops s WHERE NOT EXISTS (SELECT FROM receipts WHERE shop = s.id)');
SELECT reads('INSERT INTO receipts VALUES (10001, 2231, 1, 231)', 3, 3, 2, planned_joins => 1);
ROLLBACK;
BEGIN;
CALL keep('SELECT id FROM shops WHERE id IN (SELECT shop FROM receipts)');
SELECT reads('INSERT INTO receipts VALUES (10001, 2241, 1, 241)', 3, 3, 0, planned_joins => 1);
ROLLBACK;
-- NOT IN also stores two counts, of the rows and of the nulls. It reads both, and updates one.
BEGIN;
CALL keep('SELECT id FROM shops WHERE id NOT IN (SELECT shop FROM receipts)');
SELECT reads('INSERT INTO receipts VALUES (10001, 2251, 1, 251)', 3, 4, 5, planned_joins => 1);
ROLLBACK;
BEGIN;
CALL keep('SELECT id, (SELECT sum(amount) FROM receipts WHERE shop = s.id) FROM shops s');
SELECT reads('DELETE FROM receipts WHERE id = 261', 12, 3, 2);
ROLLBACK;
BEGIN;
CALL keep('SELECT s.id, amount FROM shops s, LATERAL (SELECT amount FROM receipts WHERE shop = s.id ORDER BY items DESC LIMIT 2) r');
SELECT reads('DELETE FROM receipts WHERE id = 9271', 12, 3, 3);
ROLLBACK;

-- DISTINCT ON, INTERSECT, EXCEPT and windows recompute a key or partition.
BEGIN;
CALL keep('SELECT DISTINCT ON (shop) shop, id FROM receipts ORDER BY shop, amount DESC');
SELECT reads('DELETE FROM receipts WHERE id = 9281', 10, 1, 2);
ROLLBACK;
BEGIN;
CALL keep('SELECT id FROM shops INTERSECT SELECT shop FROM receipts');
SELECT reads('DELETE FROM shops WHERE id = 291', 11, 2, 2);
ROLLBACK;
BEGIN;
CALL keep('SELECT shop FROM receipts EXCEPT ALL SELECT id FROM shops');
SELECT reads('DELETE FROM shops WHERE id = 301', 11, 2, 9);
ROLLBACK;
BEGIN;
CALL keep('SELECT id, rank() OVER (PARTITION BY shop ORDER BY amount) FROM receipts');
SELECT reads('DELETE FROM receipts WHERE id = 311', 10, 1, 20);
ROLLBACK;

-- LIMIT reads no source for a row that sorts after the kept ones. Otherwise it finds those again.
BEGIN;
CALL keep('SELECT id, amount FROM receipts ORDER BY amount DESC LIMIT 5');
SELECT reads('DELETE FROM receipts WHERE id = 321', 0, 0, 5, writes => false);
SELECT reads('INSERT INTO receipts VALUES (10001, 322, 1, 20000)', 5, 1, 15);
ROLLBACK;

-- A change to an outer row does not run an uncorrelated subquery again.
BEGIN;
CALL keep('SELECT id FROM shops WHERE id < (SELECT max(shop) FROM receipts)');
SELECT reads('DELETE FROM shops WHERE id = 372', 1, 1, 3);
ROLLBACK;

-- The costs add up where shapes nest, through a view, a CTE and a subquery.
BEGIN;
CALL keep('SELECT region, count(*), sum(amount) FROM receipts JOIN shops ON shops.id = shop GROUP BY region');
SELECT reads('DELETE FROM receipts WHERE id = 331', 1, 1, 2);
SELECT reads('UPDATE shops SET region = 1 WHERE id = 342', 20, 2, 4);
ROLLBACK;
BEGIN;
CREATE VIEW takings AS SELECT shop, sum(amount) FROM receipts GROUP BY shop;
CALL keep('WITH placed AS (SELECT region, shop, sum FROM takings JOIN shops ON id = shop)
           SELECT * FROM (SELECT *, rank() OVER (PARTITION BY region ORDER BY sum DESC) FROM placed) ranked WHERE rank = 1');
SELECT reads('DELETE FROM receipts WHERE id = 345', 7, 3, 13, planned_joins => 1);
ROLLBACK;
BEGIN;
CALL keep('SELECT region, max(amount) FROM receipts JOIN shops ON shops.id = shop GROUP BY region');
SELECT reads('DELETE FROM receipts WHERE id = 9385', 1, 1, 7, planned_joins => 1);
ROLLBACK;
BEGIN;
CALL keep('SELECT shop, sum(amount) FROM receipts GROUP BY shop ORDER BY 2 DESC LIMIT 5');
SELECT reads('DELETE FROM receipts WHERE id = 391', 0, 0, 6, writes => false);
ROLLBACK;

-- A null key is looked up as any other is, and so is a key of a distributed source.
BEGIN;
CALL keep('SELECT shop, array_agg(id ORDER BY id) FROM receipts GROUP BY shop');
SELECT reads('INSERT INTO receipts VALUES (10001, NULL, 1, 401)', 1, 1, 0);
ROLLBACK;
BEGIN;
CREATE TABLE spread DISTRIBUTED BY (shop) INTO 4 AS TABLE receipts;
CREATE INDEX ON spread (shop);
ANALYZE spread;
CALL keep('SELECT shop, array_agg(id ORDER BY id) FROM spread GROUP BY shop');
SELECT reads('DELETE FROM spread WHERE id = 411', 10, 1, 2);
ROLLBACK;

-- The counters do show the scans that the documentation warns of: without an index, and of one large group.
BEGIN;
DROP INDEX receipts_shop_idx;
CALL keep('SELECT shop, max(amount) FROM receipts GROUP BY shop');
SELECT reads('DELETE FROM receipts WHERE id = 9351', 10, 1, 2);
ROLLBACK;
BEGIN;
CALL keep('SELECT mode() WITHIN GROUP (ORDER BY items) FROM receipts');
SELECT reads('UPDATE receipts SET items = 5 WHERE id = 361', 10, 1, 2);
ROLLBACK;

-- A fill does not bet on an estimate of one row, to scan a table again for each row that turns up.
BEGIN;
CREATE TABLE twins AS SELECT i AS a, i AS b, i AS c FROM generate_series(1, 300) i;
CREATE TABLE few AS SELECT i FROM generate_series(1, 5) i;
ANALYZE twins, few;
CALL keep('SELECT sum(b) + 1 AS total FROM twins JOIN few ON i = a WHERE a = b AND b = c');
SELECT pg_stat_get_xact_numscans('few'::regclass) < 10 AS scanned_a_few_times;
ROLLBACK;
