-- A full refresh takes the place of an incremental one when it is cheaper.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- Left to itself, refresh takes the cheaper way, for that run only.
CREATE TABLE source (id int, at timestamptz);
INSERT INTO source VALUES (1, '2000-01-01');
CREATE TABLE sales (shop int, amount int);
CREATE MATERIALIZED TABLE best REFRESH_MODE = CONTINUOUS
    AS SELECT id, amount FROM source JOIN sales ON shop = id;
CREATE INDEX ON sales (shop);
RESET distbucket.full_refresh_fallback;
CREATE INDEX ON source (id);
INSERT INTO source SELECT generate_series(2, 20000);
INSERT INTO sales SELECT generate_series(1, 20000), 1;
ANALYZE source, sales;
SELECT verify(true);
UPDATE sales SET amount = 2 WHERE shop = 1;
SELECT verify();
UPDATE sales SET amount = 3;
SELECT verify();
UPDATE sales SET amount = 4 WHERE shop = 1;
SELECT verify();
DROP TABLE source, sales CASCADE;

-- A few changes can join to most of a large source.
CREATE TABLE regions AS SELECT id, 'old' AS name FROM generate_series(1, 100) id;
CREATE TABLE visits AS SELECT n, 1 + n % 50 AS region FROM generate_series(1, 20000) n;
ANALYZE regions, visits;
CREATE MATERIALIZED TABLE per_name REFRESH_MODE = CONTINUOUS
    AS SELECT name, count(*) FROM visits JOIN regions ON id = region GROUP BY name;
UPDATE regions SET name = 'unvisited' WHERE id > 50;
SELECT verify();
-- 9,600 joined rows are within the limit, and 10,400 are not.
UPDATE regions SET name = 'some' WHERE id <= 12;
SELECT verify();
UPDATE regions SET name = 'more' WHERE id <= 13;
SELECT verify();
-- Nor are 8,000, if there are enough changes for a sample to foretell them.
DELETE FROM visits WHERE n > 4000;
SELECT verify();
UPDATE regions SET name = 'new' WHERE id <= 50;
SELECT verify();
SET distbucket.full_refresh_fallback = off;
UPDATE regions SET name = 'newer';
SELECT verify();
