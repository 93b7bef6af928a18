-- Aggregates that are kept as counts and exact sums: their values, and that none rereads its group.
\i test/lib/verify.sql
\i test/lib/work.sql

-- Ten devices with 300 readings each. The floats add up without rounding, so PostgreSQL's sums are exact.
CREATE TABLE readings (id int PRIMARY KEY, device int, n int, amount numeric(12, 2), f float8, r float4,
                       took interval, ok boolean, label text) WITH (autovacuum_enabled = off);
INSERT INTO readings
SELECT i, i % 10, i % 77, i * 1.01, i / 8.0, i % 64 / 4.0, make_interval(0, i % 14, 0, -i % 40, i, 0, i / 1000.0), i > 1, 'l' || i % 33
FROM generate_series(1, 3000) i;
ANALYZE readings;

-- DISTINCT reads the stored value and the stored group.
BEGIN;
CALL keep('SELECT device, count(DISTINCT n) FROM readings GROUP BY device');
SELECT distbucket.explain_refresh('kept');
SELECT reads('INSERT INTO readings (id, device, n) VALUES (3001, 1, 1)', 0, 0, 2, writes => false);
SELECT reads('INSERT INTO readings (id, device, n) VALUES (3002, 2, 100)', 0, 0, 2);
SELECT reads('DELETE FROM readings WHERE device = 3 AND n = 3', 0, 0, 3);
SELECT reads('INSERT INTO readings (id) VALUES (3003)', 0, 0, 0);
ROLLBACK;
BEGIN;
CALL keep($$SELECT device, count(*), count(DISTINCT label) FILTER (WHERE ok) AS labels, sum(DISTINCT n), avg(DISTINCT n),
                   sum(DISTINCT f) AS f, stddev(DISTINCT amount), sum(took) AS took FROM readings GROUP BY device$$);
SELECT reads('DELETE FROM readings WHERE id = 14', 0, 0, 6);
ROLLBACK;
BEGIN;
CALL keep('SELECT count(DISTINCT n), count(DISTINCT label) AS labels FROM readings');
SELECT reads('UPDATE readings SET n = 100 WHERE id = 15', 0, 0, 4);
ROLLBACK;

-- The others read only the stored group.
BEGIN;
CALL keep($$SELECT device, variance(n), var_pop(amount), stddev(id * 1000000007::bigint), stddev_pop(amount), stddev_samp(n::smallint),
                   bool_and(ok), bool_or(NOT ok), every(ok) FILTER (WHERE n = 1), sum(took), avg(took),
                   sum(f) AS f, avg(f) AS mean, sum(r) AS r, avg(r) AS mean_r, round(stddev(f)::numeric, 6)
            FROM readings GROUP BY device$$);
SELECT distbucket.explain_refresh('kept');
SELECT reads('DELETE FROM readings WHERE id = 1', 0, 0, 2);
SELECT reads('INSERT INTO readings (id, device) VALUES (3001, 10)', 0, 0, 0);
SELECT reads($$INSERT INTO readings VALUES (3002, 10, 1, 1, 1, 1, '2562047787:00:54.775807', true)$$, 0, 0, 3);
SELECT reads($$INSERT INTO readings VALUES (3003, 10, 1, 1, 1, 1, '-13 months 1 day -0.000001 s', false)$$, 0, 0, 4);
SELECT reads($$UPDATE readings SET f = 'Infinity', r = '-Infinity' WHERE id = 2$$, 0, 0, 2);
SELECT reads($$UPDATE readings SET f = '-Infinity', r = 'NaN' WHERE id = 12$$, 0, 0, 3);
SELECT reads('DELETE FROM readings WHERE id = 2', 0, 0, 4);
SELECT reads('DELETE FROM readings WHERE id = 12', 0, 0, 4);
ROLLBACK;

-- A numeric's scale, NaN and infinities give what PostgreSQL gives, though the group may be read.
CREATE TABLE numbers (k int, n numeric);
CREATE MATERIALIZED TABLE spreads REFRESH_MODE = CONTINUOUS AS
SELECT k, var_samp(n), var_pop(n), stddev_samp(n), stddev_pop(n) FROM numbers GROUP BY k;
INSERT INTO numbers SELECT i % 40, round(sin(i)::numeric * 10::numeric ^ (i % 40 - 10), i % 23) FROM generate_series(1, 160) i;
INSERT INTO numbers VALUES (1, 'NaN'), (2, 'Infinity'), (3, '-Infinity'), (40, 'NaN'), (41, 1.0), (41, 1.00), (42, NULL);
SELECT verify();
DELETE FROM numbers WHERE scale(n) > 12 OR scale(n) IS NULL;
SELECT verify();
DROP MATERIALIZED TABLE spreads;

-- Intervals may be infinite from PostgreSQL 17 on.
CREATE TABLE waits (k int, took interval);
CREATE MATERIALIZED TABLE waited REFRESH_MODE = CONTINUOUS AS SELECT k, sum(took), avg(took) FROM waits GROUP BY k;
INSERT INTO waits VALUES (1, '1 day'), (2, '1 hour');
INSERT INTO waits SELECT k, took::text::interval FROM (VALUES (1, 'infinity'), (2, '-infinity'), (3, 'infinity')) v (k, took)
WHERE current_setting('server_version_num')::int >= 170000;
SELECT verify();
DELETE FROM waits WHERE NOT isfinite(took);
SELECT verify();
DROP MATERIALIZED TABLE waited;

-- Floats are added exactly, whatever their order and whatever has come and gone.
CREATE TABLE floats (k text, f float8);
CREATE MATERIALIZED TABLE sums REFRESH_MODE = CONTINUOUS AS SELECT k, sum(f), avg(f), var_pop(f) FILTER (WHERE abs(f) < 1e100) FROM floats GROUP BY k;
CREATE MATERIALIZED TABLE recomputed REFRESH_MODE = CONTINUOUS AS SELECT k, sum(f), mode() WITHIN GROUP (ORDER BY f) FROM floats GROUP BY k;
INSERT INTO floats SELECT 'tenths', 0.1 FROM generate_series(1, 10);
INSERT INTO floats VALUES ('absorbed', 1e300), ('absorbed', 1), ('absorbed', -1e300), ('gone', 0.3), ('gone', 1e200),
    ('least', 5e-324), ('least', 0), ('least', 0), ('greatest', 1.7976931348623157e308),
    ('past a tie', 9007199254740992), ('past a tie', 1), ('past a tie', 1e-300), ('tie', 9007199254740992), ('tie', 1);
CALL distbucket.catch_up('sums');
CREATE FUNCTION unrelated() RETURNS int RETURN 1;
DELETE FROM floats WHERE f = 1e200;
CALL distbucket.catch_up('sums');
CALL distbucket.catch_up('recomputed');
SELECT * FROM sums ORDER BY k COLLATE "C";
SELECT count(*) FROM sums JOIN recomputed USING (k, sum);
SELECT kind FROM distbucket.refresh_history WHERE table_name = 'sums'::regclass ORDER BY started_at DESC LIMIT 1;
CREATE TABLE incremental AS TABLE sums;
ALTER MATERIALIZED TABLE sums REFRESH;
SELECT s::text FROM sums s EXCEPT SELECT i::text FROM incremental i;
SELECT distbucket.exact_power(0.1, 1), distbucket.exact_power(-1.5, 2), distbucket.exact_power('NaN', 1) IS NULL;
SELECT distbucket.exact_power(1, 3);
