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
