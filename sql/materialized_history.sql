-- The older partitions of a table with a date formatter outlast the rows of its source.
\i test/lib/verify.sql

-- A zone where it is about noon, so that no tick comes during the test.
SELECT format('AAA%s', extract(hour FROM now() AT TIME ZONE 'UTC') - 12) AS zone \gset
SET TimeZone = :'zone';
CREATE TABLE raw (ds date, v int);
\set formatter 'WITH (''partition.fields.ds.date-formatter'' = ''yyyy-MM-dd'')'
\set daily 'PARTITIONED BY (ds) ' :formatter ' FRESHNESS = INTERVAL ''1'' DAY'
INSERT INTO raw SELECT current_date - i, 1 FROM generate_series(0, 3) i;
CREATE MATERIALIZED TABLE h :daily AS SELECT ds, count(*) AS n FROM raw GROUP BY ds;
CREATE FUNCTION days() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL distbucket.catch_up('h');
    RETURN (SELECT string_agg(concat(current_date - ds, ':', to_jsonb(h) - 'ds'), ' ' ORDER BY ds DESC) FROM h);
END $$;
DELETE FROM raw WHERE ds < current_date - 1;

-- catch_up brings the current partition up to date, and no other.
INSERT INTO raw TABLE raw;
SELECT days();

ALTER MATERIALIZED TABLE h SET FRESHNESS = INTERVAL '10' MINUTE;
SELECT refresh_mode, mode_reason FROM distbucket.materialized_tables;
SELECT days();
ALTER MATERIALIZED TABLE h SET FRESHNESS = INTERVAL '7' DAY;
SELECT days();

-- New columns are null in older partitions.
ALTER MATERIALIZED TABLE h AS SELECT ds, count(*) AS n, sum(v) AS s FROM raw GROUP BY ds;
SELECT days();
CREATE OR ALTER MATERIALIZED TABLE h PARTITIONED BY (ds) :formatter FRESHNESS = INTERVAL '1' MINUTE
    AS SELECT ds, count(*) AS n, sum(v) AS s, min(v) AS m FROM raw GROUP BY ds WITH NO DATA;
SELECT days();

ALTER TABLE h DISABLE TRIGGER USER;
ALTER TABLE h ENABLE TRIGGER USER;
ALTER MATERIALIZED TABLE h SUSPEND;
ALTER MATERIALIZED TABLE h RESUME;
ALTER MATERIALIZED TABLE h ADD DISTRIBUTION BY (n) INTO 2;
SELECT days();

-- Each way out of being refreshed by partition is refused while it would cost a row.
\set VERBOSITY default
ALTER MATERIALIZED TABLE h SET REFRESH_MODE = CONTINUOUS;
\set VERBOSITY terse
ALTER MATERIALIZED TABLE h RESET ('partition.fields.ds.date-formatter');
ALTER TABLE h RESET ('partition.fields.ds.date-formatter');
CREATE OR ALTER MATERIALIZED TABLE h FRESHNESS = INTERVAL '1' DAY
    AS SELECT ds, count(*) AS n, sum(v) AS s, min(v) AS m FROM raw GROUP BY ds;
BEGIN;
DROP TRIGGER distbucket_layout ON h;
SELECT days();
ROLLBACK;
BEGIN;
SAVEPOINT undone;
ALTER MATERIALIZED TABLE h REFRESH;
ROLLBACK TO undone;
ALTER MATERIALIZED TABLE h SET REFRESH_MODE = CONTINUOUS;
ROLLBACK;
SELECT days();

-- A typed REFRESH gives the history up.
BEGIN;
ALTER MATERIALIZED TABLE h REFRESH;
DELETE FROM raw WHERE ds < current_date;
ALTER MATERIALIZED TABLE h SET REFRESH_MODE = CONTINUOUS;
COMMIT;
SELECT days();

-- With nothing to lose, nothing is refused.
ALTER MATERIALIZED TABLE h SET REFRESH_MODE = FULL;
ALTER MATERIALIZED TABLE h RESET ('partition.fields.ds.date-formatter');
DELETE FROM raw;
SELECT days();

