-- Only refresh writes to a materialized table, and it runs as the owner.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_mt_owner;
CREATE ROLE regress_mt_reader;
GRANT CREATE ON SCHEMA public TO regress_mt_owner;
CREATE TABLE source AS SELECT i AS id, i % 2 AS kind FROM generate_series(1, 6) i;
GRANT SELECT ON source TO regress_mt_owner;

SET ROLE regress_mt_owner;
CREATE FUNCTION must_be_owner(value int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    ASSERT current_user = 'regress_mt_owner', 'ran as ' || current_user;
    RETURN value;
END $$;
CREATE FUNCTION check_user() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM public.must_be_owner(1);
    RETURN NULL;
END $$;
CREATE MATERIALIZED TABLE mt PARTITIONED BY (kind) DISTRIBUTED BY (id) INTO 2 BUCKETS REFRESH_MODE = FULL
    AS SELECT must_be_owner(id) AS id, kind FROM source;
CREATE INDEX ON mt (must_be_owner(id));
CREATE TRIGGER check_user AFTER INSERT OR DELETE ON mt FOR EACH ROW EXECUTE FUNCTION check_user();
RESET ROLE;

-- A superuser's refresh runs the query, indexes and triggers as the owner, whatever the search path.
CREATE SCHEMA hostile;
GRANT USAGE ON SCHEMA hostile TO PUBLIC;
CREATE FUNCTION hostile.equal(int, int) RETURNS boolean LANGUAGE sql AS 'SELECT 1 / 0 = 1';
CREATE OPERATOR hostile.= (LEFTARG = int, RIGHTARG = int, FUNCTION = hostile.equal);
UPDATE source SET kind = 2 WHERE id = 1;
SET search_path = hostile, pg_catalog, public;
ALTER MATERIALIZED TABLE mt REFRESH PARTITION (kind = 2);
ALTER MATERIALIZED TABLE mt REFRESH;
RESET search_path;
SELECT count(*), sum(kind) FROM mt;
SELECT DISTINCT relowner::regrole FROM pg_class WHERE relname LIKE 'mt%';

-- So do the statements that build something on the owner's table.
ALTER MATERIALIZED TABLE mt MODIFY DISTRIBUTION INTO 3 BUCKETS;
ALTER MATERIALIZED TABLE mt AS SELECT must_be_owner(id) AS id, kind, current_user::text AS who FROM source;
SELECT DISTINCT who FROM mt;

-- The owner's code cannot get out, or put itself off until the commit.
SET ROLE regress_mt_owner;
CREATE FUNCTION escape(command text) RETURNS int LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE command;
    RETURN 1;
END $$;
CREATE MATERIALIZED TABLE bad REFRESH_MODE = FULL AS SELECT escape('RESET ROLE');
CREATE MATERIALIZED TABLE bad REFRESH_MODE = FULL AS SELECT escape('CREATE TEMP TABLE t ()');
CREATE MATERIALIZED TABLE bad REFRESH_MODE = FULL AS SELECT escape('DELETE FROM public.bad');
CREATE MATERIALIZED TABLE bad REFRESH_MODE = FULL AS SELECT escape('CALL distbucket.catch_up(''public.mt'')');
-- A deferred trigger fires within the refresh, and so as the owner.
CREATE CONSTRAINT TRIGGER later AFTER INSERT ON mt INITIALLY DEFERRED
    FOR EACH ROW EXECUTE FUNCTION check_user();
RESET ROLE;
INSERT INTO source VALUES (7, 1);
ALTER MATERIALIZED TABLE mt REFRESH;
DROP TRIGGER later ON mt;

-- The owner's privileges and policies count at each refresh.
REVOKE SELECT ON source FROM regress_mt_owner;
ALTER MATERIALIZED TABLE mt REFRESH;
GRANT SELECT ON source TO regress_mt_owner;
ALTER TABLE source ENABLE ROW LEVEL SECURITY;
CREATE POLICY low ON source USING (id < 4);
ALTER TABLE mt ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
ALTER MATERIALIZED TABLE mt REFRESH;
ALTER MATERIALIZED TABLE mt REFRESH;
SELECT array_agg(id ORDER BY id) FROM mt;
ALTER TABLE mt DISABLE ROW LEVEL SECURITY;

-- Others see it only with a grant, and never command it or read through its view.
SET ROLE regress_mt_reader;
SELECT (SELECT count(*) FROM distbucket.materialized_tables), count(*) FROM distbucket.refresh_history;
SHOW MATERIALIZED TABLES;
SHOW CREATE MATERIALIZED TABLE mt;
SELECT FROM distbucket.refresh_state;
RESET ROLE;
GRANT SELECT, INSERT, UPDATE, DELETE, TRUNCATE, REFERENCES, TRIGGER ON mt, mt_query TO regress_mt_reader;
SET ROLE regress_mt_reader;
SELECT table_name, status FROM distbucket.materialized_tables;
SELECT FROM mt_query;
ALTER MATERIALIZED TABLE mt REFRESH;
ALTER MATERIALIZED TABLE mt SUSPEND;
CALL distbucket.catch_up('mt');
DROP MATERIALIZED TABLE mt;
RESET ROLE;

-- Direct writes are refused, for a superuser too.
SELECT min(relation::text) AS bucket FROM distbucket.buckets \gset
INSERT INTO mt VALUES (1, 1);
UPDATE mt SET id = 1;
DELETE FROM mt;
TRUNCATE mt;
COPY mt FROM '/dev/null';
MERGE INTO mt USING source ON mt.id = source.id WHEN MATCHED THEN DELETE;
WITH gone AS (DELETE FROM mt RETURNING id) SELECT * FROM gone;
CREATE VIEW updatable AS SELECT * FROM mt;
DELETE FROM updatable;
DROP VIEW updatable;
DELETE FROM :bucket;
TRUNCATE :bucket;
COPY :bucket FROM '/dev/null';
TRUNCATE mt PARTITION (0);
SET session_replication_role = replica;
DELETE FROM mt;
DELETE FROM :bucket;
RESET session_replication_role;
SET application_name = pg_restore;
DELETE FROM mt;
RESET application_name;
ALTER TABLE mt ADD COLUMN extra int;
ALTER TABLE mt DROP COLUMN who;
ALTER TABLE mt ALTER who TYPE name;
SELECT count(*) FROM mt;

-- A new owner takes over the refresh.
CREATE MATERIALIZED TABLE handed REFRESH_MODE = FULL AS SELECT current_user::text AS who;
ALTER TABLE handed OWNER TO regress_mt_reader;
ALTER MATERIALIZED TABLE handed REFRESH;
TABLE handed;
REASSIGN OWNED BY regress_mt_reader TO regress_mt_owner;
ALTER MATERIALIZED TABLE handed REFRESH;
TABLE handed;

DROP OWNED BY regress_mt_owner, regress_mt_reader;
DROP ROLE regress_mt_owner, regress_mt_reader;
SELECT count(*) FROM distbucket.refresh_state;
