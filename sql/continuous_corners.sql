-- Corners in which a CONTINUOUS table must still do just what its query does.
\i test/lib/verify.sql
CREATE PROCEDURE keep(name text, query text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE MATERIALIZED TABLE %s REFRESH_MODE = CONTINUOUS AS %s', name, query);
END $$;

-- A full refresh in one transaction with the upstream table's takes that one's changes once.
CREATE TABLE base AS SELECT 1 AS a;
CALL keep('upstream', 'TABLE base WITH NO DATA');
CALL keep('downstream', 'TABLE upstream WITH NO DATA');
CALL distbucket.catch_up('downstream');
SELECT verify();
CALL keep('diamond', 'SELECT upstream.a FROM upstream, base');
INSERT INTO base VALUES (2);
ALTER MATERIALIZED TABLE diamond REFRESH;
SELECT verify();

-- DISTINCT ON comes before a set-returning function that it does not sort by.
CREATE TABLE lists (a int, at int, items int[]);
INSERT INTO lists VALUES (1, 1, '{1,2}'), (1, 2, '{3,4}'), (2, 1, '{5}'), (2, 2, '{}');
CALL keep('late', 'SELECT DISTINCT ON (a) a, unnest(items) FROM lists ORDER BY a, at DESC');
CALL keep('early', 'SELECT DISTINCT ON (a) a, unnest(items) FROM lists ORDER BY a, 2');
CALL keep('late_window', 'SELECT DISTINCT ON (a) a, unnest(items), count(*) OVER (PARTITION BY a)
                          FROM lists ORDER BY a, at DESC');
INSERT INTO lists VALUES (2, 3, '{6,7}'), (3, 1, '{8,9}');
SELECT verify();

-- A chain of unions removes duplicates, and converts types, at each of its steps.
CREATE TABLE arm AS SELECT n FROM generate_series(1, 3) n;
CALL keep('chain_all', 'TABLE arm UNION ALL TABLE arm UNION ALL SELECT -n FROM arm UNION ALL TABLE arm UNION ALL TABLE arm');
CALL keep('chain_last', 'TABLE arm UNION ALL TABLE arm UNION SELECT -n FROM arm UNION TABLE arm');
CALL keep('chain_first', 'TABLE arm UNION TABLE arm UNION ALL TABLE arm UNION ALL (TABLE arm UNION SELECT 1)');
CALL keep('chain_except', 'TABLE arm UNION (TABLE arm EXCEPT SELECT 2) UNION ALL (TABLE arm INTERSECT ALL SELECT 2)');
CALL keep('chain_types', 'SELECT n + 16777216 FROM arm UNION SELECT 0::real UNION SELECT n::float8 FROM arm');
INSERT INTO arm VALUES (2), (4), (5);
DELETE FROM arm WHERE n = 1;
SELECT verify();

-- The readers of a CTE agree on how it breaks a tie.
CREATE TABLE tied (id int, g int, name text);
INSERT INTO tied VALUES (1, 0, 'one'), (2, 0, 'two');
CALL keep('by_limit', 'WITH c AS (TABLE tied ORDER BY g LIMIT 1) SELECT (SELECT id FROM c), (SELECT name FROM c)');
CALL keep('by_distinct', 'WITH c AS (SELECT DISTINCT ON (g) * FROM tied) SELECT x.id, y.name FROM c x, c y');
UPDATE tied SET name = 'uno' WHERE id = 1;
CALL distbucket.catch_up('by_limit');
CALL distbucket.catch_up('by_distinct');
SELECT count(*) FROM (TABLE by_limit UNION ALL TABLE by_distinct) chosen JOIN tied USING (id, name);
DROP MATERIALIZED TABLE by_limit, by_distinct;

-- A fence keeps a cast away from the rows that it cannot take.
CREATE TABLE kinds AS SELECT * FROM (VALUES (1, 'int'), (2, 'text')) v (k, type);
CREATE TABLE attributes AS SELECT * FROM (VALUES (1, '7'), (2, 'abc')) v (k, v);
CALL keep('by_cte', $$WITH c AS MATERIALIZED (SELECT v FROM attributes JOIN kinds USING (k) WHERE type = 'int')
                      SELECT v FROM c WHERE v::int > 5$$);
CALL keep('by_offset', $$SELECT v FROM (SELECT v FROM attributes JOIN kinds USING (k) WHERE type = 'int' OFFSET 0) c
                         WHERE v::int > 5$$);
INSERT INTO attributes VALUES (1, '8'), (2, 'def');
SELECT verify();

-- Keys that cannot be hashed, and more sums than a stored row has room for.
CREATE TABLE prices AS SELECT i, i::money AS price, ARRAY[i::money] AS list, i / 3.0 AS n FROM generate_series(1, 5) i;
CALL keep('by_price', 'SELECT price, count(*) FROM prices GROUP BY 1');
CALL keep('by_list', 'SELECT i, count FROM prices JOIN (SELECT list, count(*) FROM prices GROUP BY 1) g USING (list)');
SELECT string_agg(format('sum(i * %s::numeric) AS s%1$s', i), ', ') AS sums FROM generate_series(1, 400) i \gset
CREATE MATERIALIZED TABLE many_sums REFRESH_MODE = CONTINUOUS AS SELECT :sums FROM prices;
INSERT INTO prices SELECT * FROM prices WHERE i < 3;
SELECT verify();

-- Settings of the caller's do not reach the rows.
CALL keep('quoted', $$SELECT format('%I', type) FROM kinds$$);
INSERT INTO kinds VALUES (3, 'plain');
SET quote_all_identifiers = on;
CALL distbucket.catch_up('quoted');
RESET quote_all_identifiers;
SELECT verify();

-- DDL that changes what is stored, or takes a part of it away.
CREATE TABLE keyed (a int PRIMARY KEY, b int NOT NULL);
INSERT INTO keyed VALUES (1, 10), (3, 30);
CALL keep('joined', 'SELECT keyed.*, base.a AS found FROM keyed LEFT JOIN base USING (a)');
CALL keep('whole', 'SELECT to_jsonb(keyed) FROM keyed WHERE EXISTS (SELECT FROM base WHERE a = keyed.a)');
ALTER TABLE keyed DROP CONSTRAINT keyed_pkey, ADD PRIMARY KEY (b);
INSERT INTO base VALUES (3);
SELECT verify(true);
ALTER TABLE keyed ADD c int DEFAULT 0;
SELECT verify(true);
\set ECHO none
SELECT format('DROP INDEX %s', indexrelid::regclass) FROM pg_index WHERE indrelid IN (TABLE helpers) \gexec
SET client_min_messages = warning;
SELECT format('REFRESH MATERIALIZED VIEW %s', relation) FROM helpers \gexec
RESET client_min_messages;
\set ECHO all
DELETE FROM base WHERE a = 3;
SELECT verify(true);

-- Under REPEATABLE READ alone, refreshes become incremental too.
SET default_transaction_isolation = 'repeatable read';
CALL keep('repeatable', 'TABLE base');
SELECT verify(true);
INSERT INTO base VALUES (4);
SELECT verify();
RESET default_transaction_isolation;

-- A trigger cannot refresh while a cascade's rows are still to be logged.
CREATE TABLE parent (id int PRIMARY KEY);
CREATE TABLE child (id int REFERENCES parent ON UPDATE CASCADE);
INSERT INTO parent VALUES (1);
INSERT INTO child VALUES (1);
CALL keep('children', 'SELECT a FROM base JOIN child ON id = a');
CREATE FUNCTION refresh_children() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    CALL distbucket.catch_up('children');
    RETURN NULL;
END $$;
CREATE TRIGGER z AFTER UPDATE ON parent FOR EACH ROW EXECUTE FUNCTION refresh_children();
UPDATE parent SET id = 2;

-- A default argument is part of the query.
CREATE FUNCTION elapsed(since timestamptz, until timestamptz DEFAULT now()) RETURNS interval IMMUTABLE RETURN until - since;
CALL keep('clock', 'SELECT elapsed(to_timestamp(a)) FROM base');
CALL keep('no_clock', 'SELECT elapsed(to_timestamp(a), to_timestamp(0)) FROM base');

-- Nobody learns more than a security barrier or a policy shows them.
CREATE ROLE regress_cc_viewer;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM kinds WHERE k = 1;
GRANT CREATE ON SCHEMA public TO regress_cc_viewer;
GRANT SELECT ON barrier TO regress_cc_viewer;
GRANT TRIGGER ON kinds TO regress_cc_viewer;
SET ROLE regress_cc_viewer;
CALL keep('behind', 'TABLE barrier');
RESET ROLE;
GRANT pg_read_all_data TO regress_cc_viewer;
SELECT 'information_schema.distbucket_' || 'kinds'::regclass::oid AS log \gset
SET ROLE regress_cc_viewer;
\set VERBOSITY sqlstate
TABLE :log;
RESET ROLE;
DROP OWNED BY regress_cc_viewer;
DROP ROLE regress_cc_viewer;
