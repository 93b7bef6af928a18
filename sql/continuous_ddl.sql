-- DDL on what a CONTINUOUS table reads, and on the table itself, with changes pending.
\i test/lib/verify.sql
SET client_min_messages = warning;
CREATE TABLE source (spare int, id int, amount int, label text, unused int);
INSERT INTO source VALUES (0, 1, 10, 'a'), (0, 2, 20, 'b');
CREATE FUNCTION scaled(int) RETURNS int IMMUTABLE RETURN $1 * 2;
CREATE VIEW visible AS SELECT id, amount FROM source;
CREATE MATERIALIZED TABLE listed REFRESH_MODE = CONTINUOUS AS SELECT id, scaled(amount) AS amount FROM visible;
CREATE MATERIALIZED TABLE summed REFRESH_MODE = CONTINUOUS
    AS SELECT id % 2 AS odd, sum(amount), max(amount) FROM listed GROUP BY 1;

-- Renames, of every kind.
INSERT INTO source VALUES (0, 3, 30, 'c');
CREATE SCHEMA "Else;where";
ALTER TABLE source RENAME amount TO "A ""mount";
ALTER TABLE source RENAME TO "Source";
ALTER TABLE "Source" SET SCHEMA "Else;where";
ALTER TABLE listed RENAME TO a_name_of_sixty_three_bytes_which_is_as_long_as_a_name_can_ever;
ALTER TABLE summed SET SCHEMA "Else;where";
UPDATE "Else;where"."Source" SET "A ""mount" = 11 WHERE id = 1;
SELECT verify();
ALTER FUNCTION scaled RENAME TO "Scaled";
SELECT verify(true);
ALTER TABLE "Else;where"."Source" SET SCHEMA public;
ALTER TABLE "Source" RENAME TO source;
ALTER TABLE a_name_of_sixty_three_bytes_which_is_as_long_as_a_name_can_ever RENAME TO listed;
ALTER TABLE "Else;where".summed SET SCHEMA public;

-- Two columns trade names.
INSERT INTO source VALUES (0, 4, 40, 'd');
ALTER TABLE source RENAME id TO amount;
ALTER TABLE source RENAME "A ""mount" TO id;
INSERT INTO source VALUES (0, 5, 50, 'e');
SELECT verify();
ALTER TABLE source RENAME id TO price;
ALTER TABLE source RENAME amount TO id;

-- Columns that the query does not use come, go and change their type.
DELETE FROM source WHERE id = 2;
ALTER TABLE source DROP spare, ADD extra int DEFAULT 7, ALTER unused TYPE text;
INSERT INTO source VALUES (6, 60, 'f');
SELECT verify();

-- A new reader needs columns that were not captured, one of them stored in no old row.
UPDATE source SET price = price + 1 WHERE id = 3;
ALTER TABLE source ADD late int DEFAULT 9;
CREATE MATERIALIZED TABLE labels REFRESH_MODE = CONTINUOUS AS SELECT label, extra, late FROM source;
UPDATE source SET label = 'z' WHERE id = 4;
DELETE FROM source WHERE id = 5;
SELECT verify();

-- Once that reader has gone, its columns are free again.
INSERT INTO source VALUES (7, 70, 'g');
DROP MATERIALIZED TABLE labels;
ALTER TABLE source DROP extra, ALTER label TYPE int USING length(label), ALTER late TYPE text;
INSERT INTO source VALUES (8, 80, 1);
SELECT verify();
CREATE MATERIALIZED TABLE labels REFRESH_MODE = CONTINUOUS AS SELECT label, late FROM source;
UPDATE source SET label = 2, late = 'text' WHERE id = 8;
SELECT verify();
ALTER TABLE source DROP late CASCADE;
DELETE FROM source WHERE id = 8;
SELECT verify();

-- What would break the query is refused, as for a view.
ALTER TABLE source ALTER price TYPE bigint;
ALTER TABLE source DROP price;
DROP TABLE source;

-- A replaced function or view applies to the old rows too.
CREATE OR REPLACE FUNCTION "Scaled"(int) RETURNS int IMMUTABLE RETURN $1 * 3;
DELETE FROM source WHERE id = 1;
SELECT verify(true);
CREATE TABLE bonus AS SELECT 3 AS id, 1000 AS points;
CREATE OR REPLACE VIEW visible AS
    SELECT id, price + label + coalesce(points, 0) AS amount FROM source LEFT JOIN bonus USING (id);
SELECT verify(true);
INSERT INTO bonus VALUES (4, 2000);
UPDATE source SET label = 5 WHERE id = 6;
SELECT verify();

-- A view that can no longer be maintained is refreshed in full, and the status view says why.
BEGIN;
DO $$
BEGIN
    CREATE OR REPLACE VIEW visible AS
        SELECT id, price AS amount FROM source TABLESAMPLE BERNOULLI (100);
    CALL distbucket.catch_up('listed');
    DELETE FROM source WHERE id = 7;
    CALL distbucket.catch_up('listed');
