-- Changes to the types and routines that a query depends on, which no write to a source tells of.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- Attributes of a composite type, and labels of an enum.
CREATE TYPE mood AS ENUM ('sad');
CREATE TYPE pair AS (x int);
CREATE TABLE source (id int, p pair, m mood);
INSERT INTO source SELECT i, ROW(1)::pair, 'sad' FROM generate_series(1, 6) i;
CREATE MATERIALIZED TABLE by_pair REFRESH_MODE = CONTINUOUS AS SELECT p, count(*), max(id) FROM source GROUP BY p;
CREATE MATERIALIZED TABLE pairs REFRESH_MODE = CONTINUOUS AS SELECT id, to_jsonb(p) FROM source;
CREATE MATERIALIZED TABLE labels REFRESH_MODE = CONTINUOUS AS SELECT id, m::text FROM source;
CREATE MATERIALIZED TABLE documents REFRESH_MODE = CONTINUOUS AS SELECT to_jsonb(source) FROM source;
ALTER TYPE pair ADD ATTRIBUTE y int;
UPDATE source SET p = ROW(1, 2) WHERE id = 1;
SELECT verify(true);
ALTER TYPE pair RENAME ATTRIBUTE x TO z;
DELETE FROM source WHERE id = 2;
SELECT verify(true);
ALTER TYPE mood RENAME VALUE 'sad' TO 'glum';
DELETE FROM source WHERE id = 3;
SELECT verify(true);
DELETE FROM source WHERE id = 4;
SELECT verify();

-- A whole row follows its table's columns.
ALTER TABLE source RENAME id TO key;
SELECT verify(true);
ALTER TABLE source ADD extra int DEFAULT 3;
SELECT verify(true);
ALTER TABLE source ALTER extra TYPE bigint USING extra + 1;
SELECT verify(true);
ALTER TABLE source DROP extra;
SELECT verify(true);
DROP TABLE source CASCADE;

-- An outer join gives nulls even in a domain that forbids them.
CREATE DOMAIN required AS int NOT NULL;
CREATE TABLE l AS SELECT 1 AS k;
CREATE TABLE r (k int, v required);
CREATE MATERIALIZED TABLE padded REFRESH_MODE = CONTINUOUS AS SELECT * FROM l LEFT JOIN r USING (k);
CREATE MATERIALIZED TABLE padded_fully REFRESH_MODE = FULL AS SELECT * FROM l LEFT JOIN r USING (k);
INSERT INTO l VALUES (2);
INSERT INTO r VALUES (1, 1);
SELECT verify();
CALL distbucket.catch_up('padded_fully');
SELECT * FROM padded_fully ORDER BY k;
DROP TABLE l, r CASCADE;

-- Functions that the query reaches through another function, an operator or an aggregate.
CREATE TABLE numbers (id int PRIMARY KEY, v int NOT NULL);
INSERT INTO numbers SELECT i, i FROM generate_series(1, 5) i;
CREATE FUNCTION step(int, int) RETURNS int IMMUTABLE RETURN $1 + $2;
CREATE FUNCTION finish(int) RETURNS int IMMUTABLE RETURN $1;
CREATE FUNCTION wrapper(int) RETURNS int IMMUTABLE RETURN step($1, $1);
CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = step);
CREATE AGGREGATE total(int) (SFUNC = step, STYPE = int, FINALFUNC = finish, INITCOND = 0);
CREATE MATERIALIZED TABLE called REFRESH_MODE = CONTINUOUS AS SELECT wrapper(v) FROM numbers;
CREATE MATERIALIZED TABLE operated REFRESH_MODE = CONTINUOUS AS SELECT id ### v AS x FROM numbers;
CREATE MATERIALIZED TABLE aggregated REFRESH_MODE = CONTINUOUS AS SELECT id, total(v) FROM numbers GROUP BY id;
CREATE MATERIALIZED TABLE windowed REFRESH_MODE = CONTINUOUS AS SELECT total(v) OVER (PARTITION BY id) FROM numbers;
CREATE OR REPLACE FUNCTION step(int, int) RETURNS int IMMUTABLE RETURN $1 + $2 * 7;
SELECT verify(true);
CREATE OR REPLACE FUNCTION finish(int) RETURNS int IMMUTABLE RETURN -$1;
SELECT verify(true);
CREATE OR REPLACE AGGREGATE total(int) (SFUNC = step, STYPE = int, FINALFUNC = finish, INITCOND = 100);
SELECT verify(true);

