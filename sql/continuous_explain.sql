-- What explain_refresh and CREATE say of the cost of a change.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- explain_refresh names an index that would help, until it is there.
CREATE TABLE source (id int, at timestamptz);
CREATE TABLE sales (shop int, amount int);
CREATE MATERIALIZED TABLE best REFRESH_MODE = CONTINUOUS
    AS SELECT id, amount FROM source JOIN sales ON shop = id;
CREATE VIEW advice AS SELECT count(*) FROM distbucket.explain_refresh('best') line WHERE line ~* 'index.*sales.*shop';
TABLE advice;
CREATE INDEX ON sales (shop);
TABLE advice;
DROP VIEW advice;
DROP MATERIALIZED TABLE best;
DROP TABLE source, sales;

-- It says that a step scans a table if, and only if, PostgreSQL's counters show that.
\i test/lib/work.sql
CREATE TABLE shops (id int PRIMARY KEY, region int, opened timestamptz) WITH (autovacuum_enabled = off);
CREATE TABLE receipts (id int PRIMARY KEY, shop int, kind int, mail text, at timestamptz, filler char(200) DEFAULT '')
    WITH (autovacuum_enabled = off);
INSERT INTO shops SELECT i, i / 2, '2000-01-01' FROM generate_series(0, 199) i;
INSERT INTO receipts SELECT i, i / 20, i % 2, 'M' || i / 4, timestamptz '2001-01-01' + i * interval '1 hour' FROM generate_series(1, 3999) i;
ANALYZE shops, receipts;

-- Returns what is said of scans and indexes, and whether the change has a third of the receipts read.
CREATE FUNCTION claim(query text, change text, index text = NULL) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    before numeric;
BEGIN
    IF index IS NOT NULL THEN
        EXECUTE format('CREATE INDEX helpful ON receipts (%s)', index);
        ANALYZE receipts;
    END IF;
    CALL keep(query);
    RETURN QUERY SELECT trim(line) FROM distbucket.explain_refresh('kept') line WHERE line ~ 'That reads|CREATE INDEX';
    EXECUTE change;
    SELECT source_rows INTO before FROM counters;
    CALL distbucket.catch_up('kept');
    RETURN QUERY SELECT concat_ws('; ', CASE WHEN source_rows - before > 1333 THEN '=> scanned' ELSE '=> looked up' END,
                                  difference('kept')) FROM counters;
    RAISE SQLSTATE 'UNDO0';
EXCEPTION WHEN SQLSTATE 'UNDO0' THEN
END $$;
\set move 'UPDATE shops SET region = 7 WHERE id = 100'
\set void 'DELETE FROM receipts WHERE id = 3999'

-- Joins and subqueries.
\set query 'SELECT region, count(*) FROM receipts JOIN shops ON shops.id = shop GROUP BY 1'
SELECT claim(:'query', :'move');
SELECT claim(:'query', :'move', 'shop');
\set query 'SELECT id, region, (SELECT max(at) FROM receipts WHERE shop = shops.id) FROM shops'
SELECT claim(:'query', :'move');
SELECT claim(:'query', :'move', 'shop');
SELECT claim('SELECT region, count(*) FROM receipts JOIN shops ON (shops.id + shop) % 500 = 0 GROUP BY 1', :'move', 'shop');

-- Groups that are recomputed: by a column, an expression, a time bucket, and a column of another table.
\set query 'SELECT shop, array_agg(id ORDER BY id) FROM receipts GROUP BY 1'
SELECT claim(:'query', :'void');
SELECT claim(:'query', :'void', 'shop');
\set query 'SELECT lower(mail), array_agg(id ORDER BY id) FROM receipts GROUP BY 1'
SELECT claim(:'query', :'void', 'mail');
SELECT claim(:'query', :'void', 'lower(mail)');
\set query 'SELECT at::date, array_agg(id ORDER BY id) FROM receipts GROUP BY 1'
SELECT claim(:'query', :'void');
SELECT claim(:'query', :'void', 'at');
SELECT claim('SELECT region, array_agg(at ORDER BY at) FROM receipts JOIN shops ON shops.id = shop GROUP BY 1', :'void', 'shop');

-- Large groups, and one group.
SELECT claim('SELECT kind, percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM receipts GROUP BY 1', :'void', 'kind');
SELECT claim('SELECT percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM receipts', :'void');
SELECT claim('SELECT kind, max(at) FROM receipts GROUP BY 1', :'void', 'kind');
SELECT claim('SELECT kind, max(at) FROM receipts GROUP BY 1', :'void', 'kind, at');

-- A running total, of rows and of groups.
SELECT claim('SELECT id, sum(kind) OVER (ORDER BY id) FROM receipts', :'void');
SELECT claim('SELECT shop, sum(count(*)) OVER (ORDER BY shop) FROM receipts GROUP BY 1', :'void');

-- LIMIT.
SELECT claim('SELECT id, at FROM receipts ORDER BY at DESC LIMIT 3', :'void');
SELECT claim('SELECT id, at FROM receipts ORDER BY at DESC LIMIT 3', :'void', 'at');

-- The clock, which moves from one refresh to the next.
\set query 'SELECT count(*) FROM receipts WHERE at < now()'
SELECT claim(:'query', :'void');
SELECT claim(:'query', :'void', 'at');
SELECT claim('SELECT count(*) FROM receipts JOIN shops ON shops.id = shop WHERE greatest(at, opened) < now()', :'void', 'shop');

-- CREATE gives a notice if the table that is scanned is large, even before ANALYZE.
RESET client_min_messages;
\set VERBOSITY default
CREATE MATERIALIZED TABLE small REFRESH_MODE = CONTINUOUS AS SELECT region FROM receipts JOIN shops ON shops.id = shop;
CREATE TABLE large WITH (autovacuum_enabled = off) AS SELECT i AS shop FROM generate_series(1, 60000) i;
CREATE MATERIALIZED TABLE slow REFRESH_MODE = CONTINUOUS AS SELECT region FROM large JOIN shops ON id = shop;
CREATE MATERIALIZED TABLE whole REFRESH_MODE = FULL AS SELECT region FROM large JOIN shops ON id = shop;
ALTER MATERIALIZED TABLE whole SET REFRESH_MODE = CONTINUOUS;
CREATE INDEX ON large (shop);
CREATE MATERIALIZED TABLE fast REFRESH_MODE = CONTINUOUS AS SELECT region FROM large JOIN shops ON id = shop;
