-- Flink's table DDL: properties, comments, unenforced keys, AS query, and storage for the buckets.
\set SHOW_CONTEXT never
\pset format unaligned

CREATE TABLE `Page Views` (
    `user` BIGINT COMMENT 'who; it''s
them',
    `a``b` STRING,
    CONSTRAINT `the key` PRIMARY KEY (`user`) NOT ENFORCED
) WITH ('connector' = 'kafka', 'it''s' = E'a\\b'';\n--') COMMENT '''); DROP TABLE x; --' DISTRIBUTED INTO 3 BUCKETS;
INSERT INTO "Page Views" VALUES (1, 'a'), (1, 'b');
SELECT obj_description(oid), col_description(oid, 1) FROM pg_class WHERE relname = 'Page Views';
ALTER TABLE `Page Views` SET ('format' = 'json', 'it''s' = 'new\');
ALTER TABLE `Page Views` RESET ('connector', 'never set');
ALTER TABLE `Page Views` ADD COLUMN `when` TIMESTAMP_LTZ(3) COMMENT 'late';
ALTER TABLE `Page Views` ADD COLUMN IF NOT EXISTS `when` int PRIMARY KEY NOT ENFORCED COMMENT 'not used';
SHOW CREATE TABLE `Page Views`;

ALTER TABLE `Page Views` SET ('bucket.count' = '3');
ALTER TABLE `Page Views` RESET ('partition.autocreate');
ALTER TABLE `Page Views` SET ('partition.auto-create' = 'perhaps');
ALTER TABLE `Page Views` SET ('partition.fields.when.date-formatter' = 'yyyy');
ALTER TABLE `Page Views` SET ('k' = '1', 'k' = '2');
ALTER TABLE `Page Views` ADD COLUMN other int PRIMARY KEY NOT ENFORCED;
CREATE TABLE bad (a int PRIMARY KEY, b int PRIMARY KEY NOT ENFORCED);
CREATE TABLE keyed (a int);
ALTER TABLE keyed ADD COLUMN b int PRIMARY KEY NOT ENFORCED;
SHOW CREATE TABLE keyed;

-- AS query: a list adds columns in front, casts or reorders.
CREATE TABLE source AS SELECT i AS a, i % 2 AS b FROM generate_series(1, 3) i;
CREATE TABLE whole DISTRIBUTED BY (a) INTO 2 BUCKETS AS TABLE source;
CREATE TABLE reordered (b, a) PARTITIONED BY (b) AS TABLE source;
CREATE TABLE widened (note string DEFAULT 'new', b numeric(3, 1), PRIMARY KEY (a) NOT ENFORCED)
DISTRIBUTED BY RANGE (a) AS TABLE source;
CREATE TABLE unfilled COMMENT 'empty' AS TABLE source WITH NO DATA;
CREATE TABLE IF NOT EXISTS whole COMMENT 'again' AS TABLE source;
SELECT (SELECT array_agg(t ORDER BY a) FROM whole t) AS whole,
       (SELECT array_agg(t ORDER BY a) FROM reordered t) AS reordered,
       (SELECT array_agg(t ORDER BY a) FROM widened t) AS widened,
       (SELECT count(*) FROM unfilled) AS unfilled;
CREATE TABLE bad (b) COMMENT '' AS TABLE source;
CREATE TABLE bad (b, c) COMMENT '' AS TABLE source;
CREATE TABLE bad COMMENT '' AS SELECT a, a FROM source;
CREATE TABLE bad DISTRIBUTED INTO 2 BUCKETS AS SELECT 1 / b FROM source;

-- The query means what it means in PostgreSQL, whatever the new table hides and however values print.
CREATE TEMP TABLE source DISTRIBUTED INTO 2 BUCKETS AS TABLE source;
SELECT count(*) FROM pg_temp.source;
DROP TABLE pg_temp.source;
SET extra_float_digits = -10;
SET DateStyle = 'SQL';
SET TimeZone = 'Asia/Shanghai';
CREATE TABLE exact DISTRIBUTED INTO 2 BUCKETS AS
SELECT '1.23456789'::float8 AS f, '2024-01-01 00:00+00'::timestamptz AS t;
RESET ALL;
SELECT f = '1.23456789' AS same_float, t = '2024-01-01 00:00+00' AS same_time FROM exact;
CREATE TABLE bad DISTRIBUTED BY (a) AS
WITH gone AS (DELETE FROM source WHERE b = 1 RETURNING a) SELECT a FROM gone ORDER BY a;

-- Storage clauses reach present and future buckets.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_flink LOCATION '';
CREATE ACCESS METHOD other_heap TYPE TABLE HANDLER heap_tableam_handler;
CREATE TABLE stored (a int, b text) TABLESPACE regress_flink PARTITIONED BY (a) USING other_heap
WITH (fillfactor = 70, 'k' = 'v', toast.autovacuum_enabled = off) DISTRIBUTED BY (b) INTO 2;
CREATE VIEW storage AS
SELECT amname, spcname, c.reloptions, toast.reloptions AS toast, count(*)
FROM pg_partition_tree('stored') JOIN pg_class c ON c.oid = relid JOIN pg_am am ON am.oid = c.relam
     LEFT JOIN pg_tablespace s ON s.oid = c.reltablespace LEFT JOIN pg_class toast ON toast.oid = c.reltoastrelid
WHERE isleaf GROUP BY 1, 2, 3, 4;
ALTER TABLE stored ADD PARTITION (1);
TABLE storage;
ALTER TABLE stored SET (fillfactor = 5);
ALTER TABLE stored SET (fillfactor = 80);
ALTER TABLE stored RESET (toast.autovacuum_enabled);
ALTER TABLE stored ADD PARTITION (2);
TABLE storage;
SHOW CREATE TABLE stored;
DROP TABLE stored CASCADE;
DROP TABLESPACE regress_flink;

CREATE TEMP TABLE bad (a int) ON COMMIT DELETE ROWS DISTRIBUTED INTO 2 BUCKETS;
CREATE TEMP TABLE emptied (a int) ON COMMIT DELETE ROWS;
BEGIN;
DROP TABLE emptied;
CREATE TEMP TABLE emptied_too ON COMMIT DELETE ROWS AS SELECT 1 AS a;
ALTER TABLE emptied_too ADD DISTRIBUTION BY (a);
ROLLBACK;
ALTER TABLE emptied ADD DISTRIBUTION BY (a);
CREATE TEMP TABLE lasting (a int);
CREATE TEMP TABLE IF NOT EXISTS lasting (a int) ON COMMIT DELETE ROWS;
ALTER TABLE lasting ADD DISTRIBUTION BY (a);
CREATE TEMP TABLE brief (a int) ON COMMIT DROP DISTRIBUTED INTO 2 BUCKETS;
SELECT relname FROM pg_class WHERE relname ~ '^(brief|bad)';

-- What SHOW CREATE makes of tables that are not ours.
CREATE TABLE child (c int) INHERITS (unfilled);
SHOW CREATE TABLE child;
CREATE TABLE by_hand (a int) PARTITION BY LIST (a);
SHOW CREATE TABLE by_hand;
