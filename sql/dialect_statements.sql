-- U-SQL's and Flink's forms of ALTER TABLE, LIKE, USE and SHOW, and what is refused by name.
\set SHOW_CONTEXT never
\pset format unaligned
\pset tuples_only on

-- U-SQL: strings in double quotes, and lists of columns
CREATE TABLE dbo.Ponds (Id int, Bank string, Depth long, Reeds int, Ducks int,
    INDEX i CLUSTERED (Id) PARTITIONED BY (Bank, Depth) DISTRIBUTED BY HASH (Id) INTO 2);
ALTER TABLE dbo.Ponds ADD PARTITION ("North's", 5000000000L), PARTITION ("", -1), PARTITION (
    "a label that is longer than the sixty-three bytes that a name can have", 2);
SHOW PARTITIONS dbo.Ponds;
INSERT INTO dbo.Ponds VALUES (1, 'North''s', 5000000000, 1, 1), (2, '', -1, 2, 2);
TRUNCATE TABLE dbo.Ponds PARTITION ("North's", 5000000000L);
ALTER TABLE dbo.Ponds ADD COLUMN Owner string, Carp int?, [Lily Pads] SQL.ARRAY<int>;
ALTER TABLE dbo.Ponds DROP COLUMN Reeds, Ducks;
ALTER TABLE dbo.Ponds DROP COLUMN Carp, Id;
ALTER TABLE dbo.Ponds ADD COLUMN Frogs int?, DROP Carp;
\pset tuples_only off
TABLE dbo.Ponds;
\pset tuples_only on

-- USE chooses one schema, so that no table of another is found.
CREATE TABLE outside (id int);
USE SCHEMA dbo;
SHOW TABLES;
DROP TABLE IF EXISTS outside;
USE DATABASE :"DBNAME";
SHOW TABLES;
CREATE SCHEMA [Far Field];
USE `Far Field`;
SELECT current_schema;
USE :"DBNAME".dbo;
SELECT current_schema;
USE CATALOG :"DBNAME";
SELECT current_schema;
USE SCHEMA nowhere;
USE nowhere;
USE elsewhere.dbo;

-- Flink: lists of columns, and the primary key
CREATE TABLE looms (id INT, hall STRING, picks TINYINT, speed INT NOT NULL) DISTRIBUTED BY (id) INTO 2;
INSERT INTO looms VALUES (1, 'east', 1, 10), (1, 'west', 2, 20);
ALTER TABLE looms ADD (yarn STRING COMMENT 'dyed', tags ARRAY<STRING>, PRIMARY KEY (id) NOT ENFORCED);
ALTER TABLE looms ADD PRIMARY KEY (hall) NOT ENFORCED;
ALTER TABLE looms MODIFY CONSTRAINT by_hall PRIMARY KEY (id, hall) NOT ENFORCED;
ALTER TABLE looms MODIFY (speed DOUBLE COMMENT 'per minute', hall STRING, tags ARRAY<STRING> COMMENT 'any');
SHOW CREATE TABLE looms;
ALTER TABLE looms DROP CONSTRAINT by_hall;
ALTER TABLE looms DROP PRIMARY KEY;
ALTER TABLE looms ADD CONSTRAINT again PRIMARY KEY (id) NOT ENFORCED;
ALTER TABLE looms DROP PRIMARY KEY;
ALTER TABLE looms ADD PRIMARY KEY (id, hall);
ALTER TABLE IF EXISTS looms DROP PRIMARY KEY;
ALTER TABLE looms DROP (yarn, tags);
ALTER TABLE IF EXISTS gone DROP (yarn, tags);
ALTER TABLE IF EXISTS gone MODIFY yarn INT;
ALTER TABLE looms SET ();
ALTER TABLE looms RESET ();
SELECT count(*) FROM pg_index, pg_partition_tree('looms') WHERE indrelid = relid;
SELECT DISTINCT relreplident FROM pg_class, pg_partition_tree('looms') WHERE oid = relid;
SHOW COLUMNS FROM looms NOT LIKE '%d';

-- MODIFY is PostgreSQL's ALTER COLUMN, so a materialized table follows it.
CREATE MATERIALIZED TABLE speeds START_MODE = RESUME_OR_FROM_BEGINNING REFRESH_MODE = FULL
    AS SELECT speed FROM looms;