-- Constraints that held at creation go, and so do the indexes of the tables themselves.
CREATE MATERIALIZED TABLE unmatched REFRESH_MODE = CONTINUOUS
    AS SELECT id, count(v) FROM numbers WHERE v + 1 NOT IN (SELECT v FROM numbers) GROUP BY id;
ALTER TABLE numbers DROP CONSTRAINT numbers_pkey, ALTER v DROP NOT NULL;
INSERT INTO numbers VALUES (1, NULL), (5, 5);
SELECT verify(true);
SELECT indexrelid::regclass AS index FROM pg_index WHERE indrelid = 'called'::regclass \gset
DROP INDEX :index;
DELETE FROM numbers WHERE v IS NULL OR id = 2;
SELECT verify(true);

-- Operators and enums in a function's body.
CREATE FUNCTION through_operator(int) RETURNS int IMMUTABLE RETURN $1 ### 1;
CREATE FUNCTION through_enum(int) RETURNS text IMMUTABLE RETURN (CASE WHEN $1 > 0 THEN 'glum'::mood END)::text;
CREATE MATERIALIZED TABLE operated_inside REFRESH_MODE = CONTINUOUS AS SELECT through_operator(v) FROM numbers;
CREATE MATERIALIZED TABLE labelled_inside REFRESH_MODE = CONTINUOUS AS SELECT through_enum(v) FROM numbers;
CREATE OR REPLACE FUNCTION step(int, int) RETURNS int IMMUTABLE RETURN $1 - $2;
SELECT verify(true);
ALTER TYPE mood RENAME VALUE 'glum' TO 'low';
SELECT verify(true);
DROP TABLE numbers CASCADE;

-- A view that lets go of a column for a while does not keep it from being altered.
CREATE TABLE hidden AS SELECT 1 AS v;
CREATE VIEW showing AS SELECT v FROM hidden;
CREATE MATERIALIZED TABLE shown REFRESH_MODE = CONTINUOUS AS TABLE showing;
CREATE OR REPLACE VIEW showing AS SELECT 0 AS v;
ALTER TABLE hidden ALTER v TYPE int USING v + 1;
CREATE OR REPLACE VIEW showing AS SELECT v FROM hidden;
SELECT verify(true);
DROP TABLE hidden CASCADE;

-- A child that has left keeps its triggers until the next refresh, whatever becomes of its columns.
CREATE TABLE parent (v text);
CREATE TABLE child () INHERITS (parent);
CREATE MATERIALIZED TABLE inherited REFRESH_MODE = CONTINUOUS AS TABLE parent;
ALTER TABLE child NO INHERIT parent;
ALTER TABLE child RENAME v TO former;
ALTER TABLE child ALTER former TYPE bigint USING 0, ADD v text;
ALTER TABLE child INHERIT parent;
SELECT verify(true);
INSERT INTO child VALUES (12345, 'x');
SELECT verify();
ALTER TABLE child NO INHERIT parent;
ALTER TABLE child ALTER v TYPE bigint USING 0;
INSERT INTO child VALUES (1, 12345);
DROP TABLE child;
SELECT verify(true);

CREATE TABLE whole (k int, v int) PARTITION BY LIST (k);
CREATE TABLE piece PARTITION OF whole FOR VALUES IN (1);
CREATE MATERIALIZED TABLE pieced REFRESH_MODE = CONTINUOUS AS TABLE whole;
ALTER TABLE whole DETACH PARTITION piece;
ALTER TABLE piece DROP v, ADD v int;
ALTER TABLE whole ATTACH PARTITION piece FOR VALUES IN (1);
SELECT verify(true);
INSERT INTO whole VALUES (1, 30);
SELECT verify();
