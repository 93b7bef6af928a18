-- No refresh adds, changes or removes a frozen row, whatever leads to it.
\pset format unaligned
\pset tuples_only on
SET TimeZone = 'UTC';
SET DateStyle = 'ISO';
SET distbucket.debug_clock = '2130-01-10 03:00';

CREATE TABLE sales (day date, amount int);
CREATE FUNCTION contents(target regclass) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('SELECT string_agg(t::text, '' '' ORDER BY t) FROM %s t', target) INTO result;
    RETURN replace(result, '2130-01-', '');
END $$;
-- Catches each table up. Those that agree give one line.
CREATE FUNCTION caught_up(VARIADIC targets text[] DEFAULT '{daily, counts, whole}') RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    target regclass;
BEGIN
    FOREACH target IN ARRAY targets LOOP
        CALL distbucket.catch_up(target);
    END LOOP;
    RETURN QUERY SELECT DISTINCT contents(t::regclass) FROM unnest(targets) t ORDER BY 1;
END $$;
CREATE VIEW latest AS
SELECT DISTINCT ON (table_name::text) table_name, kind FROM distbucket.refresh_history ORDER BY table_name::text, started_at DESC;
CREATE VIEW ranges AS
SELECT table_name, refresh_where FROM distbucket.materialized_tables WHERE refresh_where IS NOT NULL ORDER BY table_name::text;

-- The first fill ignores the condition. "counts" starts out as its own store.
INSERT INTO sales SELECT date '2130-01-01' + d, 1 FROM unnest('{0, 1, 2, 8}'::int[]) d;
CREATE MATERIALIZED TABLE daily PARTITIONED BY (day) FROZEN WHERE (day < current_date - 7)
    AS SELECT day, count(*) AS n FROM sales GROUP BY day;
CREATE MATERIALIZED TABLE counts AS SELECT day, count(*) AS n FROM sales GROUP BY day;
ALTER MATERIALIZED TABLE counts SET FROZEN WHERE (current_date - day > 7);
CREATE MATERIALIZED TABLE whole REFRESH_MODE = FULL FROZEN WHERE (NOT day >= current_date - 7)
    AS SELECT day, count(*) AS n FROM sales GROUP BY day;
CREATE MATERIALIZED TABLE total AS SELECT sum(n) FROM daily;
SELECT table_name, frozen_where FROM distbucket.materialized_tables ORDER BY table_name::text;
SELECT substring(distbucket.show('SHOW CREATE MATERIALIZED TABLE counts') FROM 'FROZEN[^\n]*');

-- Days 1 and 2 are frozen: a purge, a late row and a new day there change nothing.
DELETE FROM sales WHERE day = '2130-01-01';
INSERT INTO sales VALUES ('2130-01-02', 1), ('2129-12-31', 1), ('2130-01-03', 1);
SELECT caught_up();
TABLE latest;
SELECT caught_up('total');

-- Nor do REFRESH, a fallback, a change of mode or of layout, or a clock that is set back.
ALTER MATERIALIZED TABLE daily REFRESH;
REFRESH MATERIALIZED TABLE whole;
BEGIN;
CREATE TEMP TABLE saved ON COMMIT DROP AS TABLE sales;
TRUNCATE sales;
INSERT INTO sales TABLE saved;
COMMIT;
SELECT caught_up();
ALTER MATERIALIZED TABLE daily SET REFRESH_MODE = FULL;
ALTER MATERIALIZED TABLE whole SET REFRESH_MODE = CONTINUOUS;
ALTER MATERIALIZED TABLE counts ADD DISTRIBUTION BY (day) INTO 2;
SELECT caught_up();
ALTER MATERIALIZED TABLE daily SET REFRESH_MODE = CONTINUOUS;
ALTER MATERIALIZED TABLE whole SET REFRESH_MODE = FULL;
ALTER MATERIALIZED TABLE counts DROP DISTRIBUTION;
SET distbucket.debug_clock = '2130-01-02';
ALTER MATERIALIZED TABLE counts REFRESH;
SELECT caught_up();
SET distbucket.debug_clock = '2130-01-10 03:00';

-- In Los Angeles it is still the 9th. A date compared with an instant would thaw there.
ALTER MATERIALIZED TABLE daily SET ('time-zone' = 'America/Los_Angeles');
SELECT caught_up();
ALTER MATERIALIZED TABLE daily SET ('time-zone' = 'UTC');
CREATE MATERIALIZED TABLE zoned FROZEN WHERE (day < now() - interval '7 days') AS TABLE sales;
ALTER MATERIALIZED TABLE zoned SET ('time-zone' = 'America/Los_Angeles');
DROP MATERIALIZED TABLE zoned;

