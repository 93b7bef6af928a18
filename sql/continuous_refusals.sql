-- What cannot be maintained incrementally is refused by name, or inferred to be FULL.
\i test/lib/verify.sql
CREATE TABLE source (id int, at timestamptz);
CREATE SEQUENCE counter;
CREATE FOREIGN DATA WRAPPER nowhere;
CREATE SERVER nowhere FOREIGN DATA WRAPPER nowhere;
CREATE FOREIGN TABLE remote (id int) SERVER nowhere;
CREATE TABLE partly_remote (id int) PARTITION BY LIST (id);
CREATE FOREIGN TABLE remote_part PARTITION OF partly_remote DEFAULT SERVER nowhere;
CREATE MATERIALIZED VIEW stock_view AS TABLE source;
CREATE VIEW recent AS SELECT * FROM source ORDER BY at - now();
CREATE FUNCTION reads_a_table() RETURNS bigint STABLE LANGUAGE sql AS 'SELECT count(*) FROM public.source';
CREATE FUNCTION fickle(int, int) RETURNS int VOLATILE LANGUAGE sql AS 'SELECT $1';
CREATE OPERATOR ### (LEFTARG = int, RIGHTARG = int, FUNCTION = fickle);
CREATE AGGREGATE fickle_total(int) (SFUNC = fickle, STYPE = int);

CREATE FUNCTION refusal(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    detail text;
BEGIN
    EXECUTE 'CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS ' || query || ' WITH NO DATA';
    DROP TABLE refused;
    RETURN 'ACCEPTED';
EXCEPTION WHEN feature_not_supported THEN
    GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
    RETURN SQLERRM || ' ' || detail;
END $$;

-- Lists the queries whose refusal does not name the construct.
SELECT query, answer FROM (VALUES
    ('now', 'SELECT id, at > now() AS ahead FROM source'),
    ('now', 'SELECT id FROM recent'),
    ('now', 'SELECT id FROM source WHERE id IN (SELECT id FROM recent)'),
    ('current_date', 'SELECT id, current_date FROM source'),
    ('current_user', 'SELECT id, current_user FROM source'),
    ('current_setting', $$SELECT id, current_setting('work_mem') FROM source$$),
    ('statement_timestamp', 'SELECT id, statement_timestamp() FROM source'),
    ('age', 'SELECT age(at) FROM source'),
    ('random', 'SELECT id, random() FROM source'),
    ('random', 'SELECT id FROM source ORDER BY random() LIMIT 1'),
    ('random', 'SELECT count(*) FILTER (WHERE random() < 0.5) FROM source'),
    ('nextval', $$SELECT nextval('counter') FROM source$$),
    ('reads_a_table', 'SELECT id, reads_a_table() FROM source'),
    ('fickle|###', 'SELECT id ### 1 FROM source'),
    ('fickle', 'SELECT fickle_total(id) FROM source'),
    ('recursive', 'WITH RECURSIVE r AS (SELECT id FROM source UNION SELECT id / 2 FROM r) TABLE r LIMIT 1'),
    ('tablesample', 'SELECT id FROM source TABLESAMPLE BERNOULLI (50)'),
    ('set-returning', 'SELECT array_agg(u) FROM (SELECT unnest(ARRAY[id, 1]) AS u FROM source ORDER BY id) s'),
    ('foreign table', 'TABLE remote'),
    ('foreign table', 'TABLE partly_remote'),
    ('materialized view', 'TABLE stock_view'),
    ('sequence', 'SELECT last_value FROM counter'),
    ('pg_class', 'SELECT relname FROM pg_class'),
    ('system column|ctid', 'SELECT ctid AS place FROM source'),
    ('system column|xmin', 'SELECT xmin::text AS writer FROM source')) cases (construct, query), refusal(query) answer
WHERE answer !~* construct;
SELECT count(*) FROM helpers;

-- With no mode given, the freshness and the query decide.
CREATE MATERIALIZED TABLE inferred AS TABLE source;
CREATE MATERIALIZED TABLE leisurely FRESHNESS = INTERVAL '1' HOUR AS TABLE source;
CREATE MATERIALIZED TABLE fallen AS TABLE recent;
SELECT table_name, refresh_mode, mode_reason FROM distbucket.materialized_tables ORDER BY table_name::text;

-- Nor does ALTER get such a query past an explicit CONTINUOUS.
CREATE MATERIALIZED TABLE explicit REFRESH_MODE = CONTINUOUS AS TABLE source;
\set VERBOSITY sqlstate
ALTER MATERIALIZED TABLE fallen SET REFRESH_MODE = CONTINUOUS;
ALTER MATERIALIZED TABLE explicit AS TABLE recent;
CREATE OR ALTER MATERIALIZED TABLE explicit REFRESH_MODE = CONTINUOUS AS TABLE recent;
\set VERBOSITY terse
ALTER MATERIALIZED TABLE inferred AS TABLE recent;
ALTER MATERIALIZED TABLE fallen AS TABLE source;
SELECT table_name, refresh_mode FROM distbucket.materialized_tables ORDER BY table_name::text;
INSERT INTO source VALUES (1, '2000-01-01');
SELECT verify();

-- explain_refresh names what stands in the way.
SELECT count(*) > 0 FROM distbucket.explain_refresh('inferred') line WHERE line ~ 'now';