-- A fill is complete up to its own time, however long ago the latest tick was.
DROP TABLE h;
INSERT INTO raw SELECT current_date - i, 1 FROM generate_series(0, 3) i;
CREATE MATERIALIZED TABLE h PARTITIONED BY (ds) :formatter FRESHNESS = INTERVAL '100000' DAY AS TABLE raw;
DELETE FROM raw WHERE ds < current_date;
ALTER MATERIALIZED TABLE h AS SELECT *, 1 AS w FROM raw;
ALTER MATERIALIZED TABLE h SET FRESHNESS = INTERVAL '1' DAY;
SELECT days();

-- On a clock 13 hours behind, it is still yesterday.
SELECT format('AAA%s', extract(hour FROM now() AT TIME ZONE 'UTC') + 1) AS west \gset
\set VERBOSITY default
ALTER MATERIALIZED TABLE h SET ('time-zone' = :'west');
\set VERBOSITY terse
CREATE OR ALTER MATERIALIZED TABLE h PARTITIONED BY (ds)
    WITH ('partition.fields.ds.date-formatter' = 'yyyy-MM-dd', 'time-zone' = :'west')
    FRESHNESS = INTERVAL '1' DAY AS SELECT *, 1 AS w FROM raw;
SELECT days();

-- Yesterday may be opened again while the source has it. On the way back it is not passed over.
INSERT INTO raw VALUES (current_date - 1, 1);
ALTER MATERIALIZED TABLE h REFRESH PARTITION (ds = current_date - 1);
ALTER MATERIALIZED TABLE h SET ('time-zone' = :'west');
INSERT INTO raw VALUES (current_date - 1, 2);
ALTER MATERIALIZED TABLE h SET ('time-zone' = :'zone');
CALL distbucket.catch_up('h');
SELECT current_date - ds, count(*) FROM h GROUP BY 1 ORDER BY 1;

-- Formatters may change as long as no tick can then reach a purged row.
CREATE TABLE parts AS
    SELECT to_char(at, 'YYYY') AS y, to_char(at, 'MM/DD') AS md, to_char(at, 'HH24') AS hr
    FROM unnest(ARRAY[now(), now() - interval '2 hours', now() - interval '2 years']) at;
\set y '''partition.fields.y.date-formatter'''
\set md '''partition.fields.md.date-formatter'''
\set hr '''partition.fields.hr.date-formatter'''
CREATE MATERIALIZED TABLE hours PARTITIONED BY (y, md, hr) WITH (:y = 'yyyy', :md = 'MM/dd', :hr = 'HH')
    FRESHNESS = INTERVAL '1' DAY AS TABLE parts;
DELETE FROM parts WHERE y < to_char(now(), 'YYYY');
ALTER MATERIALIZED TABLE hours RESET (:y);
BEGIN;
ALTER MATERIALIZED TABLE hours RESET (:hr);
ALTER MATERIALIZED TABLE hours SET (:hr = 'HH');
ALTER MATERIALIZED TABLE hours SET (:y = 'yyyy.');
ROLLBACK;
DELETE FROM parts WHERE hr = (SELECT min(hr) FROM parts);
ALTER MATERIALIZED TABLE hours RESET (:hr);
CREATE OR ALTER MATERIALIZED TABLE hours PARTITIONED BY (y) WITH (:y = 'yyyy') FRESHNESS = INTERVAL '1' DAY AS TABLE parts;
CALL distbucket.catch_up('hours');
SELECT count(*) FROM hours;
BEGIN;
ALTER MATERIALIZED TABLE hours REFRESH;
ALTER MATERIALIZED TABLE hours RESET (:y, :md);
COMMIT;
SELECT count(*) FROM hours;

-- In CONTINUOUS mode a formatter is unused, and draws a notice.
CREATE TABLE dated AS SELECT i AS id, '2030-01-0' || 1 + i % 2 AS ds FROM generate_series(1, 10) i;
SET client_min_messages = notice;
CREATE MATERIALIZED TABLE by_date PARTITIONED BY (ds) WITH ('partition.fields.ds.date-formatter' = 'yyyy-MM-dd')
    AS TABLE dated;
ALTER MATERIALIZED TABLE by_date REFRESH PARTITION (ds = '2030-01-01');
ALTER MATERIALIZED TABLE by_date SET REFRESH_MODE = FULL;
ALTER MATERIALIZED TABLE by_date REFRESH PARTITION (ds = '2030-01-01');
ALTER MATERIALIZED TABLE by_date SET REFRESH_MODE = CONTINUOUS;
DROP TABLE by_date, dated;