-- REFRESH WHERE and REFRESH PARTITION replace frozen rows. Only CONTINUOUS tables catch up too.
INSERT INTO sales VALUES ('2130-01-09', 1);
ALTER MATERIALIZED TABLE daily REFRESH PARTITION (day = '2130-01-02');
ALTER MATERIALIZED TABLE counts REFRESH WHERE day > '2130-01-01' AND day < '2130-01-03';
REFRESH MATERIALIZED TABLE whole WHERE day = '2130-01-02';
SELECT contents('daily'), contents('counts'), contents('whole');
TABLE latest;
SELECT caught_up();
TABLE ranges;

-- Day 3 freezes before its last row has been applied. Refreshing the range clears it.
INSERT INTO sales VALUES ('2130-01-03', 1);
SET distbucket.debug_clock = '2130-01-12';
SELECT caught_up();
TABLE ranges;
ALTER MATERIALIZED TABLE daily REFRESH WHERE day = '2130-01-04';
SELECT count(*) FROM ranges;
SELECT format('ALTER MATERIALIZED TABLE %s REFRESH WHERE %s', table_name, refresh_where) FROM ranges \gexec
SELECT caught_up();
TABLE ranges;

-- A range that has been purged since is not erased on the status view's advice, but only once that is cleared.
CREATE TABLE clicks AS SELECT date '2130-01-05' + d AS day FROM generate_series(0, 1) d;
CREATE MATERIALIZED TABLE purged FROZEN WHERE (day < current_date - 7) AS SELECT day, count(*) FROM clicks GROUP BY day;
INSERT INTO clicks VALUES ('2130-01-06'), ('2130-01-07');
SET distbucket.debug_clock = '2130-01-15';
SELECT caught_up('purged');
DELETE FROM clicks WHERE day = '2130-01-05';
SELECT format('ALTER MATERIALIZED TABLE %s REFRESH WHERE %s', table_name, refresh_where) FROM ranges \gexec
ALTER MATERIALIZED TABLE purged REFRESH WHERE day > '2130-01-05';
SELECT caught_up('purged');
ALTER MATERIALIZED TABLE purged SET FROZEN WHERE (day < current_date - 7);
ALTER MATERIALIZED TABLE purged REFRESH WHERE day = '2130-01-05';
SELECT caught_up('purged');
SET distbucket.debug_clock = '2130-01-12';

-- No CASCADE takes the rows of a table that follows names, unless its schema goes.
ALTER MATERIALIZED TABLE purged SET ('source.follow-names' = 'true');
DROP TABLE clicks CASCADE;
SELECT caught_up('purged');
DROP MATERIALIZED TABLE purged;
CREATE SCHEMA marts;
CREATE MATERIALIZED TABLE marts.staged AS TABLE clicks;
CREATE MATERIALIZED TABLE marts.ticking PARTITIONED BY (ds)
    WITH ('partition.fields.ds.date-formatter' = 'yyyy-MM-dd', 'source.follow-names' = 'true')
    FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = FULL
    AS SELECT to_char(day - 45000, 'YYYY-MM-DD') AS ds FROM marts.staged;
SET client_min_messages = warning;
DROP TABLE clicks CASCADE;
DROP MATERIALIZED TABLE marts.staged CASCADE;
DROP SCHEMA marts CASCADE;
RESET client_min_messages;
DROP TABLE clicks;

-- A new query has nulls in frozen rows. CREATE OR ALTER keeps a condition that it does not mention.
ALTER MATERIALIZED TABLE counts AS SELECT day, count(*) AS n, sum(amount) FROM sales GROUP BY day;
CREATE OR ALTER MATERIALIZED TABLE whole REFRESH_MODE = FULL AS SELECT day, count(*) AS n, sum(amount) FROM sales GROUP BY day;
SELECT caught_up('counts', 'whole');

-- The condition stays on its column as columns move, and get other names and types.
ALTER MATERIALIZED TABLE whole AS SELECT count(*) AS n, day::timestamp FROM sales GROUP BY day;
ALTER TABLE whole RENAME day TO at;
SELECT caught_up('whole'), distbucket.frozen_where('whole');
ALTER MATERIALIZED TABLE whole AS SELECT count(*) AS n FROM sales GROUP BY day;
ALTER MATERIALIZED TABLE whole AS SELECT count(*) AS n, day::text AS at FROM sales GROUP BY day;
ALTER MATERIALIZED TABLE whole AS SELECT count(*)::text::date AS n, day::timestamp AS at FROM sales GROUP BY day;
ALTER TABLE whole RENAME at TO day;
ALTER MATERIALIZED TABLE whole AS SELECT day, count(*) AS n, sum(amount) FROM sales GROUP BY day;

