-- A row that keeps its key is updated, in both modes. No worker refreshes these tables meanwhile.
\i test/lib/verify.sql
CREATE TABLE orders (customer int, day int, amount numeric);
INSERT INTO orders VALUES (1, 1, 5), (2, 1, 5), (3, 1, 5);
CREATE TABLE events (what text);
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    INSERT INTO public.events VALUES (format('%s %s %s>%s', TG_ARGV[0], TG_OP, OLD, NEW));
    RETURN NULL;
END $$;
CREATE FUNCTION refresh(VARIADIC targets regclass[]) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    target regclass;
BEGIN
    DELETE FROM events;
    FOREACH target IN ARRAY targets LOOP
        CALL distbucket.catch_up(target);
        RETURN QUERY SELECT target || ' is WRONG' WHERE difference(target) IS NOT NULL;
    END LOOP;
    RETURN QUERY SELECT what FROM events ORDER BY what COLLATE "C";
END $$;

\set query 'AS SELECT customer, max(day) AS day, sum(amount) FROM orders GROUP BY 1'
CREATE MATERIALIZED TABLE whole (PRIMARY KEY (customer)) REFRESH_MODE = FULL :query;
CREATE MATERIALIZED TABLE spread (PRIMARY KEY (customer)) DISTRIBUTED INTO 2 BUCKETS REFRESH_MODE = CONTINUOUS :query;
CREATE MATERIALIZED TABLE loose (PRIMARY KEY (customer) NOT ENFORCED) PARTITIONED BY (day) REFRESH_MODE = CONTINUOUS :query;
CREATE MATERIALIZED TABLE keyless REFRESH_MODE = CONTINUOUS :query;
SELECT format('CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON %1$s FOR EACH ROW EXECUTE FUNCTION note(%1$s)', t)
FROM unnest('{whole, spread, loose, keyless}'::text[]) t \gexec

UPDATE orders SET amount = 6 WHERE customer = 1;
UPDATE orders SET customer = 4 WHERE customer = 2;
SELECT refresh('whole', 'spread', 'loose', 'keyless');

-- PostgreSQL carries out an update across partitions as a delete and an insert.
UPDATE orders SET day = 2 WHERE customer = 3;
SELECT refresh('loose', 'whole', 'spread', 'keyless') LIMIT 3;

-- Keys are matched by equality, and rows with equal keys one for one.
CREATE TABLE prices (amount numeric, label text);
INSERT INTO prices VALUES (1.0, 'a'), (2, 'b'), (2, 'c');
CREATE MATERIALIZED TABLE priced (PRIMARY KEY (amount) NOT ENFORCED) REFRESH_MODE = FULL AS TABLE prices;
CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON priced FOR EACH ROW EXECUTE FUNCTION note(priced);
UPDATE prices SET amount = 1.00 WHERE label = 'a';
UPDATE prices SET label = 'x' WHERE amount = 2;
INSERT INTO prices VALUES (2, 'x');
SELECT refresh('priced');

-- Rows that point at a changed row stay, also through a unique key that is not the primary one.
CREATE UNIQUE INDEX ON keyless (customer);
CREATE TABLE notes (a int REFERENCES whole ON DELETE CASCADE, b int REFERENCES spread ON DELETE CASCADE,
                    c int REFERENCES keyless (customer) ON DELETE CASCADE);
INSERT INTO notes VALUES (1, 1, 1), (3, 3, 3);
UPDATE orders SET amount = amount + 1;
DELETE FROM orders WHERE customer = 3;
SELECT FROM refresh('whole', 'spread', 'keyless') what WHERE what ~ 'WRONG';
TABLE notes;
ALTER MATERIALIZED TABLE spread AS SELECT customer, max(day) AS day, sum(amount * 2) FROM orders GROUP BY 1;
TABLE notes;
DROP TABLE notes;

-- Deferred keys are checked within the refresh, and stay deferred for others.
CREATE MATERIALIZED TABLE late (PRIMARY KEY (customer) DEFERRABLE INITIALLY DEFERRED) REFRESH_MODE = CONTINUOUS :query;
SELECT relreplident FROM pg_class WHERE oid = 'late'::regclass;
CREATE TABLE notes (customer int REFERENCES spread DEFERRABLE INITIALLY DEFERRED);
BEGIN;
INSERT INTO notes VALUES (1), (7);
INSERT INTO orders VALUES (7, 1, 1), (1, 1, 1);
DELETE FROM orders WHERE customer = 4;
SELECT refresh('spread', 'late');
COMMIT;
DELETE FROM orders WHERE customer = 7;
DO $$BEGIN
    CALL distbucket.catch_up('spread');
EXCEPTION WHEN foreign_key_violation THEN
    RAISE EXCEPTION '%', replace(SQLERRM, 'fkey_', 'fkey');  -- as it is named before PostgreSQL 18
END$$;
DROP TABLE notes;

-- Rows may exchange their values in a second unique key.
CREATE TABLE scores (player int, points int);
INSERT INTO scores VALUES (1, 10), (2, 20);
CREATE MATERIALIZED TABLE ranks (PRIMARY KEY (player)) REFRESH_MODE = FULL
    AS SELECT player, rank() OVER (ORDER BY points) FROM scores;
ALTER TABLE ranks ADD CONSTRAINT one_each UNIQUE (rank);
UPDATE scores SET points = -points;
SELECT refresh('ranks');

-- But not by deletes that a foreign key would pass on.
CREATE TABLE notes (player int REFERENCES ranks ON DELETE CASCADE);
INSERT INTO notes VALUES (1), (2);
UPDATE scores SET points = -points;
SELECT refresh('ranks');
ALTER TABLE ranks DROP CONSTRAINT one_each, ADD UNIQUE (rank) DEFERRABLE INITIALLY DEFERRED;
SELECT refresh('ranks');
SELECT count(*) FROM notes;

-- Many rows, past work_mem.
CREATE TABLE many AS SELECT i AS id, repeat('x', 100) AS filler FROM generate_series(1, 5000) i;
CREATE MATERIALIZED TABLE copied (PRIMARY KEY (id)) DISTRIBUTED INTO 3 BUCKETS REFRESH_MODE = FULL AS TABLE many;
UPDATE many SET id = id + 100, filler = repeat('y', 100);
BEGIN;
SET LOCAL work_mem = '64kB';
SELECT refresh('copied');
SELECT sum(pg_stat_get_xact_tuples_updated(relation)), sum(pg_stat_get_xact_tuples_deleted(relation))
FROM distbucket.buckets WHERE table_name = 'copied'::regclass;
COMMIT;
