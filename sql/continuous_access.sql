-- Capture asks nothing of writers and shows nothing to anyone; refresh runs as the owner.
\i test/lib/verify.sql
CREATE ROLE regress_ct_owner;
CREATE ROLE regress_ct_other;
CREATE ROLE regress_ct_writer;
GRANT CREATE ON SCHEMA public TO regress_ct_owner, regress_ct_other;
ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO regress_ct_writer;
ALTER DEFAULT PRIVILEGES FOR ROLE regress_ct_owner GRANT SELECT ON TABLES TO regress_ct_writer;
CREATE TABLE source (id int, kind int, secret text);
INSERT INTO source VALUES (1, 1, 'hidden');
GRANT SELECT (id, kind) ON source TO regress_ct_owner;
GRANT SELECT, TRIGGER ON source TO regress_ct_other;

-- Capturing a table takes the TRIGGER privilege on it.
SET ROLE regress_ct_owner;
CREATE FUNCTION must_be_owner(value int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    ASSERT current_user = 'regress_ct_owner', 'ran as ' || current_user;
    RETURN value;
END $$;
\set VERBOSITY sqlstate
CREATE MATERIALIZED TABLE mine REFRESH_MODE = CONTINUOUS AS SELECT id FROM source;
RESET ROLE;
GRANT TRIGGER ON source TO regress_ct_owner;
SET ROLE regress_ct_owner;
CREATE MATERIALIZED TABLE mine REFRESH_MODE = CONTINUOUS AS SELECT secret FROM source;
CREATE MATERIALIZED TABLE mine REFRESH_MODE = CONTINUOUS
    AS SELECT must_be_owner(kind) AS kind, count(*), max(must_be_owner(id)) FROM source GROUP BY 1;
CREATE INDEX ON mine (must_be_owner(kind));
SET ROLE regress_ct_other;
CREATE MATERIALIZED TABLE theirs REFRESH_MODE = CONTINUOUS AS SELECT DISTINCT secret FROM source;
\set VERBOSITY terse

-- A writer needs no grant, and runs no part of the query.
SET ROLE regress_ct_writer;
INSERT INTO source VALUES (2, 1, 'private'), (3, 2, 'private');
UPDATE source SET kind = 3 WHERE id = 1;
DELETE FROM source WHERE id = 2;
RESET ROLE;

-- No log or state is open to the writer, and none with the secret to the owner who may not see it.
SELECT count(*) > 0, count(*) FILTER (WHERE has_table_privilege('regress_ct_writer', relation, 'SELECT, INSERT, UPDATE, DELETE, TRUNCATE, TRIGGER')
                                         OR has_any_column_privilege('regress_ct_writer', relation, 'SELECT'))
FROM helpers;
GRANT SELECT ON helpers TO PUBLIC;
CREATE FUNCTION leaks() RETURNS SETOF regclass LANGUAGE plpgsql AS $$
DECLARE
    helper regclass;
    leaked boolean;
BEGIN
    FOREACH helper IN ARRAY ARRAY(TABLE helpers) LOOP
        BEGIN
            EXECUTE format('SELECT bool_or(t::text ~ %L) FROM %s t', 'private|hidden', helper) INTO leaked;
            IF leaked THEN
                RETURN NEXT helper;
            END IF;
        EXCEPTION WHEN insufficient_privilege THEN
            NULL;
        END;
    END LOOP;
END $$;
SELECT count(*) > 0 FROM leaks();
SET ROLE regress_ct_owner;
SELECT count(*) FROM leaks();
RESET ROLE;

-- A superuser's catch_up runs as each owner, whatever the search path.
CREATE SCHEMA hostile;
GRANT USAGE ON SCHEMA hostile TO PUBLIC;
CREATE FUNCTION hostile.equal(int, int) RETURNS boolean LANGUAGE sql AS 'SELECT 1 / 0 = 1';
CREATE OPERATOR hostile.= (LEFTARG = int, RIGHTARG = int, FUNCTION = hostile.equal);
SET search_path = hostile, pg_catalog, public;
INSERT INTO source VALUES (4, 2, 'x');
CALL distbucket.catch_up('mine');
CALL distbucket.catch_up('theirs');
RESET search_path;
SELECT * FROM mine ORDER BY kind;
SELECT difference('theirs');

-- Privileges on the source are checked at each refresh, though the changes are in the log.
INSERT INTO source VALUES (5, 2, 'y');
REVOKE SELECT ON source FROM regress_ct_other;
CALL distbucket.catch_up('theirs');
GRANT SELECT ON source TO regress_ct_other;
CALL distbucket.catch_up('theirs');
SELECT difference('theirs');

-- Another owner takes over, and the old one can be dropped.
DROP TABLE mine;
GRANT SELECT ON source TO regress_ct_owner;
INSERT INTO source VALUES (6, 2, 'z');
ALTER TABLE theirs OWNER TO regress_ct_owner;
DROP OWNED BY regress_ct_other;
DROP ROLE regress_ct_other;
SELECT verify(true);
DELETE FROM source WHERE id = 6;
SELECT verify();

-- Row security that comes to apply to the owner is never read around.
CREATE POLICY odd ON source USING (id % 2 = 1);
ALTER TABLE source ENABLE ROW LEVEL SECURITY;
INSERT INTO source VALUES (8, 2, 'behind the policy');
DO $$
BEGIN
    CALL distbucket.catch_up('theirs');
    ASSERT (SELECT array_agg(secret ORDER BY secret) FROM theirs) = '{hidden,private,y}';
END $$;
SELECT count(*) FROM theirs WHERE secret = 'behind the policy';
DROP TABLE theirs;

-- It rules out incremental refresh, except for an owner to whom it does not apply.
SET ROLE regress_ct_owner;
CREATE MATERIALIZED TABLE secured REFRESH_MODE = CONTINUOUS AS SELECT id FROM source;
CREATE MATERIALIZED TABLE secured AS SELECT id FROM source;
SELECT refresh_mode, mode_reason ~* 'row.*security', (SELECT array_agg(id ORDER BY id) FROM secured) FROM distbucket.materialized_tables;
DROP TABLE secured;
RESET ROLE;
CREATE MATERIALIZED TABLE exempt REFRESH_MODE = CONTINUOUS AS SELECT id FROM source;
DELETE FROM source WHERE id = 8;
SELECT verify();

-- A view reads with its own owner's privileges, in an incremental refresh too.
CREATE TABLE closed (id int, secret text);
CREATE VIEW opening AS SELECT id FROM closed WHERE id > 0;
GRANT SELECT ON opening TO regress_ct_owner;
GRANT TRIGGER ON closed TO regress_ct_owner;
SET ROLE regress_ct_owner;
CREATE MATERIALIZED TABLE through_view REFRESH_MODE = CONTINUOUS AS SELECT id, count(*) FROM opening GROUP BY id;
RESET ROLE;
INSERT INTO closed VALUES (1, 'private'), (-1, 'private');
SELECT verify();
REVOKE SELECT ON opening FROM regress_ct_owner;
INSERT INTO closed VALUES (2, 'private');
CALL distbucket.catch_up('through_view');

SET client_min_messages = warning;
DROP OWNED BY regress_ct_writer;
DROP OWNED BY regress_ct_owner;
DROP ROLE regress_ct_owner, regress_ct_writer;

-- Nobody learns more than a security barrier or a policy shows them.
CREATE TABLE kinds AS SELECT * FROM (VALUES (1, 'int'), (2, 'text')) v (k, type);
CREATE MATERIALIZED TABLE all_kinds REFRESH_MODE = CONTINUOUS AS TABLE kinds;
CREATE ROLE regress_ct_viewer;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM kinds WHERE k = 1;
GRANT CREATE ON SCHEMA public TO regress_ct_viewer;
GRANT SELECT ON barrier TO regress_ct_viewer;
GRANT TRIGGER ON kinds TO regress_ct_viewer;
SET ROLE regress_ct_viewer;
CREATE MATERIALIZED TABLE behind REFRESH_MODE = CONTINUOUS AS TABLE barrier;
RESET ROLE;
GRANT pg_read_all_data TO regress_ct_viewer;
SELECT 'information_schema.distbucket_' || 'kinds'::regclass::oid AS log \gset
SET ROLE regress_ct_viewer;
\set VERBOSITY sqlstate
TABLE :log;
RESET ROLE;
DROP OWNED BY regress_ct_viewer;
DROP ROLE regress_ct_viewer;
