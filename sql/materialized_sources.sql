-- DDL on what a materialized table reads, and chains of materialized tables.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE TABLE source (id int, amount int, unused int);
INSERT INTO source VALUES (1, 10), (2, 20);
CREATE FUNCTION scaled(int) RETURNS int RETURN $1 * 2;
CREATE VIEW visible AS SELECT id, amount FROM source;
CREATE MATERIALIZED TABLE first REFRESH_MODE = FULL AS SELECT id, scaled(amount) AS amount FROM visible;
CREATE MATERIALIZED TABLE second DISTRIBUTED INTO 2 BUCKETS REFRESH_MODE = FULL
    AS SELECT sum(amount) FROM first;

-- REFRESH recomputes one table; catch_up goes through the chain.
INSERT INTO source VALUES (3, 30);
ALTER MATERIALIZED TABLE second REFRESH;
TABLE second;
SELECT count(DISTINCT data_timestamp) FROM distbucket.materialized_tables;
CALL distbucket.catch_up('second');
TABLE second;

-- Where two paths lead from one source, REFRESH takes both along.
CREATE MATERIALIZED TABLE diamond REFRESH_MODE = FULL
    AS SELECT (TABLE second) AS long_way, sum(scaled(amount)) AS short_way FROM source;
INSERT INTO source VALUES (4, 40);
ALTER MATERIALIZED TABLE diamond REFRESH;
TABLE diamond;

-- Renames, replacements and a new layout just work.
CREATE SCHEMA "Else;where";
ALTER TABLE source RENAME amount TO "A ""mount";
ALTER TABLE source DROP unused, ADD extra text;
ALTER TABLE source ADD DISTRIBUTION BY (id) INTO 3 BUCKETS;
ALTER TABLE source RENAME TO "Source";
ALTER TABLE first RENAME TO a_name_of_sixty_three_bytes_which_is_as_long_as_a_name_can_ever;
ALTER TABLE second SET SCHEMA "Else;where";
CREATE OR REPLACE FUNCTION scaled(int) RETURNS int RETURN $1 * 3;
CREATE OR REPLACE VIEW visible AS SELECT id, "A ""mount" AS amount FROM "Source" WHERE id > 1;
CALL distbucket.catch_up('diamond');
TABLE diamond;

-- What would break the query is refused, as for a view.
ALTER TABLE "Source" ALTER "A ""mount" TYPE bigint;
DROP TABLE "Source";
DROP FUNCTION scaled;
DROP VIEW diamond_query;
DROP MATERIALIZED TABLE "Else;where".second;

-- CASCADE takes the whole chain, with whatever depends on it, and rolls back.
CREATE VIEW report AS TABLE diamond;
CREATE VIEW remaining AS
SELECT array_agg(relname ORDER BY relname) AS relations, (SELECT count(*) FROM distbucket.refresh_state)
FROM pg_class JOIN pg_namespace n ON n.oid = relnamespace
WHERE nspname IN ('public', 'Else;where') AND NOT relispartition AND relname <> 'remaining';
SET client_min_messages = warning;
BEGIN;
DROP TABLE "Source" CASCADE;
TABLE remaining;
ROLLBACK;
BEGIN;
ALTER TABLE "Source" DROP "A ""mount" CASCADE;
TABLE remaining;
ROLLBACK;
BEGIN;
DROP SCHEMA "Else;where" CASCADE;
TABLE remaining;
ROLLBACK;
CALL distbucket.catch_up('diamond');
DROP FUNCTION scaled CASCADE;
TABLE remaining;