-- No data-only restore may add to frozen rows.
ALTER TABLE whole DISABLE TRIGGER ALL;

-- Thawing warns of what will go, and freezing more does not.
ALTER MATERIALIZED TABLE counts SET FROZEN WHERE (day < current_date - 5);
ALTER MATERIALIZED TABLE counts SET FROZEN WHERE (day < '2130-01-02');
CREATE OR ALTER MATERIALIZED TABLE whole REFRESH_MODE = FULL FROZEN WHERE (day < '2130-01-02')
    AS SELECT day, count(*) AS n, sum(amount) FROM sales GROUP BY day;
SELECT caught_up('counts', 'whole');
ALTER MATERIALIZED TABLE daily DROP FROZEN;
SELECT caught_up('daily');
ALTER MATERIALIZED TABLE daily DROP FROZEN;
DROP MATERIALIZED TABLE total, daily, counts, whole;

-- A part of a table that has not been filled brings the first fill.
CREATE MATERIALIZED TABLE unfilled REFRESH_MODE = FULL FROZEN WHERE (true) AS SELECT DISTINCT day FROM sales WITH NO DATA;
ALTER MATERIALIZED TABLE unfilled REFRESH WHERE day = '2130-01-02';
SELECT caught_up('unfilled');
DROP MATERIALIZED TABLE unfilled;

-- Under a key, a row takes the update that freezes it, and no later one. Without, each version is judged by itself.
CREATE TABLE orders (id int PRIMARY KEY, state text);
INSERT INTO orders VALUES (1, 'open'), (2, 'closed'), (3, NULL);
CREATE FUNCTION is_closed(state text) RETURNS boolean IMMUTABLE RETURN state = 'closed';
CREATE MATERIALIZED TABLE keyless FROZEN WHERE (is_closed(state)) AS TABLE orders;
CREATE MATERIALIZED TABLE keyed (PRIMARY KEY (id)) FROZEN WHERE (is_closed(state)) AS TABLE orders;
CREATE MATERIALIZED TABLE keyed_full (PRIMARY KEY (id) NOT ENFORCED) REFRESH_MODE = FULL FROZEN WHERE (is_closed(state)) AS TABLE orders;
UPDATE orders SET state = CASE state WHEN 'open' THEN 'closed' ELSE 'open' END;
SELECT caught_up('keyless');
SELECT caught_up('keyed', 'keyed_full');
ALTER MATERIALIZED TABLE keyed REFRESH WHERE state = 'closed';
ALTER MATERIALIZED TABLE keyed_full REFRESH WHERE state = 'closed';
SELECT caught_up('keyed', 'keyed_full');

-- That holds in a refresh of the rows that it leaves or joins, and in a full one.
INSERT INTO orders VALUES (4, 'open'), (5, 'open'), (6, 'open');
SELECT caught_up('keyed', 'keyed_full');
UPDATE orders SET state = 'closed' WHERE id = 4;
ALTER MATERIALIZED TABLE keyed_full REFRESH WHERE state = 'open';
UPDATE orders SET state = 'closed' WHERE id = 5;
ALTER MATERIALIZED TABLE keyed_full REFRESH WHERE state = 'closed';
SELECT contents('keyed_full');
UPDATE orders SET state = 'closed' WHERE id = 6;
ALTER MATERIALIZED TABLE keyed REFRESH;
SELECT caught_up('keyed', 'keyed_full');
TABLE ranges;

-- An order that no refresh has seen open is not added, but reported.
DELETE FROM orders WHERE id > 3;
INSERT INTO orders VALUES (7, 'closed');
SELECT caught_up('keyed', 'keyed_full');
TABLE ranges;
DELETE FROM orders WHERE id = 7;

-- So is any row that freezes by an update, if no key follows it. A purge is not, nor a row that was frozen at first.
CREATE TABLE bills (id int PRIMARY KEY, is_paid boolean);
INSERT INTO bills VALUES (1, true), (2, true), (3, false), (4, false);
SET client_min_messages = warning;
CREATE MATERIALIZED TABLE paid FROZEN WHERE (is_paid) AS TABLE bills;
CREATE MATERIALIZED TABLE paid_full REFRESH_MODE = FULL FROZEN WHERE (is_paid) AS TABLE bills;
RESET client_min_messages;
CREATE VIEW paid_ranges AS SELECT table_name, refresh_where FROM distbucket.materialized_tables
    WHERE table_name::text ~ '^paid' ORDER BY table_name::text;
