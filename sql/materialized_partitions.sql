-- Partitions follow the rows, and are refreshed one at a time by hand or on ticks.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
SET TimeZone = 'UTC';
CREATE TABLE source (region text, year int, amount int);
INSERT INTO source VALUES ('east', 1, 1), ('east', 2, 2), ('it''s; west', 1, 3), (NULL, 1, 4);
CREATE MATERIALIZED TABLE sums PARTITIONED BY (region, year) REFRESH_MODE = FULL
    AS SELECT region, year, sum(amount) FROM source GROUP BY region, year;
CREATE VIEW contents AS SELECT string_agg(sums::text, ' ' ORDER BY region, year) FROM sums;
SELECT count(*) FROM pg_partition_tree('sums') WHERE isleaf;

UPDATE source SET amount = amount * 10;
INSERT INTO source VALUES ('north', 3, 5);
ALTER MATERIALIZED TABLE sums REFRESH PARTITION (region = 'east', year = 2);
TABLE contents;
ALTER MATERIALIZED TABLE sums REFRESH PARTITION (region = NULL);
TABLE contents;
ALTER MATERIALIZED TABLE sums REFRESH PARTITION (year = 3);
TABLE contents;
DELETE FROM source WHERE region LIKE '%west';
ALTER MATERIALIZED TABLE sums REFRESH PARTITION (region = 'it''s; west');
TABLE contents;
SELECT kind, rows_inserted, rows_deleted FROM distbucket.refresh_history ORDER BY started_at;
ALTER MATERIALIZED TABLE sums REFRESH PARTITION (sum = 1);
ALTER MATERIALIZED TABLE sums REFRESH PARTITION (year = 'x');

-- Only that partition's share of the source is read: the other rows would fail.
CREATE MATERIALIZED TABLE ratios PARTITIONED BY (year) REFRESH_MODE = FULL
    AS SELECT year, sum(100 / amount) FROM source GROUP BY year;
UPDATE source SET amount = CASE year WHEN 2 THEN 50 ELSE 0 END;
ALTER MATERIALIZED TABLE ratios REFRESH PARTITION (year = 2);
SELECT * FROM ratios WHERE year = 2;
ALTER MATERIALIZED TABLE ratios REFRESH;

CREATE MATERIALIZED TABLE bad PARTITIONED BY (year)
    WITH ('partition.fields.year.date-formatter' = 'yyyy') REFRESH_MODE = FULL AS TABLE source;
ALTER MATERIALIZED TABLE sums SET ('partition.fields.region.date-formatter' = 'yyyy-QQ');
ALTER MATERIALIZED TABLE sums SET ('partition.fields.sum.date-formatter' = 'yyyy');

-- A formatter that is set later applies from the next tick.
ALTER MATERIALIZED TABLE sums SET FRESHNESS = INTERVAL '100000' DAY;
ALTER MATERIALIZED TABLE sums SET ('partition.fields.region.date-formatter' = 'yyyy');
SET statement_timeout = '60s';
CALL distbucket.catch_up('sums');
RESET statement_timeout;
TABLE contents;
