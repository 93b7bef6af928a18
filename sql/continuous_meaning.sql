-- What changes a query's meaning without a write costs one full refresh, and nothing else does.
\i test/lib/verify.sql
CREATE TABLE s (k int, n numeric, words text);
INSERT INTO s VALUES (1, 100, 'running');
CREATE FUNCTION rate() RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT 0.10';
CREATE FUNCTION "Fee, fixed"() RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION combine(numeric, numeric) RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT $1 + $2';
CREATE OPERATOR +# (LEFTARG = numeric, RIGHTARG = numeric, FUNCTION = combine);
CREATE FUNCTION tax(n numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS
    'BEGIN RETURN (n * public.RATE()) OPERATOR(public.+#) public."Fee, fixed"(); END';
CREATE MATERIALIZED TABLE taxed REFRESH_MODE = CONTINUOUS AS SELECT k, sum(tax(n)) FROM s GROUP BY k;

CREATE OR REPLACE FUNCTION rate() RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT 0.20';
UPDATE s SET n = 1;
SELECT verify();
CREATE OR REPLACE FUNCTION "Fee, fixed"() RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT 2';
SELECT verify();
CREATE OR REPLACE FUNCTION combine(numeric, numeric) RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT $1 - $2';
SELECT verify();
CREATE FUNCTION unrelated() RETURNS int LANGUAGE sql AS 'SELECT 1';
CREATE FUNCTION pg_temp.rate() RETURNS int LANGUAGE sql AS 'SELECT 1';
SELECT verify();

-- A body that puts a name together may use any function.
CREATE OR REPLACE FUNCTION tax(n numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS
    $$BEGIN EXECUTE 'SELECT public.ra' || 'te()' INTO n; RETURN n; END$$;
SELECT verify(true);
CREATE OR REPLACE FUNCTION rate() RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT 0.30';
SELECT verify();
CREATE VIEW consts AS SELECT 0.1 AS rate;
CREATE OR REPLACE FUNCTION tax(n numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS
    $$BEGIN EXECUTE 'SELECT rate FROM public.con' || 'sts' INTO n; RETURN n; END$$;
SELECT verify(true);
CREATE OR REPLACE VIEW consts AS SELECT 0.2 AS rate;
SELECT verify();

-- That takes no more memory for each function that does so.
DO $$BEGIN
    FOR i IN 1..500 LOOP
        EXECUTE format('CREATE FUNCTION f%s() RETURNS void LANGUAGE plpgsql AS ''BEGIN EXECUTE NULL; END''', i);
    END LOOP;
END$$;
CREATE FUNCTION check_memory() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'under 30 MB: %', (SELECT sum(total_bytes) < 30e6 FROM pg_backend_memory_contexts);
    RETURN NULL;
END $$;
CREATE TRIGGER check_memory AFTER INSERT ON taxed EXECUTE FUNCTION check_memory();
INSERT INTO s VALUES (2, 1, 'runs');
SELECT verify();
DROP TRIGGER check_memory ON taxed;

-- A comment names nothing, and EXECUTE in a literal is none.
CREATE OR REPLACE FUNCTION tax(n numeric) RETURNS numeric IMMUTABLE LANGUAGE plpgsql AS
    $$BEGIN /* cheap to execute */ RETURN n + length('execute'); END -- unrelated()$$;
SELECT verify(true);
CREATE OR REPLACE FUNCTION unrelated() RETURNS int LANGUAGE sql AS 'SELECT 2';
SELECT verify();

-- A function may read a view, which may use other views and functions.
CREATE VIEW outer_consts AS SELECT rate + rate() AS rate FROM consts;
CREATE OR REPLACE FUNCTION tax(n numeric) RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT n * rate FROM public.outer_consts';
CREATE FUNCTION standard_tax(n numeric) RETURNS numeric IMMUTABLE RETURN (SELECT n * rate FROM outer_consts);
CREATE MATERIALIZED TABLE standard REFRESH_MODE = CONTINUOUS AS SELECT k, sum(standard_tax(n)) FROM s GROUP BY k;
SELECT verify(true);
CREATE OR REPLACE VIEW consts AS SELECT 0.3 AS rate;
UPDATE s SET n = 2;
SELECT verify();
CREATE OR REPLACE FUNCTION rate() RETURNS numeric IMMUTABLE LANGUAGE sql AS 'SELECT 0.40';
SELECT verify();
CREATE OR REPLACE VIEW consts AS SELECT max(n) AS rate FROM s;
SELECT verify();
DROP MATERIALIZED TABLE taxed, standard;

CREATE TEXT SEARCH CONFIGURATION config (COPY = simple);
CREATE FUNCTION stems(t text) RETURNS text IMMUTABLE LANGUAGE plpgsql AS $$BEGIN RETURN to_tsvector('public.config', t); END$$;
CREATE MATERIALIZED TABLE searched REFRESH_MODE = CONTINUOUS AS SELECT to_tsvector('config', words) FROM s;
CREATE MATERIALIZED TABLE stemmed REFRESH_MODE = CONTINUOUS AS SELECT stems(words) FROM s;
CREATE MATERIALIZED TABLE counted REFRESH_MODE = CONTINUOUS AS SELECT count(*) FROM s;
ALTER TEXT SEARCH CONFIGURATION config ALTER MAPPING FOR asciiword WITH english_stem;
SELECT verify();
DROP MATERIALIZED TABLE searched, stemmed;

-- The catalog's version stands in for the library's here.
CREATE COLLATION sorted FROM "C";
CREATE MATERIALIZED TABLE least REFRESH_MODE = CONTINUOUS AS SELECT min(words COLLATE sorted) FROM s;
UPDATE pg_collation SET collversion = '2' WHERE collname = 'sorted';
CALL distbucket.catch_up('least');
SELECT array_agg(kind ORDER BY started_at) FROM distbucket.refresh_history WHERE table_name = 'least'::regclass;
DROP MATERIALIZED TABLE least;

CREATE TYPE mood AS ENUM ('low');
CREATE TABLE moods AS SELECT 'low'::mood AS m;
CREATE MATERIALIZED TABLE documents REFRESH_MODE = CONTINUOUS AS SELECT to_jsonb(m) FROM moods;
CREATE FUNCTION mood_json(mood) RETURNS json IMMUTABLE RETURN '0'::json;
CREATE CAST (mood AS json) WITH FUNCTION mood_json;
SELECT verify();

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

-- The same behind a function that is called immutable, and a table that it reads.
CREATE EXTENSION hstore;
SELECT obstacle(format('SELECT %s AS x FROM texts', expression)) FROM unnest(ARRAY[
    'populate_record(NULL::stamped, hstore(''at'', t))', 'NULL::stamped #= hstore(''at'', t)',
    'populate_record(NULL::moods, hstore(''m'', t))']) expression;
CREATE TABLE rates (rates int);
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
