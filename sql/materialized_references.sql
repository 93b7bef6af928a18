-- A refresh is checked once it has written all, and orders its updates. No worker refreshes these tables meanwhile.
\i test/lib/verify.sql
CREATE TABLE events (what text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.events VALUES (TG_OP);
    RETURN NULL;
END $$;
CREATE FUNCTION refresh(target regclass) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    DELETE FROM events;
    EXECUTE format('CREATE OR REPLACE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON %s FOR EACH ROW EXECUTE FUNCTION note()', target);
    CALL distbucket.catch_up(target);
    RETURN concat(target, ': ', 'WRONG ' || difference(target),
                  (SELECT string_agg(n || ' ' || what, ', ' ORDER BY what) FROM (SELECT what, count(*) n FROM events GROUP BY 1) _));
END $$;

-- A key to the table itself: 3 moves to a new boss in another bucket, as the old one leaves.
CREATE TABLE staff (id int, boss int);
INSERT INTO staff VALUES (1, NULL), (2, 1), (3, 2);
CREATE MATERIALIZED TABLE plain (PRIMARY KEY (id)) REFRESH_MODE = FULL AS TABLE staff;
CREATE MATERIALIZED TABLE deferred (PRIMARY KEY (id)) DISTRIBUTED INTO 3 BUCKETS REFRESH_MODE = CONTINUOUS AS TABLE staff;
CREATE MATERIALIZED TABLE cascading (PRIMARY KEY (id)) DISTRIBUTED INTO 3 BUCKETS REFRESH_MODE = FULL AS TABLE staff;
CREATE MATERIALIZED TABLE nulling (PRIMARY KEY (id)) REFRESH_MODE = CONTINUOUS AS TABLE staff;
ALTER TABLE plain ADD FOREIGN KEY (boss) REFERENCES plain;
ALTER TABLE deferred ADD FOREIGN KEY (boss) REFERENCES deferred INITIALLY DEFERRED;
ALTER TABLE cascading ADD FOREIGN KEY (boss) REFERENCES cascading ON DELETE CASCADE;
ALTER TABLE nulling ADD FOREIGN KEY (boss) REFERENCES nulling ON DELETE SET NULL;
UPDATE staff SET id = 4 WHERE id = 2;
UPDATE staff SET boss = 4 WHERE id = 3;
SELECT refresh(t) FROM unnest('{plain, deferred, cascading, nulling}'::regclass[]) t;

-- A result that breaks the key fails. No action takes the table away from its query.
DELETE FROM staff WHERE id = 4;
UPDATE staff SET boss = 1 WHERE id = 1;
\set VERBOSITY sqlstate
SELECT refresh('plain');
SELECT refresh('deferred');
SELECT refresh('cascading');
SELECT refresh('nulling');
\set VERBOSITY terse
DROP MATERIALIZED TABLE deferred, cascading, nulling;
DELETE FROM staff WHERE id = 3;

-- Two materialized tables need not be refreshed together, so a key between them cannot wait.
CREATE MATERIALIZED TABLE copied REFRESH_MODE = FULL AS TABLE plain;
ALTER TABLE copied ADD CONSTRAINT known FOREIGN KEY (id) REFERENCES plain INITIALLY DEFERRED;
ALTER TABLE copied ALTER CONSTRAINT known NOT DEFERRABLE;
ALTER TABLE copied ALTER CONSTRAINT known DEFERRABLE INITIALLY DEFERRED;
DROP MATERIALIZED TABLE copied;

-- Deferred keys are checked wherever a cascade or a trigger leads, and stay deferred for others.
CREATE TABLE notes (id int PRIMARY KEY REFERENCES plain ON DELETE CASCADE) DISTRIBUTED INTO 2 BUCKETS;
CREATE TABLE likes (id int REFERENCES notes INITIALLY DEFERRED);
CREATE TABLE kinds (what text PRIMARY KEY);
INSERT INTO kinds VALUES ('INSERT'), ('UPDATE'), ('DELETE');
ALTER TABLE events ADD FOREIGN KEY (what) REFERENCES kinds INITIALLY DEFERRED;
INSERT INTO notes VALUES (3);
INSERT INTO likes VALUES (3);
\set VERBOSITY sqlstate
CALL distbucket.catch_up('plain');
\set VERBOSITY terse
DELETE FROM likes;
BEGIN;
SELECT refresh('plain');
SELECT count(*) FROM notes;
INSERT INTO events VALUES ('OTHER');
INSERT INTO kinds VALUES ('OTHER');
COMMIT;
ALTER TABLE events DROP CONSTRAINT events_what_fkey;

-- A deferred trigger fires as its table's owner, or not at all.
CREATE ROLE regress_references;
CREATE FUNCTION say_role() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'as the owner: %', (SELECT relowner = current_user::regrole FROM pg_class WHERE oid = TG_RELID);
    RETURN NULL;
END $$;
CREATE TABLE tags (id int REFERENCES plain ON DELETE CASCADE);
CREATE CONSTRAINT TRIGGER say AFTER DELETE ON tags INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION say_role();
ALTER TABLE tags OWNER TO regress_references;
INSERT INTO tags VALUES (1);
DELETE FROM staff;
CALL distbucket.catch_up('plain');
ALTER TABLE tags OWNER TO CURRENT_USER;
CALL distbucket.catch_up('plain');
DROP ROLE regress_references;

-- A shift in a second unique key is all updates, in either direction and under a cascading key.
CREATE TABLE scores AS SELECT i AS player, i * 10 AS points FROM generate_series(1, 3000) i;
CREATE MATERIALIZED TABLE ranks (PRIMARY KEY (player)) REFRESH_MODE = FULL
    AS SELECT player, rank() OVER (ORDER BY points), points FROM scores;
CREATE UNIQUE INDEX one_each ON ranks (rank);
CREATE TABLE fans (player int REFERENCES ranks ON DELETE CASCADE);
INSERT INTO fans SELECT player FROM scores;
SET work_mem = '64kB';
INSERT INTO scores VALUES (0, 0);
SELECT refresh('ranks');
DELETE FROM scores WHERE player = 0;
SELECT refresh('ranks');
RESET work_mem;
SELECT count(*) FROM fans;

-- One row of each cycle is replaced, which a key with no action does not notice.
DROP TABLE fans;
DELETE FROM scores WHERE player > 8;
CREATE TABLE fans (player int REFERENCES ranks);
INSERT INTO fans SELECT player FROM scores;
SELECT refresh('ranks');
UPDATE scores SET points = CASE player WHEN 1 THEN 35 WHEN 4 THEN 55 ELSE points + 1 END;
SELECT refresh('ranks');

-- No trigger can follow a later statement past the guard.
CREATE FUNCTION intrude() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.player = 2 AND pg_trigger_depth() = 1 THEN
        UPDATE public.ranks SET points = 0 WHERE player = 0;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER intrude BEFORE UPDATE ON ranks FOR EACH ROW EXECUTE FUNCTION intrude();
INSERT INTO scores VALUES (0, 0);
SELECT refresh('ranks');

-- Expressions, predicates, nulls, collations and exclusion constraints. Each row takes the next one's values.
CREATE TABLE shifted AS SELECT i AS id, i AS n FROM generate_series(1, 6) i;
CREATE MATERIALIZED TABLE "Odd one" (PRIMARY KEY (id)) REFRESH_MODE = CONTINUOUS AS
    SELECT id, n, ('Name ' || n)::varchar(9) AS "Name", nullif(n, 3) AS k, int4range(n * 2, n * 2 + 2) AS span, ARRAY[n] AS t FROM shifted;
CREATE FUNCTION whole("Odd one") RETURNS int IMMUTABLE RETURN $1.n;
CREATE FUNCTION shift_under(key text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE key;
    UPDATE shifted SET n = n + 1;
    result := refresh('"Odd one"');
    RAISE EXCEPTION 'undo';
EXCEPTION WHEN raise_exception THEN
    RETURN result;
END $$;
SELECT shift_under(key) FROM unnest(ARRAY[
    'CREATE UNIQUE INDEX ON "Odd one" (lower("Name") COLLATE "C", "Name") INCLUDE (n)',
    'CREATE UNIQUE INDEX ON "Odd one" ((7000 / (7 - n))) WHERE n <> 7',
    'CREATE UNIQUE INDEX ON "Odd one" (k) NULLS NOT DISTINCT',
    'CREATE UNIQUE INDEX ON "Odd one" (t)',
    'CREATE UNIQUE INDEX ON "Odd one" (whole("Odd one"))',
    'ALTER TABLE "Odd one" ADD EXCLUDE USING gist (span WITH &&)',
    'ALTER TABLE "Odd one" ADD EXCLUDE USING hash (n WITH =)']) key;

-- Rows that move to other buckets as they shift.
CREATE MATERIALIZED TABLE moving (PRIMARY KEY (id) NOT ENFORCED) DISTRIBUTED BY (n) INTO 3 BUCKETS REFRESH_MODE = FULL AS TABLE shifted;
CREATE UNIQUE INDEX ON moving (n);
UPDATE shifted SET n = n + 1;
SELECT refresh('moving') !~ 'WRONG';

-- A key that only one partition has.
CREATE MATERIALIZED TABLE parted (PRIMARY KEY (id) NOT ENFORCED) PARTITIONED BY (small) REFRESH_MODE = FULL
    AS SELECT id, n, n < 6 AS small FROM shifted;
DO $$BEGIN EXECUTE (SELECT format('CREATE UNIQUE INDEX ON %s (n)', tableoid::regclass) FROM parted WHERE id = 1); END$$;
UPDATE shifted SET n = n + 1;
SELECT refresh('parted') !~ 'WRONG';
UPDATE shifted SET n = n + 1 WHERE id < 3;
UPDATE shifted SET n = 0 WHERE id = 3;
SELECT refresh('parted');
