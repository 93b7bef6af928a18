-- U-SQL's table DDL: clustered indexes, dbo, bracket names and databases.
\set SHOW_CONTEXT never
\pset format unaligned

CREATE VIEW clustering AS
SELECT coalesce(pg_partition_root(indrelid), indrelid)::regclass::text AS table_name,
       regexp_replace(pg_get_indexdef(indexrelid), '.* USING ', '') AS index, count(*) AS marked
FROM pg_index WHERE indisclustered GROUP BY 1, 2 ORDER BY 1;

-- The layout may follow the list or the index. Each table may call its index idx.
CREATE TABLE dbo.Ships
(
    ShipID int,     // a comment
    [Home Port] string,
    Tons long?,
    INDEX idx CLUSTERED(ShipID ASC, [Home Port] DESC)
)
DISTRIBUTED BY HASH(ShipID) INTO 3;
CREATE TABLE [dbo].[Crew List] (ShipID int, INDEX idx CLUSTERED(ShipID) DISTRIBUTED BY RANGE(ShipID DESC));
CREATE TABLE dbo.Older (a int, INDEX idx CLUSTERED(a) PARTITIONED BY HASH(a) INTO 4);
CREATE TABLE dbo.Undistributed (a int, INDEX idx CLUSTERED(a));
CREATE TABLE contrib_regression.dbo.Voyages (ShipID int, Sailed DateTime, INDEX idx CLUSTERED(ShipID))
PARTITIONED (Sailed) DISTRIBUTED ROUND ROBIN INTO 2;
CREATE TABLE IF NOT EXISTS dbo.Ships (other int?) DISTRIBUTED BY HASH(other);
CREATE TABLE dbo.Ships (other int?) DISTRIBUTED BY HASH(other);
SELECT table_name, scheme, keys, buckets, partition_keys FROM distbucket.tables ORDER BY table_name::text;

-- Partitions are explicit.
INSERT INTO dbo.Voyages VALUES (1, '2024-05-06');
ALTER TABLE dbo.Voyages ADD PARTITION ('2024-05-06');
INSERT INTO dbo.Voyages VALUES (1, '2024-05-06');
TABLE clustering;
DROP SCHEMA dbo CASCADE;

-- An index added later lays out the rows that are there, in its order.
CREATE TABLE cargo AS SELECT i % 2 AS hold, i * 37 % 101 AS weight FROM generate_series(1, 100) i;
CREATE TABLE manifest AS TABLE cargo;
CREATE CLUSTERED INDEX idx ON cargo (weight DESC) PARTITIONED BY (hold) DISTRIBUTED BY HASH (weight) INTO 2;
(TABLE cargo EXCEPT ALL TABLE manifest) UNION ALL (TABLE manifest EXCEPT ALL TABLE cargo);
SELECT count(DISTINCT tableoid) AS buckets, bool_and(before > weight) AS in_order
FROM (SELECT tableoid, weight, lag(weight) OVER (PARTITION BY tableoid ORDER BY ctid) AS before FROM cargo) c;
INSERT INTO cargo VALUES (2, 1);
CREATE CLUSTERED INDEX other ON cargo (hold);
DROP INDEX cargo_idx;
CREATE CLUSTERED INDEX other ON cargo (hold) DISTRIBUTED BY ROUND ROBIN;
CREATE CLUSTERED INDEX other ON cargo (missing);
CREATE CLUSTERED INDEX other ON cargo (hold);

-- The index's own name gives way to any relation.
CREATE TABLE manifest_idx ();
CREATE CLUSTERED INDEX idx ON manifest (weight);
TABLE clustering;
SHOW CREATE TABLE manifest;

-- dbo is created for a user who may create it, and goes with a statement that fails.
CREATE ROLE regress_usql;
SET ROLE regress_usql;
CREATE TABLE dbo.t (a int?);
CREATE CLUSTERED INDEX idx ON manifest (weight);
RESET ROLE;
GRANT CREATE ON DATABASE contrib_regression TO regress_usql;
SET ROLE regress_usql;
CREATE TABLE dbo.t (a int?) DISTRIBUTED BY HASH (b);
SELECT to_regnamespace('dbo');
CREATE TABLE dbo.t (a int);
SELECT nspowner::regrole FROM pg_namespace WHERE nspname = 'dbo';
CREATE DATABASE IF NOT EXISTS regress_usql;
RESET ROLE;
DROP OWNED BY regress_usql;
DROP ROLE regress_usql;

BEGIN;
CREATE DATABASE IF NOT EXISTS regress_usql;
ROLLBACK;
CREATE DATABASE IF NOT EXISTS Regress_Usql CONNECTION LIMIT 7;
CREATE DATABASE IF NOT EXISTS [regress_usql];
SELECT datconnlimit FROM pg_database WHERE datname = 'regress_usql';
USE DATABASE contrib_regression;
USE [contrib_regression];
USE regress_usql;
DROP DATABASE regress_usql;
