-- Materialized tables in the states that an update or a restore must not disturb: see 011_release_0_1.pl.
-- Every released version runs this file.
\set fast 'FRESHNESS = INTERVAL ''1'' SECOND'
\set by_day 'PARTITIONED BY (ds) WITH (''partition.fields.ds.date-formatter'' = ''yyyy-MM-dd'')'

CREATE EXTENSION distbucket;
GRANT CREATE ON SCHEMA public TO alice;
SET ROLE alice;

CREATE TABLE sales (shop int, amount int, at timestamptz DEFAULT '2020-01-01 20:00+00');
INSERT INTO sales VALUES (1, 1), (2, 1);

CREATE MATERIALIZED TABLE suspended :fast REFRESH_MODE = CONTINUOUS AS SELECT sum(amount) FROM sales;
ALTER MATERIALIZED TABLE suspended SUSPEND;

-- A row that is deleted from either, even for a moment, takes its note along.
CREATE MATERIALIZED TABLE totals (PRIMARY KEY (shop)) :fast REFRESH_MODE = CONTINUOUS AS
    SELECT shop, sum(amount) FROM sales GROUP BY shop;
CREATE MATERIALIZED TABLE full_totals (PRIMARY KEY (shop)) :fast REFRESH_MODE = FULL AS
    SELECT shop, sum(amount) FROM sales GROUP BY shop;
CREATE TABLE notes (total int REFERENCES totals ON DELETE CASCADE, full_total int REFERENCES full_totals ON DELETE CASCADE);
INSERT INTO notes VALUES (1, NULL), (NULL, 1);

SET TimeZone = 'Asia/Tokyo';
CREATE MATERIALIZED TABLE in_tokyo :fast REFRESH_MODE = CONTINUOUS AS SELECT at::date, sum(amount) FROM sales GROUP BY 1;
RESET TimeZone;

-- These two hold days that their source has lost.
CREATE TABLE events (ds text, n int);
INSERT INTO events VALUES ('2020-01-01', 1), ('2020-01-02', 2);
CREATE MATERIALIZED TABLE daily :by_day FRESHNESS = INTERVAL '1' DAY AS TABLE events;
CREATE MATERIALIZED TABLE ticking :by_day :fast REFRESH_MODE = FULL AS TABLE events;
DELETE FROM events;

-- 0.1 infers FULL for these. Later versions can maintain the first, but must keep the second's days, and cannot
-- compute the third's subquery for all shops.
CREATE MATERIALIZED TABLE rolled_up :fast AS SELECT shop, sum(amount) FROM sales WHERE at < now() GROUP BY ROLLUP (shop);
INSERT INTO events VALUES ('2020-01-01', 1), ('2020-01-02', 2);
CREATE MATERIALIZED TABLE until_today :by_day :fast AS SELECT * FROM events WHERE ds <= to_char(current_date, 'YYYY-MM-DD');
DELETE FROM events;
CREATE MATERIALIZED TABLE first_shop :fast AS
    SELECT sum FROM (SELECT shop, sum(amount / (2 - shop)) FROM sales WHERE at < now() GROUP BY shop) shops WHERE shop = 1;

CREATE TABLE divisors AS SELECT 1 AS n;
CREATE MATERIALIZED TABLE failing :fast REFRESH_MODE = CONTINUOUS AS SELECT 6 / n AS quotient FROM divisors;
INSERT INTO divisors VALUES (0);

CREATE TABLE exported (gone int, id int, tags ARRAY<int>) DISTRIBUTED BY (id) INTO 2 WITH ('bucket.function' = 'iceberg');
CALL distbucket.keep_iceberg_ids('exported');
ALTER TABLE exported DROP gone;

-- Adds a sale, and an event for whichever day the next tick is in.
CREATE PROCEDURE write() BEGIN ATOMIC
    INSERT INTO sales VALUES (1, 1);
    INSERT INTO events SELECT to_char(current_date + days, 'YYYY-MM-DD'), sum(amount) FROM sales, generate_series(0, 1) days
    GROUP BY days;
END;

CREATE VIEW lagging AS
SELECT name FROM (VALUES ('totals', (SELECT sum(sum) FROM totals)),
                         ('full_totals', (SELECT sum(sum) FROM full_totals)),
                         ('in_tokyo', (SELECT sum FROM in_tokyo WHERE at = '2020-01-02')),
                         ('ticking', (SELECT max(n) FROM ticking))) shown (name, total)
WHERE total IS DISTINCT FROM (SELECT sum(amount) FROM sales);
