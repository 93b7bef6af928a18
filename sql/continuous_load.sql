-- A large batch of inserts is not consolidated, unless a delete turns up in it.
\i test/lib/verify.sql
CREATE TABLE kinds AS SELECT generate_series(0, 2) AS kind;
CREATE TABLE events (kind int, note text);
CREATE MATERIALIZED TABLE notes REFRESH_MODE = CONTINUOUS AS SELECT note FROM events WHERE note IS NOT NULL;
CREATE MATERIALIZED TABLE counts REFRESH_MODE = CONTINUOUS
    AS SELECT kind, count(*), sum(100 / kind) FROM events JOIN kinds USING (kind) GROUP BY kind;

-- Its rows repeat, and some have a value that is compressed, or out of line.
CREATE VIEW batch AS
SELECT 1 + i % 2, CASE i WHEN 1 THEN repeat('x', 9000)
                         WHEN 2 THEN (SELECT string_agg(md5(j::text), '') FROM generate_series(1, 300) j) END
FROM generate_series(1, 10000) i;
INSERT INTO events TABLE batch;
SELECT verify();

-- The row that would divide by zero cancels out.
INSERT INTO events VALUES (0, 'gone');
INSERT INTO events TABLE batch;
DELETE FROM events WHERE kind = 0 OR length(note) = 9000;
SELECT verify();
