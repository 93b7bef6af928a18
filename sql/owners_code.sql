-- An owner's functions lend no rights, tell others nothing, and keep working. See also 012_users_code.pl.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE ROLE regress_code_alice;
CREATE ROLE regress_code_bob;
CREATE ROLE regress_code_auditor IN ROLE pg_read_all_data;
GRANT CREATE ON SCHEMA public TO regress_code_alice, regress_code_bob;
\set alice 'SET ROLE regress_code_alice'
\set bob 'SET ROLE regress_code_bob'
:alice;
CREATE FUNCTION alices(v int DEFAULT 0) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF current_user <> 'regress_code_alice' THEN
        RAISE WARNING 'runs as another role';
    END IF;
    RETURN v;
END $$;

-- Bounds are put through a new check as the owner of its own domain, and through no other check.
CREATE DOMAIN base AS int;
:bob;
CREATE DOMAIN derived AS base;
CREATE TABLE ranged DISTRIBUTED BY RANGE (k) INTO 2 AS SELECT generate_series(1, 1000)::derived AS k;
:alice;
ALTER DOMAIN base ADD CHECK (alices(VALUE) >= 0);
:bob;
ALTER DOMAIN derived ADD CHECK (VALUE >= 0);
DROP TABLE ranged;
:alice;

-- A built-in function can lead to the owner's.
CREATE TABLE hashed (k int) PARTITION BY HASH ((k + alices()));
CREATE TABLE indirect (k int, d int) PARTITIONED BY (d) DISTRIBUTED BY (k) INTO 2;
CREATE INDEX ON indirect (k) WHERE satisfies_hash_partition('hashed'::regclass, 1, 0, 1);
INSERT INTO indirect VALUES (1, 1);
CREATE TABLE indirect_check (k int CHECK (satisfies_hash_partition('hashed'::regclass, 1, 0, 1)), d int) PARTITIONED BY (d);
\c
ALTER TABLE indirect REBUILD;
\c
ALTER TABLE indirect_check ADD PARTITION (1);

-- What is harmless needs no right of the owner's.
CREATE SCHEMA closed;
CREATE TYPE closed.mood AS ENUM ('good', 'bad');
CREATE TABLE closed.t (k serial, name varchar(9) CHECK (name IN ('a', 'b') OR name ~ '^x'), mood closed.mood CHECK (mood <> 'bad'),
                       at timestamptz CHECK (at::date <= now()), tags MAP<string, int>, twice int GENERATED ALWAYS AS (k * 2) STORED)
    DISTRIBUTED BY ROUND ROBIN INTO 2;
CREATE INDEX ON closed.t (lower(name)) WHERE coalesce(k, 0) > 0;
CREATE INDEX ON closed.t USING gin (to_tsvector('english', name));
ALTER TABLE closed.t OWNER TO regress_code_alice;
ALTER TABLE closed.t REBUILD;
ALTER TABLE closed.t ADD CHECK (satisfies_hash_partition('hashed'::regclass, 1, 0, 1)) NOT VALID;
ALTER TABLE closed.t REBUILD;

-- A new definition reads the old query, and sets NOT NULL beside the owner's checks.
:alice;
CREATE DOMAIN checked AS int CHECK (alices(VALUE) >= 0);
CREATE TABLE source (k int, v text);
INSERT INTO source VALUES (1, '1');
CREATE MATERIALIZED TABLE redefined FRESHNESS = INTERVAL '1' HOUR AS SELECT k FROM source WHERE '{1}'::checked[] IS NOT NULL;
ALTER TABLE redefined ADD CHECK (k >= alices());
CREATE TABLE keyed (k int CHECK (k >= alices()));
\c
ALTER MATERIALIZED TABLE redefined AS SELECT k FROM source;
BEGIN;
CREATE OR ALTER MATERIALIZED TABLE redefined (k int NOT NULL) FRESHNESS = INTERVAL '1' HOUR AS SELECT k FROM source;
ROLLBACK;
CREATE OR ALTER MATERIALIZED TABLE redefined (PRIMARY KEY (k) NOT ENFORCED) FRESHNESS = INTERVAL '1' HOUR AS SELECT k FROM source;
ALTER TABLE keyed ADD id int PRIMARY KEY NOT ENFORCED;

-- What an upstream table's functions say is for its owner.
:alice;
CREATE FUNCTION noisy(v text) RETURNS int IMMUTABLE LANGUAGE plpgsql SET client_min_messages = notice AS $$
BEGIN
    IF v <> '1' THEN
        RAISE INFO '%', v;
        RAISE WARNING '%', v;
    END IF;
    RETURN 1 / length(v);
END $$;
CREATE MATERIALIZED TABLE upstream FRESHNESS = INTERVAL '1' HOUR AS SELECT sum(noisy(v)) FROM source;
GRANT SELECT, TRIGGER ON upstream TO regress_code_bob;
:bob;
CREATE MATERIALIZED TABLE downstream FRESHNESS = INTERVAL '1' HOUR AS TABLE upstream;
:alice;
INSERT INTO source VALUES (2, 'secret');
:bob;
CALL distbucket.catch_up('downstream');
:alice;
ALTER MATERIALIZED TABLE upstream REFRESH;
UPDATE source SET v = '' WHERE k = 2;
:bob;
CALL distbucket.catch_up('downstream');
DO $$ BEGIN RAISE NOTICE 'heard again'; END $$;

