-- A refresh that shares its transaction with other refreshes, an old snapshot or a running statement.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- A full refresh in one transaction with the upstream table's takes that one's changes once.
CREATE TABLE base AS SELECT 1 AS a;
CREATE MATERIALIZED TABLE upstream REFRESH_MODE = CONTINUOUS AS TABLE base WITH NO DATA;
CREATE MATERIALIZED TABLE downstream REFRESH_MODE = CONTINUOUS AS TABLE upstream WITH NO DATA;
CALL distbucket.catch_up('downstream');
SELECT verify();
CREATE MATERIALIZED TABLE diamond REFRESH_MODE = CONTINUOUS AS SELECT upstream.a FROM upstream, base;
INSERT INTO base VALUES (2);
ALTER MATERIALIZED TABLE diamond REFRESH;
SELECT verify();
DROP TABLE base CASCADE;

-- Under REPEATABLE READ alone, refreshes become incremental too.
CREATE TABLE base AS SELECT generate_series(1, 2) AS a;
CREATE MATERIALIZED TABLE earlier REFRESH_MODE = CONTINUOUS AS
    SELECT a, EXISTS (SELECT FROM base WHERE a = 2 * o.a) FROM base o;
CREATE MATERIALIZED TABLE below_earlier REFRESH_MODE = CONTINUOUS AS SELECT count(*) FROM earlier JOIN base USING (a);
SET default_transaction_isolation = 'repeatable read';
CREATE MATERIALIZED TABLE repeatable REFRESH_MODE = CONTINUOUS AS TABLE base;
SELECT verify(true);
INSERT INTO base VALUES (4);
SELECT verify();
RESET default_transaction_isolation;
DROP TABLE base CASCADE;

-- A statement's changes are not all captured until it ends, so its triggers cannot refresh.
CREATE TABLE numbers AS SELECT i AS id, i AS v FROM generate_series(1, 5) i;
CREATE MATERIALIZED TABLE unmatched REFRESH_MODE = CONTINUOUS
    AS SELECT id, count(v) FROM numbers WHERE v + 1 NOT IN (SELECT v FROM numbers) GROUP BY id;
CREATE FUNCTION hasty() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CALL distbucket.catch_up('unmatched');
    RETURN NULL;
END $$;
CREATE TRIGGER "A" AFTER INSERT ON numbers FOR EACH ROW EXECUTE FUNCTION hasty();
INSERT INTO numbers VALUES (7, 7), (8, 8);
SELECT verify();
DROP TABLE numbers CASCADE;

-- A trigger cannot refresh while a cascade's rows are still to be logged.
CREATE TABLE base AS SELECT generate_series(1, 2) AS a;
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent ON UPDATE CASCADE);
INSERT INTO parent VALUES (1);
INSERT INTO child VALUES (1);
CREATE MATERIALIZED TABLE children REFRESH_MODE = CONTINUOUS AS SELECT a FROM base JOIN child ON id = a;
CREATE FUNCTION refresh_children() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CALL distbucket.catch_up('children');
    RETURN NULL;
END $$;
CREATE TRIGGER z AFTER UPDATE ON parent FOR EACH ROW EXECUTE FUNCTION refresh_children();
UPDATE parent SET id = 2;
DROP TABLE base, parent, child CASCADE;
