-- ADD, DROP and TRUNCATE PARTITION, with partitions that are not made automatically.
\set SHOW_CONTEXT never
\pset format unaligned
SET DateStyle = ISO;
SET TimeZone = 'Asia/Kolkata';

CREATE TABLE sales (region text, at timestamptz, id int) PARTITIONED BY (region, day(at))
DISTRIBUTED BY (id) INTO 2 WITH ('partition.auto-create' = 'false');
CREATE VIEW partitions AS
SELECT partition, count(DISTINCT relation) AS buckets, array_agg(id ORDER BY id) FILTER (WHERE id > 0) AS ids
FROM distbucket.buckets LEFT JOIN sales s ON s.tableoid = relation
WHERE table_name = 'sales'::regclass GROUP BY 1 ORDER BY 1;

-- A value stands for its partition, and days are those of UTC.
INSERT INTO sales VALUES ('east', '2024-03-02 05:29', 1);
ALTER TABLE sales ADD PARTITION (region = 'east', at = '2024-03-01 23:59:00+00');
ALTER TABLE sales ADD PARTITION ('east', '2024-03-02'), PARTITION (at = date '2024-03-02', region = NULL),
    PARTITION (E'it''s\\;\n"', '2024-03-02');
INSERT INTO sales VALUES ('east', '2024-03-02 05:29', 1), ('east', '2024-03-02 05:30', 2),
    (NULL, '2024-03-02 12:00', 3), (E'it''s\\;\n"', '2024-03-02 12:00', 4);
TABLE partitions;
UPDATE sales SET at = at + '1 day' WHERE id = 2;
INSERT INTO sales VALUES ('east', NULL, 5);
INSERT INTO sales VALUES ('west', 'infinity', 5);

ALTER TABLE sales ADD PARTITION ('west', '2024-03-01'), PARTITION ('east', '2024-03-01 12:00');
ALTER TABLE sales ADD IF NOT EXISTS PARTITION ('east', '2024-03-01');
ALTER TABLE sales ADD PARTITION ('west');
ALTER TABLE sales ADD PARTITION ('west', '2024-03-01', 1);
ALTER TABLE sales ADD PARTITION (region = 'west', id = 1);
ALTER TABLE sales ADD PARTITION ('west', NULL);
ALTER TABLE sales ADD PARTITION ('west', true);
ALTER TABLE sales ADD PARTITION ('west', 'soon');
ALTER TABLE sales ADD PARTITION (repeat('w', 1001), '2024-03-01');
ALTER TABLE sales ADD PARTITION ((SELECT 'west'), '2024-03-01');
ALTER TABLE sales DROP PARTITION ('east', '2024-03-01'), PARTITION ('west', '2024-03-01');
ALTER TABLE sales DROP IF EXISTS PARTITION ('west', '2024-03-01');
TRUNCATE sales PARTITION ('west', '2024-03-01');

TRUNCATE TABLE sales PARTITION ('east', '2024-03-01');
ALTER TABLE sales DROP PARTITION (NULL, '2024-03-02'), PARTITION (E'it''s\\;\n"', '2024-03-02');
BEGIN;
ALTER TABLE sales DROP PARTITION ('east', '2024-03-02');
ROLLBACK;
TABLE partitions;

-- The property can be switched either way, and rows that wait get their partitions.
BEGIN;
ALTER TABLE sales SET ('partition.auto-create' = 'true');
INSERT INTO sales VALUES ('west', '2024-03-05 12:00', 5), ('east', NULL, 6);
TABLE partitions;
ALTER TABLE sales SET ('partition.auto-create' = 'false');
TABLE partitions;
COMMIT;
INSERT INTO sales VALUES ('north', '2024-03-05 12:00', 7);

-- TRUNCATE takes its privilege, the rest ownership; an error shows no value that the user cannot read.
CREATE ROLE regress_clerk;
GRANT UPDATE (at) ON sales TO regress_clerk;
DELETE FROM sales WHERE id = 6;
SET ROLE regress_clerk;
ALTER TABLE sales ADD PARTITION ('north', '2024-03-01');
ALTER TABLE sales DROP PARTITION ('east', '2024-03-01');
ALTER TABLE sales SET ('partition.auto-create' = 'true');
TRUNCATE sales PARTITION ('east', '2024-03-01');
UPDATE sales SET at = '2030-01-01';
RESET ROLE;
GRANT SELECT, TRUNCATE ON sales TO regress_clerk;
ALTER TABLE sales ENABLE ROW LEVEL SECURITY;
CREATE POLICY blind ON sales FOR UPDATE USING (true);
SET ROLE regress_clerk;
UPDATE sales SET at = '2030-01-01';
TRUNCATE sales PARTITION ('east', '2024-03-02');
RESET ROLE;
SELECT id FROM sales;
DROP OWNED BY regress_clerk;
DROP ROLE regress_clerk;

CREATE TABLE plain (a int);
ALTER TABLE plain ADD PARTITION (1);
CREATE TABLE bad (a date) PARTITIONED BY (hour(a));
CREATE TABLE bad (a date) PARTITIONED BY (year(a), day(a));
CREATE TABLE bad (a json) PARTITIONED BY (a);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE bad (a positive) PARTITIONED BY (truncate(10, a));
