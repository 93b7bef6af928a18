-- A comparison with an uncorrelated scalar subquery reads only the rows that its value moves across.
\i test/lib/verify.sql
\i test/lib/work.sql

CREATE TABLE scores (id int PRIMARY KEY, points int, filler char(100) DEFAULT '') WITH (autovacuum_enabled = off);
CREATE TABLE bars (name text, height numeric) WITH (autovacuum_enabled = off);
INSERT INTO scores SELECT i, i FROM generate_series(1, 5000) i;
INSERT INTO bars VALUES ('pass', 4000);
ANALYZE scores, bars;

BEGIN;
CALL keep('SELECT id FROM scores WHERE points > (SELECT avg(points) FROM scores)');
SELECT distbucket.explain_refresh('kept');
ROLLBACK;

CREATE INDEX ON scores (points);
BEGIN;
CALL keep('SELECT id FROM scores WHERE points > (SELECT avg(points) FROM scores)');
SELECT reads('INSERT INTO scores VALUES (5001, 17500)', 3, 1, 12);
SELECT reads('DELETE FROM scores WHERE id = 5001', 3, 1, 12);
ROLLBACK;

-- Equality reads the old and the new value, and nothing between them.
BEGIN;
CALL keep('SELECT id FROM scores WHERE (SELECT max(height)::int FROM bars) = points');
SELECT reads('UPDATE bars SET height = 10', 4, 2, 10);
ROLLBACK;

-- In HAVING, the range is of the stored groups.
BEGIN;
CALL keep('SELECT id FROM scores GROUP BY id HAVING sum(points) > (SELECT max(height) FROM bars)');
SELECT reads('UPDATE bars SET height = 4002', 1, 1, 14);
ROLLBACK;
BEGIN;
CALL keep('SELECT id FROM scores GROUP BY id HAVING sum(points::numeric(12, 2)) > (SELECT max(height) FROM bars)');
SELECT reads('UPDATE bars SET height = 4002', 1, 1, 14);
ROLLBACK;

-- The subquery may lose its row, or give what no integer holds.
SET distbucket.full_refresh_fallback = off;
CREATE MATERIALIZED TABLE passed REFRESH_MODE = CONTINUOUS AS
SELECT count(*) FILTER (WHERE points >= (SELECT height FROM bars WHERE name = 'pass')) AS passed,
       count(*) FILTER (WHERE points < (SELECT height / 2 FROM bars WHERE name = 'pass')) AS far_off,
       count(*) FILTER (WHERE points <> (SELECT height FROM bars WHERE name = 'pass')) AS not_just FROM scores;
UPDATE bars SET height = 3998.5;
UPDATE scores SET points = 3999 WHERE id = 1;
SELECT verify();
UPDATE bars SET height = 'NaN';
SELECT verify();
UPDATE bars SET height = -1e30;
SELECT verify();
DELETE FROM bars;
SELECT verify();
INSERT INTO bars VALUES ('pass', 7), ('other', 8);
SELECT verify();
TABLE passed;

-- A second row is the query's error.
UPDATE bars SET name = 'pass';
CALL distbucket.catch_up('passed');
DELETE FROM bars WHERE height = 7;
SELECT verify(allow_full => true);

-- If a large part of the rows cross, a full refresh is cheaper.
RESET distbucket.full_refresh_fallback;
UPDATE bars SET height = 5000;
SELECT verify(allow_full => true);
SELECT kind, reason FROM distbucket.refresh_history WHERE table_name = 'passed'::regclass ORDER BY started_at DESC LIMIT 1;
