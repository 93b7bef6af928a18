-- A parent would show rows that are not the query's, and writes to it would pass the guard.
CREATE TABLE plain (n int);
CREATE TABLE parent (n int) PARTITION BY LIST (n);
CREATE MATERIALIZED TABLE mt REFRESH_MODE = FULL AS SELECT 1 AS n;
CREATE MATERIALIZED TABLE parted PARTITIONED BY (n) REFRESH_MODE = FULL AS SELECT 1 AS n;

CREATE TABLE child () INHERITS (mt);
CREATE TABLE child () INHERITS (plain, mt);
CREATE SCHEMA regress_inheritance CREATE TABLE child () INHERITS (mt);
CREATE FOREIGN DATA WRAPPER regress_nothing;
CREATE SERVER regress_nowhere FOREIGN DATA WRAPPER regress_nothing;
CREATE FOREIGN TABLE child () INHERITS (mt) SERVER regress_nowhere;
ALTER TABLE plain INHERIT mt;

ALTER TABLE mt INHERIT plain;
ALTER TABLE parent ATTACH PARTITION mt DEFAULT;
ALTER TABLE parent ATTACH PARTITION parted DEFAULT;

CREATE TABLE child PARTITION OF parted DEFAULT;
CREATE FOREIGN TABLE child PARTITION OF parted DEFAULT SERVER regress_nowhere;
ALTER TABLE parted ATTACH PARTITION plain DEFAULT;

SELECT inhrelid::regclass, inhparent::regclass FROM pg_inherits
WHERE inhparent = ANY ('{plain, parent, mt, parted}'::regclass[]);

-- A crash would empty it.
ALTER TABLE mt SET UNLOGGED;
SELECT format('ALTER TABLE %s SET UNLOGGED', tableoid::regclass) FROM parted \gexec

-- A parent and its child are one source, from which two paths can lead.
CREATE TABLE child () INHERITS (plain);
CREATE MATERIALIZED TABLE of_child REFRESH_MODE = FULL AS SELECT count(*) FROM child;
CREATE MATERIALIZED TABLE of_both REFRESH_MODE = FULL AS SELECT (TABLE of_child) AS long_way, count(*) FROM plain;
INSERT INTO child VALUES (1);
ALTER MATERIALIZED TABLE of_both REFRESH;
TABLE of_both;

DROP TABLE of_both, of_child, child, plain, parent, mt, parted;
DROP FOREIGN DATA WRAPPER regress_nothing CASCADE;
