-- A query that reads the clock or a table by way of a cast, a function or a default argument is refused.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- What can read the clock from text is not maintained, nor is what prints a name.
CREATE TABLE texts (t text, j jsonb, i int, r regclass);
CREATE TYPE stamped AS (n int, at timestamptz[]);
CREATE FUNCTION obstacle(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    CALL distbucket.execute('CREATE MATERIALIZED TABLE tried REFRESH_MODE = CONTINUOUS AS ' || query);
    DROP MATERIALIZED TABLE tried;
    RETURN 'maintained';
EXCEPTION WHEN feature_not_supported THEN
    RETURN substring(SQLERRM FROM 'the query [^,]*');
END $$;
SELECT obstacle(format('SELECT %s AS x FROM texts', expression)) FROM unnest(ARRAY[
    't::date', '(j ->> ''at'')::timestamp', 't::time', 't::daterange', 't::stamped', 'string_to_array(t, '','')::date[]',
    'jsonb_populate_record(NULL::stamped, j)', '(SELECT d FROM jsonb_to_record(j) _ (d date))', 'concat(r)', 'to_json(texts)',
    'to_date(t, ''YYYY-MM-DD'')', 'i::text::date', 't::interval', '(SELECT n FROM jsonb_to_record(j) _ (n int))', 'r']) expression;
-- Nor is what looks a name up, or reads the catalogs though PostgreSQL calls it immutable.
SELECT obstacle(format('SELECT %s AS x FROM texts', expression)) FROM unnest(ARRAY[
    't::regclass[]', '(SELECT c FROM jsonb_to_record(j) _ (c regclass))', 'pg_partition_root(r)']) expression;

-- The same behind a function that is called immutable, and a table that it reads.
CREATE EXTENSION hstore;
CREATE TYPE mood AS ENUM ('low');
CREATE TABLE moods (m mood);
SELECT obstacle(format('SELECT %s AS x FROM texts', expression)) FROM unnest(ARRAY[
    'populate_record(NULL::stamped, hstore(''at'', t))', 'NULL::stamped #= hstore(''at'', t)',
    'populate_record(NULL::moods, hstore(''m'', t))']) expression;
CREATE TABLE rates (rates int);
CREATE VIEW consts AS SELECT max(rates) AS rate FROM rates;
CREATE FUNCTION inner_date(t text) RETURNS date IMMUTABLE RETURN t::date;
CREATE FUNCTION inner_read() RETURNS int LANGUAGE sql AS 'TABLE public.rates';
CREATE FUNCTION obstacle_in(body text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'CREATE OR REPLACE FUNCTION wrapper(t text, rates date = NULL) RETURNS text IMMUTABLE ' || body;
    CALL distbucket.execute('CREATE MATERIALIZED TABLE tried REFRESH_MODE = CONTINUOUS AS SELECT wrapper(t) FROM texts');
    DROP MATERIALIZED TABLE tried;
    RETURN 'maintained';
EXCEPTION WHEN feature_not_supported THEN
    RETURN substring(SQLERRM FROM 'the query uses [^,]*,[^,;]*');
END $$;
SELECT obstacle_in(body) FROM unnest(ARRAY[
    'RETURN t::date', 'RETURN inner_date(t)', 'RETURN now()', 'RETURN CURRENT_DATE', 'RETURN (SELECT count(*) FROM consts)',
    'BEGIN ATOMIC SELECT r.rates FROM rates r; END',
    'LANGUAGE sql AS ''SELECT public.inner_read()''',
    'LANGUAGE sql AS ''SELECT count(*) FROM (VALUES (1)) v, ONLY public."rates"''',
    'LANGUAGE sql SET search_path = public AS ''SELECT 1 FROM (unnest(ARRAY[1, 2]) WITH ORDINALITY u JOIN rates ON true)''',
    'LANGUAGE plpgsql AS ''BEGIN SELECT 1 INTO t FROM public.rates; RETURN t; END''']) body;
SELECT obstacle_in(body) FROM unnest(ARRAY[
    'RETURN to_date(t, ''YYYY'')',
    'BEGIN ATOMIC WITH RECURSIVE r AS (SELECT 1 n UNION SELECT 2 FROM r) SELECT max(n) FROM r; END',
    'LANGUAGE sql AS ''SELECT extract(year FROM rates) WHERE rates IS DISTINCT FROM rates -- FROM public.rates''',
    'LANGUAGE sql AS ''WITH rates (n) AS (SELECT 1) SELECT n FROM rates''',
    'LANGUAGE sql AS ''SELECT 1 FROM (VALUES (rates, rates)) v, LATERAL (SELECT 1, rates) w ORDER BY 1, rates''',
    'LANGUAGE plpgsql AS ''DECLARE r public.rates; inner_read int; BEGIN RETURN rates; END''']) body;

-- A default argument is part of the query.
CREATE TABLE base AS SELECT generate_series(1, 2) AS a;
CREATE FUNCTION elapsed(since timestamptz, until timestamptz DEFAULT now()) RETURNS interval IMMUTABLE RETURN until - since;
CREATE MATERIALIZED TABLE clock REFRESH_MODE = CONTINUOUS AS SELECT elapsed(to_timestamp(a)) FROM base;
CREATE MATERIALIZED TABLE no_clock REFRESH_MODE = CONTINUOUS AS
    SELECT elapsed(to_timestamp(a), to_timestamp(0)) FROM base;