-- The planner shows no operator the statistics of a store.
:alice;
CREATE TABLE secrets AS SELECT i AS k, 'secret' AS v FROM generate_series(1, 9) i;
CREATE MATERIALIZED TABLE counted FRESHNESS = INTERVAL '1' HOUR REFRESH_MODE = CONTINUOUS AS SELECT v, k, sum(k) FROM secrets GROUP BY v, k;
RESET ROLE;
SELECT attrelid::regclass AS store, attname FROM pg_attribute JOIN pg_class c ON c.oid = attrelid
WHERE relkind = 'm' AND relowner = 'regress_code_alice'::regrole AND atttypid = 'text'::regtype \gset
ANALYZE :store;
SET ROLE regress_code_auditor;
CREATE FUNCTION pg_temp.see(text, text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE WARNING '%', $1; RETURN false; END $$;
CREATE OPERATOR pg_temp.=== (LEFTARG = text, RIGHTARG = text, FUNCTION = pg_temp.see, RESTRICT = eqsel);
\set VERBOSITY sqlstate
SELECT FROM :store WHERE :"attname" OPERATOR(pg_temp.===) 'x';
\set VERBOSITY terse
DISCARD TEMP;

-- Another role's index is still recognized after its foreign key was checked, with or without an error.
:alice;
CREATE FUNCTION norm(text) RETURNS text IMMUTABLE RETURN lower($1);
CREATE TABLE parent (k int, d int, PRIMARY KEY (k, d)) PARTITIONED BY (d);
ALTER TABLE parent ADD PARTITION (1), PARTITION (2), PARTITION (3), PARTITION (4), PARTITION (5);
INSERT INTO parent VALUES (1, 1);
GRANT REFERENCES ON parent TO regress_code_bob;
:bob;
CREATE TABLE child (k int, d int, email text, FOREIGN KEY (k, d) REFERENCES parent);
CREATE UNIQUE INDEX ON child (norm(email));
INSERT INTO child VALUES (1, 1, 'a');
GRANT ALL ON child TO regress_code_alice;
\c
:alice;
ALTER TABLE parent DROP PARTITION (2);
INSERT INTO child VALUES (1, 1, 'A') ON CONFLICT (norm(email)) DO NOTHING;
\c
:alice;
\set VERBOSITY sqlstate
ALTER TABLE parent DROP PARTITION (1);
\set VERBOSITY terse
INSERT INTO child VALUES (1, 1, 'A') ON CONFLICT (norm(email)) DO NOTHING;

-- Both owners use one function. Its owner must not be made to run it on the other's arguments.
CREATE FUNCTION top() RETURNS int IMMUTABLE RETURN alices(100);
ALTER TABLE parent ADD CHECK (k < top()), ADD CHECK (k < alices(100));
:bob;
SET client_min_messages = error;
CREATE INDEX ON child (k) WHERE k < top();
\c
:alice;
ALTER TABLE parent DROP PARTITION (3);
:bob;
SET client_min_messages = error;
CREATE INDEX ON child (k) WHERE k < alices(100);
\c
:alice;
ALTER TABLE parent DROP PARTITION (4);
RESET ROLE;
GRANT regress_code_alice TO regress_code_bob;
:alice;
ALTER TABLE parent DROP PARTITION (4);
RESET ROLE;
REVOKE regress_code_alice FROM regress_code_bob;

-- The owner's own statements keep the search path.
:alice;
CREATE FUNCTION unqualified() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN alices(); END';
CREATE TABLE own (k int, d int) PARTITIONED BY (d);
CREATE TABLE own_7 PARTITION OF own FOR VALUES IN (7) PARTITION BY RANGE ((k + unqualified()));
CREATE TABLE own_7_all PARTITION OF own_7 DEFAULT;
CREATE TABLE own_parent (k int, d int, PRIMARY KEY (k, d)) PARTITIONED BY (d);
CREATE TABLE own_child (k int, d int, FOREIGN KEY (k, d) REFERENCES own_parent) PARTITION BY RANGE ((k + unqualified()));
CREATE TABLE own_child_all PARTITION OF own_child DEFAULT;
\c
:alice;
ALTER TABLE own RENAME TO renamed;
ALTER TABLE renamed ADD PARTITION (8);
INSERT INTO own_parent VALUES (1, 1);
ALTER TABLE own_parent ADD PARTITION (1);
ALTER TABLE own_parent DROP PARTITION (1);

-- No table breaks the views for others, even by passing its error off as a cancel.
GRANT SELECT ON renamed TO regress_code_bob;
\c
SELECT table_name, advice FROM distbucket.tables WHERE table_name::text IN ('renamed', 'indirect') ORDER BY 1;
SELECT count(*) > 0 FROM distbucket.buckets;
CREATE OR REPLACE FUNCTION unqualified() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN RAISE query_canceled USING MESSAGE = 'secret'; END $$;
:bob;
SELECT table_name, advice FROM distbucket.tables WHERE table_name::text = 'renamed';

RESET ROLE;
SET client_min_messages = error;
CREATE OR REPLACE FUNCTION unqualified() RETURNS int IMMUTABLE RETURN 0;
DROP SCHEMA closed CASCADE;
DROP OWNED BY regress_code_alice, regress_code_bob, regress_code_auditor CASCADE;
DROP ROLE regress_code_alice, regress_code_bob, regress_code_auditor;