DELETE FROM bills WHERE id IN (1, 4);
SELECT caught_up('paid', 'paid_full');
TABLE paid_ranges;
INSERT INTO bills VALUES (1, true);
UPDATE bills SET is_paid = true WHERE id = 3;
SELECT caught_up('paid', 'paid_full');
TABLE paid_ranges;
ALTER MATERIALIZED TABLE paid REFRESH WHERE is_paid;
ALTER MATERIALIZED TABLE paid_full REFRESH WHERE is_paid;
SELECT caught_up('paid', 'paid_full');
TABLE paid_ranges;
DROP VIEW paid_ranges;
DROP MATERIALIZED TABLE paid, paid_full;
DROP TABLE bills;

-- A null is a key like any other under NULLS NOT DISTINCT.
CREATE TABLE tickets AS SELECT NULL::int AS id, 'open' AS state;
CREATE MATERIALIZED TABLE null_key FROZEN WHERE (state = 'closed') AS TABLE tickets;
CREATE UNIQUE INDEX ON null_key (id) NULLS NOT DISTINCT;
UPDATE tickets SET state = 'closed';
SELECT caught_up('null_key');
UPDATE tickets SET state = 'open';
SELECT caught_up('null_key');
DROP MATERIALIZED TABLE null_key;
DROP TABLE tickets;

-- CREATE OR ALTER gives a table its own store at once, and a source's new type reaches frozen rows.
CREATE MATERIALIZED TABLE per_id AS SELECT id, count(*) FROM orders GROUP BY id;
CREATE OR ALTER MATERIALIZED TABLE per_id FROZEN WHERE (id < 2) AS SELECT id, count(*) FROM orders GROUP BY id;
DELETE FROM orders WHERE id = 1;
SELECT caught_up('per_id');
SELECT kind FROM latest WHERE table_name = 'per_id'::regclass;
ALTER TABLE orders ALTER id TYPE bigint;
SELECT caught_up('per_id');
DROP MATERIALIZED TABLE per_id;

-- The condition follows renames, and holds on to what it uses.
ALTER FUNCTION is_closed RENAME TO is_done;
ALTER MATERIALIZED TABLE keyless RENAME TO renamed;
SELECT DISTINCT frozen_where FROM distbucket.materialized_tables;
DROP MATERIALIZED TABLE keyed, keyed_full;
DROP FUNCTION is_done;
DROP FUNCTION is_done CASCADE;
SELECT contents('renamed'), count(*) FROM distbucket.materialized_tables;
DROP MATERIALIZED TABLE renamed;
DROP FUNCTION is_done;

-- Frozen rows let a table with a date formatter leave FULL mode, and outlast its REFRESH.
CREATE MATERIALIZED TABLE ticking PARTITIONED BY (ds) WITH ('partition.fields.ds.date-formatter' = 'yyyy-MM-dd')
    FRESHNESS = INTERVAL '1' DAY FROZEN WHERE (ds < to_char(current_date - 7, 'YYYY-MM-DD'))
    AS SELECT to_char(day - 45000, 'YYYY-MM-DD') AS ds, count(*) FROM sales GROUP BY 1;
DELETE FROM sales;
ALTER MATERIALIZED TABLE ticking REFRESH;
ALTER MATERIALIZED TABLE ticking SET REFRESH_MODE = CONTINUOUS;
CALL distbucket.catch_up('ticking');
SELECT count(*) FROM ticking;
DROP MATERIALIZED TABLE ticking;

-- Refusals.
CREATE MATERIALIZED TABLE copy AS TABLE sales;
\set VERBOSITY terse
SELECT format('ALTER MATERIALIZED TABLE copy SET FROZEN WHERE %s', condition) FROM unnest(ARRAY[
    'day < current_date', '(amount)', '(nothing)', '(day > current_date)', '(day = current_date)', '(NOT day < current_date)',
    '((day < current_date) IS TRUE)', '(day < clock_timestamp())', '(age(day) > ''7 days'')', '(current_user = ''x'')',
    '(day < (SELECT current_date))', '(xmin = 1)', '(copy IS NULL)', '(sum(amount) > 0)', '(day < current_date + NULL::int)',
    '(true) OR true']) condition \gexec
ALTER MATERIALIZED TABLE copy REFRESH WHERE;
ALTER MATERIALIZED TABLE copy REFRESH WHERE true GROUP BY 1;
ALTER MATERIALIZED TABLE copy REFRESH WHERE random() < 0.5;
CREATE MATERIALIZED TABLE twice FROZEN WHERE (true) FROZEN WHERE (true) AS TABLE sales;
SELECT frozen_where IS NULL FROM distbucket.materialized_tables;

DROP MATERIALIZED TABLE copy;
DROP VIEW latest, ranges;
DROP FUNCTION contents, caught_up;
DROP TABLE sales, orders;
