-- Buckets follow their table through everyday DDL, and open no way around its privileges.
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_distribution_owner;
CREATE ROLE regress_distribution_heir;
CREATE ROLE regress_distribution_reader;
CREATE SCHEMA one AUTHORIZATION regress_distribution_owner;
CREATE SCHEMA two AUTHORIZATION regress_distribution_owner;
GRANT USAGE ON SCHEMA one, two TO PUBLIC;
CREATE VIEW layouts AS
SELECT table_name, scheme, keys,
       (SELECT array_agg(relation ORDER BY bucket) FROM distbucket.buckets b WHERE b.table_name = t.table_name)
FROM distbucket.tables t ORDER BY table_name::text;
GRANT SELECT ON layouts TO PUBLIC;

SET ROLE regress_distribution_owner;
CREATE TABLE one.t (k int PRIMARY KEY, v int, secret text);
INSERT INTO one.t SELECT i, i, 's' FROM generate_series(1, 10) i;
CREATE INDEX by_v ON one.t (v);
ALTER TABLE one.t CLUSTER ON t_pkey, REPLICA IDENTITY FULL;
ALTER TABLE one.t ADD DISTRIBUTION BY DIRECT HASH (k) INTO 2;

ALTER TABLE one.t RENAME k TO "Key";
ALTER TABLE one.t RENAME TO "Renamed";
ALTER TABLE one."Renamed" SET SCHEMA two;
TABLE layouts;
ALTER TABLE two."Renamed" RENAME TO t;
ALTER TABLE two.t RENAME "Key" TO k;
ALTER TABLE two.t ADD extra int DEFAULT 1, DROP v;
ALTER TABLE two.t SET (fillfactor = 70);

-- The clustered index is known under a new name, and after it is built again.
CREATE FUNCTION two.marks() RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' ', relname, reloptions, relreplident,
                     (SELECT pg_partition_root(indexrelid) FROM pg_index WHERE indrelid = c.oid AND indisclustered))
    FROM pg_class c WHERE relname ~ '^t_b\d$' ORDER BY 1
$$;
ALTER INDEX two.t_pkey RENAME TO first_name;
ALTER TABLE two.t RENAME CONSTRAINT first_name TO second_name;
ALTER TABLE two.t MODIFY DISTRIBUTION BY HASH (k);
SELECT two.marks();
ALTER TABLE two.t DROP CONSTRAINT second_name;
CREATE CLUSTERED INDEX idx ON two.t (extra);
ALTER TABLE two.t ALTER extra TYPE bigint, REPLICA IDENTITY NOTHING;
SELECT two.marks();

-- A bucket takes another name where its own is taken, or too long.
CREATE TABLE one.u_b1 ();
CREATE TABLE one.u (k int) DISTRIBUTED BY (k) INTO 2;
CREATE TABLE one.a_name_that_takes_up_all_of_the_sixty_three_bytes_that_it_can_get (k int) DISTRIBUTED BY (k) INTO 2;
TABLE layouts;

-- Others can neither see nor change the table.
SET ROLE regress_distribution_reader;
TABLE layouts;
SELECT count(*) FROM distbucket.list_buckets('two.t');
ALTER TABLE two.t REBUILD;
ALTER TABLE two.t DROP DISTRIBUTION;
ALTER TABLE two.t SET (fillfactor = 10);
CALL distbucket.execute('ALTER TABLE two.t MODIFY DISTRIBUTION INTO 3 BUCKETS');
ALTER TABLE pg_class ADD DISTRIBUTION BY (oid);

-- Grants reach present and future buckets, and default privileges add nothing.
SET ROLE regress_distribution_owner;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO regress_distribution_reader;
GRANT SELECT (k) ON two.t TO regress_distribution_reader;
ALTER TABLE two.t MODIFY DISTRIBUTION BY DIRECT HASH (k) INTO 3;
SET ROLE regress_distribution_reader;
TABLE layouts;
SELECT count(k) FROM two.t_b2;
SELECT secret FROM two.t_b2;
SET ROLE regress_distribution_owner;
GRANT SELECT ON ALL TABLES IN SCHEMA two TO regress_distribution_reader;
REVOKE ALL ON two.t FROM regress_distribution_reader;
SELECT has_any_column_privilege('regress_distribution_reader', 'two.t_b2', 'SELECT');

-- Row security hides a bucket's rows, but none from a move.
GRANT SELECT, INSERT ON two.t TO regress_distribution_reader;
CREATE POLICY low ON two.t USING (k < 4);
ALTER TABLE two.t ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
GRANT SELECT ON ALL TABLES IN SCHEMA two TO regress_distribution_reader;
SET ROLE regress_distribution_reader;
SELECT (SELECT count(*) FROM two.t), (SELECT count(*) FROM two.t_b0);
INSERT INTO two.t_b0 VALUES (99);
SET ROLE regress_distribution_owner;
ALTER TABLE two.t MODIFY DISTRIBUTION BY RANGE (k) INTO 2;
SET ROLE regress_distribution_reader;
SELECT (SELECT count(*) FROM two.t), (SELECT count(*) FROM two.t_b0);
RESET ROLE;
ALTER TABLE two.t DISABLE ROW LEVEL SECURITY;
SET ROLE regress_distribution_reader;
SELECT (SELECT count(*) FROM two.t), (SELECT count(*) FROM two.t_b0);

-- Someone else's foreign key is carried, and stays theirs.
SET ROLE regress_distribution_owner;
ALTER TABLE two.t ADD PRIMARY KEY (k);
RESET ROLE;
CREATE TABLE theirs (k int REFERENCES two.t);
SET ROLE regress_distribution_owner;
ALTER TABLE two.t MODIFY DISTRIBUTION BY HASH (k);
RESET ROLE;
INSERT INTO theirs VALUES (1), (99);
DROP TABLE theirs;

-- Buckets are the table's owner's, whoever makes them.
ALTER TABLE two.t OWNER TO regress_distribution_heir;
SELECT DISTINCT relowner::regrole FROM pg_class WHERE relname ~ '^t(_b\d)?$';
ALTER TABLE two.t REBUILD;
SELECT DISTINCT relowner::regrole FROM pg_class WHERE relname ~ '^t(_b\d)?$';

-- The owner and the grantee cannot be dropped from under the table.
CREATE VIEW roles_needed AS
SELECT refobjid::regrole, deptype FROM pg_shdepend JOIN pg_database d ON d.oid = dbid
WHERE datname = current_database() AND objid = 'two.t'::regclass ORDER BY 2;
ALTER TABLE two.t DROP DISTRIBUTION;
TABLE roles_needed;
ALTER TABLE two.t ADD DISTRIBUTION BY (k) INTO 2;
TABLE roles_needed;
DROP VIEW roles_needed;

TRUNCATE two.t;
SELECT count(*) FROM two.t;
SET client_min_messages = warning;
CREATE VIEW dependent AS TABLE one.u;
DROP TABLE one.u CASCADE;
DROP SCHEMA one CASCADE;
TABLE layouts;
DROP OWNED BY regress_distribution_heir, regress_distribution_reader, regress_distribution_owner;
DROP ROLE regress_distribution_heir, regress_distribution_reader, regress_distribution_owner;
TABLE layouts;
SELECT count(*) FROM pg_class WHERE relispartition OR relname LIKE 'distbucket\_old%';
