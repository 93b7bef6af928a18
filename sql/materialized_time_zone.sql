-- A table keeps the time zone that it was created in, until the property changes it.
\i test/lib/verify.sql
CREATE TABLE events AS SELECT timestamptz '2026-01-01 00:00+00' + i * interval '1 hour' AS at FROM generate_series(0, 47) i;
CREATE FUNCTION counts() RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT array_agg(n ORDER BY day) FROM daily)::text || ' ' ||
           substring((SELECT distbucket.show('SHOW CREATE MATERIALIZED TABLE daily')) FROM 'WITH \([^)]*\)');
END $$;
SET TimeZone = 'UTC';
CREATE MATERIALIZED TABLE daily AS SELECT at::date AS day, count(*) AS n FROM events GROUP BY 1;
SELECT counts();

SET TimeZone = 'America/Los_Angeles';
ALTER MATERIALIZED TABLE daily AS SELECT at::date AS day, count(*) AS n, count(at) AS m FROM events GROUP BY 1;
SELECT counts();

-- A literal is read in the table's zone.
\set query 'SELECT at::date AS day, count(*) AS n, count(at) AS m FROM events WHERE at >= ''2026-01-01 04:00'' GROUP BY 1'
CREATE OR ALTER MATERIALIZED TABLE daily AS :query;
SELECT counts();

ALTER MATERIALIZED TABLE daily SET ('time-zone' = 'Asia/Tokyo', 'note' = 'x');
SELECT counts();
CREATE OR ALTER MATERIALIZED TABLE daily WITH ('time-zone' = 'UTC') AS :query;
SELECT counts();
ALTER MATERIALIZED TABLE daily SET ('time-zone' = 'Atlantis');
ALTER MATERIALIZED TABLE daily RESET ('time-zone');

-- SHOW CREATE gives the same table back in another zone.
SELECT distbucket.show('SHOW CREATE MATERIALIZED TABLE daily') AS statement \gset
DROP MATERIALIZED TABLE daily;
:statement;
SELECT counts();
SHOW TimeZone;

-- A number is an offset to the east, for the ticks as for the query.
CREATE MATERIALIZED TABLE ticking PARTITIONED BY (day) WITH ('partition.fields.day.date-formatter' = 'yyyy-MM-dd')
    FRESHNESS = INTERVAL '1' DAY AS :query;
ALTER MATERIALIZED TABLE ticking SET ('time-zone' = '8');
ALTER MATERIALIZED TABLE ticking REFRESH;
SELECT (next_refresh AT TIME ZONE 'UTC')::time FROM distbucket.materialized_tables WHERE table_name = 'ticking'::regclass;
DROP TABLE ticking;
SET TIME ZONE INTERVAL '-03:30' HOUR TO MINUTE;
CREATE MATERIALIZED TABLE ticking PARTITIONED BY (day) WITH ('partition.fields.day.date-formatter' = 'yyyy-MM-dd')
    FRESHNESS = INTERVAL '1' DAY AS :query;
SET TimeZone = 'UTC';
SELECT next_refresh::time FROM distbucket.materialized_tables WHERE table_name = 'ticking'::regclass;
