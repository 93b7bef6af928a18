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
DROP MATERIALIZED TABLE taxed;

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