ALTER TABLE looms MODIFY speed DECIMAL(6, 1) NOT NULL;
DESCRIBE EXTENDED speeds;
SELECT * FROM speeds ORDER BY 1;
ALTER TABLE speeds MODIFY speed INT;
ALTER TABLE looms MODIFY id BIGINT;
ALTER TABLE looms MODIFY picks INT;
ALTER TABLE looms MODIFY hall MAP<STRING, INT>;
ALTER TABLE looms MODIFY hall STRING DEFAULT 'east';
ANALYZE TABLE looms COMPUTE STATISTICS FOR COLUMNS hall;
SELECT attname FROM pg_stats WHERE tablename = 'looms';

-- Labels without commas, and with only some of the keys
CREATE TABLE bales (shed STRING, yr INT, kilos INT, PRIMARY KEY (kilos) NOT ENFORCED)
    PARTITIONED BY (shed, yr) DISTRIBUTED BY DIRECT HASH (kilos) INTO 2 WITH ('a' = '1', 'b' = '2');
BEGIN;
ALTER TABLE bales ADD PARTITION (shed = 'n', yr = 1) PARTITION (shed = 'n', yr = 2) PARTITION (shed = 's', yr = 2);
INSERT INTO bales VALUES ('n', 1, 1), ('n', 2, 2), ('s', 2, 3), ('s', 3, 4), ('w', 2, 5), ('e', 4, 6), ('n', 5, 7);
SHOW PARTITIONS bales PARTITION (yr = 2);
ALTER TABLE bales DROP PARTITION (yr = 2);
SELECT string_agg(kilos::text, ' ' ORDER BY kilos) FROM bales;
ALTER TABLE bales DROP IF EXISTS PARTITION (shed = 'n'), PARTITION (shed = 'w');
SELECT string_agg(kilos::text, ' ' ORDER BY kilos) FROM bales;
SHOW PARTITIONS bales;
COMMIT;
ALTER TABLE bales DROP PARTITION ('s');
ALTER TABLE bales ADD PARTITION (shed = 'x');
CREATE TABLE cuts (at date, shed text) PARTITIONED BY (day(at), shed);
INSERT INTO cuts VALUES (NULL, 'n');
ALTER TABLE cuts DROP PARTITION (shed = 'n');

-- LIKE. From PostgreSQL 18 on, a NOT NULL is copied with its name.
CREATE FUNCTION definition(name text) RETURNS text
    RETURN (SELECT replace(show, 'CONSTRAINT bales_kilos_not_null ', '') FROM distbucket.show('SHOW CREATE TABLE ' || name));
CREATE TABLE twin (dry BOOLEAN) WITH ('b' = '3') LIKE bales;
SELECT definition('twin');
CREATE TABLE bare LIKE bales (EXCLUDING ALL INCLUDING OPTIONS);
SELECT definition('bare');
INSERT INTO bare VALUES ('n', 1, -1);
CREATE TABLE t WITH ('b' = '3') LIKE bales (INCLUDING OPTIONS);
CREATE TABLE t (PRIMARY KEY (yr) NOT ENFORCED) LIKE bales;
CREATE TABLE t LIKE bales (INCLUDING INDEXES);
CREATE TABLE strict (id int PRIMARY KEY, small tinyint, twice int GENERATED ALWAYS AS (id * 2) STORED);
CREATE TABLE stricter DISTRIBUTED INTO 2 BUCKETS LIKE strict;
INSERT INTO stricter VALUES (1, 1) RETURNING *;
INSERT INTO stricter VALUES (1, 1) ON CONFLICT DO NOTHING RETURNING *;
CREATE TABLE t (n int PRIMARY KEY) LIKE bales;

-- LIKE loses no key, and MODIFY no collation.
CREATE TABLE slots (tag text COLLATE "C" UNIQUE DEFERRABLE, span int4range, EXCLUDE USING gist (span WITH &&));
CREATE TABLE more_slots LIKE slots;
ALTER TABLE more_slots MODIFY tag VARCHAR(9);
SHOW CREATE TABLE more_slots;
SET client_min_messages = warning;
CREATE TABLE badges (id int, code int UNIQUE) DISTRIBUTED BY (id) INTO 2;
CREATE TABLE more_badges LIKE badges;
RESET client_min_messages;
SHOW CREATE TABLE more_badges;

-- Properties go with the half of the layout that they are about.
CREATE TABLE logs (id int, at date, codes int[], seen timestamptz(0)) PARTITIONED BY (day(at)) DISTRIBUTED BY (id) INTO 2
    WITH ('bucket.function' = 'iceberg', 'partition.auto-create' = 'false', 'k' = 'v');
