-- The stores of a CONTINUOUS table hold any key and any number of sums, and are made again when they must be.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- Keys that cannot be hashed, and more sums than a stored row has room for.
CREATE TABLE prices AS SELECT i, i::money AS price, ARRAY[i::money] AS list, i / 3.0 AS n FROM generate_series(1, 5) i;
CREATE MATERIALIZED TABLE by_price REFRESH_MODE = CONTINUOUS AS SELECT price, count(*) FROM prices GROUP BY 1;
CREATE MATERIALIZED TABLE by_list REFRESH_MODE = CONTINUOUS AS
    SELECT i, count FROM prices JOIN (SELECT list, count(*) FROM prices GROUP BY 1) g USING (list);
SELECT string_agg(format('sum(i * %s::numeric) AS s%1$s', i), ', ') AS sums FROM generate_series(1, 400) i \gset
CREATE MATERIALIZED TABLE many_sums REFRESH_MODE = CONTINUOUS AS SELECT :sums FROM prices;
INSERT INTO prices SELECT * FROM prices WHERE i < 3;
SELECT verify();
DROP TABLE prices CASCADE;

-- DDL on a source changes what is stored.
CREATE TABLE base AS SELECT generate_series(1, 2) AS a;
CREATE TABLE keyed (a int PRIMARY KEY, b int NOT NULL);
INSERT INTO keyed VALUES (1, 10), (3, 30);
CREATE MATERIALIZED TABLE joined REFRESH_MODE = CONTINUOUS AS
    SELECT keyed.*, base.a AS found FROM keyed LEFT JOIN base USING (a);
CREATE MATERIALIZED TABLE whole REFRESH_MODE = CONTINUOUS AS
    SELECT to_jsonb(keyed) FROM keyed WHERE EXISTS (SELECT FROM base WHERE a = keyed.a);
ALTER TABLE keyed DROP CONSTRAINT keyed_pkey, ADD PRIMARY KEY (b);
INSERT INTO base VALUES (3);
SELECT verify(true);
ALTER TABLE keyed ADD c int DEFAULT 0;
SELECT verify(true);
DROP TABLE base, keyed CASCADE;

-- The stores lose their indexes, and REFRESH MATERIALIZED VIEW is run on them and on the logs.
CREATE TABLE base AS SELECT generate_series(1, 3) AS a;
CREATE TABLE keyed (a int PRIMARY KEY, b int NOT NULL);
INSERT INTO keyed VALUES (1, 10), (3, 30);
CREATE MATERIALIZED TABLE joined REFRESH_MODE = CONTINUOUS AS
    SELECT keyed.*, base.a AS found FROM keyed LEFT JOIN base USING (a);
CREATE MATERIALIZED TABLE whole REFRESH_MODE = CONTINUOUS AS
    SELECT to_jsonb(keyed) FROM keyed WHERE EXISTS (SELECT FROM base WHERE a = keyed.a);
CREATE MATERIALIZED TABLE summed REFRESH_MODE = CONTINUOUS AS SELECT a, count(*) FROM base GROUP BY a;
CREATE MATERIALIZED TABLE firsts REFRESH_MODE = CONTINUOUS AS
    SELECT DISTINCT ON (a) a, b FROM keyed JOIN base USING (a) ORDER BY a, b;
CREATE MATERIALIZED TABLE missing REFRESH_MODE = CONTINUOUS AS SELECT a FROM keyed EXCEPT TABLE base;
\set ECHO none
SELECT format('DROP INDEX %s', indexrelid::regclass) FROM pg_index WHERE indrelid IN (TABLE helpers) \gexec
SELECT format('REFRESH MATERIALIZED VIEW %s', relation) FROM helpers \gexec
\set ECHO all
DELETE FROM base WHERE a = 3;
SELECT verify(true);
DROP TABLE base, keyed CASCADE;