END $$;
SELECT difference('listed');
SELECT refresh_mode, mode_reason FROM distbucket.materialized_tables WHERE table_name = 'listed'::regclass;
CREATE OR REPLACE VIEW visible AS SELECT id, price AS amount FROM source;
CALL distbucket.catch_up('listed');
SELECT refresh_mode, mode_reason FROM distbucket.materialized_tables WHERE table_name = 'listed'::regclass;
ROLLBACK;

-- The table's own mode and query change.
INSERT INTO source VALUES (9, 90, 1);
ALTER MATERIALIZED TABLE listed SET REFRESH_MODE = FULL;
INSERT INTO source VALUES (10, 100, 1);
SELECT verify();
SELECT difference('listed');
SELECT count(*) FROM pg_trigger WHERE tgrelid IN ('source'::regclass, 'bonus'::regclass);
INSERT INTO source VALUES (11, 110, 1);
ALTER MATERIALIZED TABLE listed SET REFRESH_MODE = CONTINUOUS;
INSERT INTO source VALUES (12, 120, 1);
SELECT verify(true);
DELETE FROM source WHERE id = 11;
SELECT verify();
DELETE FROM source WHERE id = 12;
ALTER MATERIALIZED TABLE listed AS SELECT id, sum(price)::int AS amount, min(label) FROM source GROUP BY id;
SELECT verify(true);
UPDATE source SET label = 0, id = 3 WHERE id = 4;
SELECT verify();
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'bonus'::regclass;
BEGIN;
ALTER MATERIALIZED TABLE listed AS SELECT id, points AS amount, 0 AS min FROM bonus;
DROP MATERIALIZED TABLE summed;
ROLLBACK;
ALTER MATERIALIZED TABLE listed SUSPEND;
DELETE FROM source WHERE id = 9;
CALL distbucket.catch_up('listed');
SELECT difference('listed');
ALTER MATERIALIZED TABLE listed RESUME;
SELECT verify();

-- A column list reorders and casts.
CREATE MATERIALIZED TABLE typed (total numeric(8, 1), id text, PRIMARY KEY (id)) REFRESH_MODE = CONTINUOUS
    AS SELECT id, sum(price) AS total FROM source GROUP BY id;
UPDATE source SET price = price + 1;
CALL distbucket.catch_up('typed');
SELECT * FROM typed ORDER BY total;
DROP TABLE typed;

-- Long names that differ only at the end, and names that generated SQL might use itself.
CREATE TABLE "A name of sixty-three bytes, which is as long as names can be 1" (weight int, xid int, "ctid " int, "%s'" int);
CREATE TABLE "A name of sixty-three bytes, which is as long as names can be 2" (sign int, count int);
CREATE MATERIALIZED TABLE "A name of sixty-three bytes, which is as long as names can be 3" REFRESH_MODE = CONTINUOUS AS
    SELECT weight, xid, "%s'", count(*), max("ctid ") AS "select"
    FROM "A name of sixty-three bytes, which is as long as names can be 1" delta
         LEFT JOIN "A name of sixty-three bytes, which is as long as names can be 2" old ON sign = weight GROUP BY 1, 2, 3;
INSERT INTO "A name of sixty-three bytes, which is as long as names can be 1" VALUES (1, 2, 3, 4);
INSERT INTO "A name of sixty-three bytes, which is as long as names can be 2" VALUES (1, 5), (1, 6);
SELECT verify();
DROP TABLE "A name of sixty-three bytes, which is as long as names can be 1" CASCADE;

-- Capture ends with the last reader, however that goes.
CREATE MATERIALIZED TABLE counted REFRESH_MODE = CONTINUOUS AS SELECT count(DISTINCT id) FROM source;
DROP MATERIALIZED TABLE summed, listed;
INSERT INTO source VALUES (13, 130, 1);
SELECT verify();
SELECT count(*) > 0 FROM helpers;
DROP TABLE counted;
SELECT (SELECT count(*) FROM helpers), (SELECT count(*) FROM pg_trigger WHERE tgrelid::regclass::text !~ '^distbucket\.');
CREATE MATERIALIZED TABLE "Else;where".counted REFRESH_MODE = CONTINUOUS AS SELECT count(DISTINCT id) FROM source;
DROP SCHEMA "Else;where" CASCADE;
SELECT (SELECT count(*) FROM helpers), (SELECT count(*) FROM pg_trigger WHERE tgrelid = 'source'::regclass);
CREATE MATERIALIZED TABLE counted REFRESH_MODE = CONTINUOUS AS SELECT count(DISTINCT id) FROM source;
DROP EXTENSION distbucket CASCADE;
INSERT INTO source VALUES (14, 140, 1);
SELECT count(*) FROM pg_trigger WHERE tgrelid = 'source'::regclass;
SELECT count(*) FROM helpers;