CREATE TABLE flat_logs LIKE logs (EXCLUDING PARTITIONS EXCLUDING DISTRIBUTION);
ALTER TABLE flat_logs MODIFY (codes ARRAY<BIGINT>, seen TIMESTAMP(3) WITH LOCAL TIME ZONE);
ALTER TABLE flat_logs ADD COLUMN a int, b;
SHOW CREATE TABLE flat_logs;

-- Paimon gives the keys of CREATE TABLE ... AS in properties.
CREATE TABLE stacked WITH ('primary-key' = 'Kilos, shed', 'partition' = 'shed') AS TABLE bales;
SHOW CREATE TABLE stacked;

-- A name that only PostgreSQL reserves
CREATE TABLE t (User string, INDEX i CLUSTERED (User));

-- DROP TEMPORARY TABLE leaves a permanent one alone.
CREATE TEMPORARY TABLE outside (id int) WITH ('k' = 'v');
SHOW TABLES LIKE 'o%';
DROP TEMPORARY TABLE outside;
CALL distbucket.execute('DROP TEMPORARY TABLE IF EXISTS outside');
SHOW TABLES IN public LIKE 'o%';

-- Another role gets no further by these spellings.
CREATE ROLE regress_dialect_guest;
GRANT CREATE ON SCHEMA public TO regress_dialect_guest;
SET ROLE regress_dialect_guest;
SHOW TABLES;
SHOW PARTITIONS bales;
CREATE TABLE t LIKE bales;
ALTER TABLE bales DROP PRIMARY KEY;
ALTER TABLE looms DROP (hall, picks);
ALTER TABLE looms MODIFY hall VARCHAR(9);
USE SCHEMA dbo;
RESET ROLE;
DROP OWNED BY regress_dialect_guest;
DROP ROLE regress_dialect_guest;

-- What can mean nothing here is refused by name.
CREATE FUNCTION refusal(statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE statement;
    RETURN 'accepted';
EXCEPTION WHEN feature_not_supported THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN SQLERRM || E'\n    ' || hint;
END
$$;
SELECT refusal(statement) FROM unnest(ARRAY[
    'DECLARE @depth int = 3',
    'CREATE TABLE t (INDEX i CLUSTERED (a)) AS SELECT a FROM @rows',
    'CREATE TABLE t (INDEX i CLUSTERED (a)) AS EXTRACT a int FROM "/in.csv" USING Extractors.Csv()',
    'CREATE TABLE t (INDEX i CLUSTERED (a)) AS dbo.Readings(3)',
    'CREATE EXTERNAL TABLE t (a int) FROM Source LOCATION "t"',
    'ALTER TABLE cuts DROP PARTITION (at <= now())',
    'ALTER TABLE cuts ADD PARTITION (new DateTime(2030, 1, 1), "n")',
    'ALTER TABLE bales ADD PARTITION ("a\tb", 1)',
    'ALTER TABLE bales REBUILD PARTITION ("s", 3)',
    'INSERT INTO bales (kilos) PARTITION ("s", 3) VALUES (1)',
    'ALTER TABLE bales ADD PARTITION (shed = ''x'', yr = 1) WITH (''k'' = ''v'')',
    'ALTER TABLE bales ADD wet BOOLEAN AFTER yr',
    'ALTER TABLE bales MODIFY WATERMARK FOR yr AS yr',
    'ALTER TABLE bales ADD (doubled AS yr * 2)',
    'ALTER TABLE bales RENAME place.x TO place.y',
    'ALTER TABLE bales COMPACT',
    'ALTER TABLE bales MODIFY UNIQUE (yr)',
    'DROP TEMPORARY VIEW v',
    'CREATE VIEW `v` (a, b) COMMENT ''pairs'' AS SELECT 1, 2',
    'ALTER VIEW farm.v AS SELECT 1',
    'CREATE DATABASE IF NOT EXISTS barn COMMENT ''dry''',
    'CREATE DATABASE barn WITH (''roof'' = ''tin'')',
    'ALTER DATABASE barn SET (''roof'' = ''slate'')',
    'DROP DATABASE IF EXISTS farm.barn CASCADE',
    'CREATE TABLE t (a int) PARTITIONED BY (bucket(4, a))',
    'CREATE TABLE t (a int) USING CONNECTION c',
    'REPLACE TABLE bales AS SELECT 1',
    'CREATE OR REPLACE MATERIALIZED TABLE speeds AS SELECT 1',
    'CREATE CATALOG c WITH (''type'' = ''x'')']) statement;
