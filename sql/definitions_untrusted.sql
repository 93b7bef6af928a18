-- Anyone can write a definition into a trigger. It gives no hold on another role's objects.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_def_victim;
CREATE ROLE regress_def_writer;
CREATE ROLE regress_def_heir;
CREATE SCHEMA theirs AUTHORIZATION regress_def_victim;
CREATE SCHEMA mine AUTHORIZATION regress_def_writer;
GRANT USAGE ON SCHEMA theirs TO regress_def_writer;
GRANT CREATE ON SCHEMA public TO regress_def_heir;
CREATE VIEW their_objects AS
SELECT array_agg(format('%s %s', typname, typowner::regrole) ORDER BY typname) FROM pg_type
WHERE typnamespace = 'theirs'::regnamespace AND typname IN ('report', 'pair');

SET ROLE regress_def_victim;
CREATE VIEW theirs.report AS SELECT 42 AS n;
CREATE TYPE theirs.pair AS (a int, b int);
CREATE TABLE theirs.s (k int) DISTRIBUTED BY (k) INTO 2;
CREATE MATERIALIZED TABLE theirs.m DISTRIBUTED BY (k) INTO 2 AS TABLE theirs.s;
GRANT SELECT, TRIGGER ON theirs.s, theirs.m TO regress_def_writer;

-- The first trigger hides the second from the check of CREATE TRIGGER.
SET ROLE regress_def_writer;
CREATE TABLE mine.t (n int);
\set forged 'CREATE TRIGGER b BEFORE TRUNCATE ON mine.t WHEN (''theirs.report''::regclass IS NULL) EXECUTE FUNCTION distbucket.materialized(''version=1'', ''mode=FULL'', ''suspended=1'')'
:forged;
CREATE TRIGGER a BEFORE TRUNCATE ON mine.t EXECUTE FUNCTION distbucket.materialized('version=1');
:forged;
ALTER TRIGGER a ON mine.t RENAME TO c;
CREATE TRIGGER types BEFORE TRUNCATE ON mine.t WHEN ('theirs.pair'::regtype IS NULL) EXECUTE FUNCTION distbucket.helper_types('version=1');
ALTER MATERIALIZED TABLE mine.t REFRESH;

-- Nor does a superuser who looks after the table lend it any.
RESET ROLE;
ALTER TYPE theirs.pair DROP ATTRIBUTE b;
ALTER TABLE mine.t OWNER TO regress_def_heir;
ALTER TABLE mine.t RENAME TO u;
ALTER TABLE mine.u SET SCHEMA public;
BEGIN;
ALTER MATERIALIZED TABLE u AS SELECT 1 AS n WITH NO DATA;
TABLE their_objects;
ROLLBACK;
DROP TABLE u;
TABLE their_objects;

-- Only the kinds of type that are made for nested columns follow a table.
SET ROLE regress_def_writer;
CREATE VIEW mine.v AS SELECT 1 AS n;
CREATE TYPE mine.mood AS ENUM ('good');
CREATE DOMAIN mine.number AS int;
CREATE TABLE mine.t (n int);
CREATE TRIGGER types BEFORE TRUNCATE ON mine.t WHEN (ARRAY['mine.v'::regtype, 'mine.v[]', 'mine.mood', 'mine.number'] IS NULL)
    EXECUTE FUNCTION distbucket.helper_types('version=1');
RESET ROLE;
ALTER TABLE mine.t OWNER TO regress_def_heir;
ALTER TABLE mine.t SET SCHEMA public;
SELECT typname, typowner::regrole FROM pg_type WHERE typnamespace = 'mine'::regnamespace AND typelem = 0 ORDER BY 1;
DROP TABLE t;

-- The TRIGGER privilege neither replaces our triggers, also those of the buckets, nor adds one.
SET ROLE regress_def_writer;
CREATE OR REPLACE TRIGGER distbucket_layout BEFORE TRUNCATE ON theirs.s EXECUTE FUNCTION tsvector_update_trigger();
CREATE OR REPLACE TRIGGER distbucket_materialized BEFORE TRUNCATE ON theirs.m EXECUTE FUNCTION tsvector_update_trigger();
CREATE OR REPLACE TRIGGER distbucket_guard BEFORE TRUNCATE ON theirs.m_b0 EXECUTE FUNCTION tsvector_update_trigger();
CREATE OR REPLACE TRIGGER distbucket_guard BEFORE UPDATE ON theirs.m FOR EACH ROW EXECUTE FUNCTION tsvector_update_trigger();
CREATE TRIGGER a BEFORE DELETE ON theirs.m EXECUTE FUNCTION distbucket.guard();
CREATE OR REPLACE TRIGGER own BEFORE UPDATE ON theirs.s FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
CREATE OR REPLACE TRIGGER own BEFORE UPDATE ON theirs.s FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
SELECT (SELECT count(*) FROM distbucket.tables), (SELECT count(*) FROM distbucket.materialized_tables WHERE fresh);

-- The types of a column that a superuser adds are the owner's, and go with the table.
RESET ROLE;
ALTER TABLE theirs.s ADD nested ROW<a int>;
SELECT typowner::regrole FROM pg_type WHERE typname = 's_nested_type';
SET client_min_messages = warning;
DROP TABLE theirs.s CASCADE;
SELECT count(*) FROM pg_type WHERE typname = 's_nested_type';
DROP OWNED BY regress_def_victim, regress_def_writer, regress_def_heir CASCADE;
DROP ROLE regress_def_victim, regress_def_writer, regress_def_heir;

-- A stored definition is only what someone typed.
CREATE TABLE forged (id int) PARTITIONED BY (id);
CREATE OR REPLACE TRIGGER distbucket_layout BEFORE UPDATE OF id ON forged
    EXECUTE FUNCTION distbucket.layout('version=1', 'partition_key=1 year 0');
ALTER TABLE forged ADD PARTITION (1);
\echo :LAST_ERROR_SQLSTATE
