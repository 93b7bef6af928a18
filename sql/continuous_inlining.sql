-- STABLE SQL functions are maintained through their bodies, and an inferred FULL does not last.
\i test/lib/verify.sql
CREATE ROLE regress_inliner;
GRANT CREATE ON SCHEMA public TO regress_inliner;
CREATE TABLE sales (id int PRIMARY KEY, gone int, shop int, at timestamptz, amount int);
ALTER TABLE sales DROP gone;
INSERT INTO sales SELECT i, i % 3, '2030-01-01 12:00+00'::timestamptz + i * interval '9 hours', i FROM generate_series(1, 9) i;
GRANT SELECT, TRIGGER ON sales TO regress_inliner;
CREATE FUNCTION day_of(at timestamptz, later int = 0) RETURNS date STABLE LANGUAGE sql AS 'SELECT at::date + later';
CREATE FUNCTION sales_of(wanted int = 1) RETURNS SETOF sales STABLE BEGIN ATOMIC SELECT * FROM sales WHERE shop = wanted; END;
CREATE FUNCTION plus(bigint, int) RETURNS bigint STABLE RETURN $1 + $2;
CREATE OPERATOR <+> (LEFTARG = bigint, RIGHTARG = int, FUNCTION = plus);

SET ROLE regress_inliner;
CREATE MATERIALIZED TABLE daily REFRESH_MODE = CONTINUOUS AS
    SELECT day_of(later => 1, at => at), sum(amount) <+> 1 AS more FROM sales GROUP BY 1;
CREATE MATERIALIZED TABLE first_shop REFRESH_MODE = CONTINUOUS AS SELECT id, day_of(at), s::text AS whole FROM sales_of() s;
CREATE MATERIALIZED TABLE neighbours REFRESH_MODE = CONTINUOUS AS
    SELECT a.id, count(b.id) FROM sales a LEFT JOIN sales_of(a.shop + 1) b ON true GROUP BY 1;
RESET ROLE;
UPDATE sales SET shop = 1, amount = 50 WHERE id < 4;
SELECT verify();

-- A replaced function costs one full refresh, and its new body's tables are followed.
CREATE TABLE returns (LIKE sales);
GRANT SELECT, TRIGGER ON returns TO regress_inliner;
CREATE OR REPLACE FUNCTION day_of(at timestamptz, later int = 0) RETURNS date STABLE LANGUAGE sql AS 'SELECT at::date - later';
CREATE OR REPLACE FUNCTION sales_of(wanted int = 1) RETURNS SETOF sales STABLE
    BEGIN ATOMIC SELECT * FROM sales WHERE shop = wanted UNION ALL SELECT * FROM returns; END;
SELECT verify();
INSERT INTO returns VALUES (10, 1, '2030-02-01 12:00+00', -5);
SELECT verify();

-- The owner needs the privileges that the call needs, also once its circuit is cached.
REVOKE SELECT ON returns FROM regress_inliner;
CALL distbucket.catch_up('first_shop');
GRANT SELECT ON returns TO regress_inliner;
SELECT verify();
REVOKE EXECUTE ON FUNCTION plus FROM PUBLIC;
CALL distbucket.catch_up('daily');
GRANT EXECUTE ON FUNCTION plus TO PUBLIC;

-- What PostgreSQL does not inline is not maintained.
ALTER FUNCTION sales_of SECURITY DEFINER;
CALL distbucket.catch_up('first_shop');
SELECT difference('first_shop') IS NULL;
ALTER FUNCTION day_of SET TimeZone = 'Asia/Tokyo';
CALL distbucket.catch_up('daily');
SELECT difference('daily') IS NULL;
DROP TABLE daily, first_shop, neighbours;

-- A body may compare with the clock, also under grouping sets.
CREATE FUNCTION is_recent(at timestamptz) RETURNS boolean STABLE RETURN at > now() - interval '1 day';
SET distbucket.debug_clock = '2030-01-02 00:00+00';
CREATE MATERIALIZED TABLE lately REFRESH_MODE = CONTINUOUS AS
    SELECT shop, count(*), count(*) FILTER (WHERE is_recent(at)) AS recent FROM sales GROUP BY ROLLUP (shop);
SET distbucket.debug_clock = '2030-01-04 12:00+00';
CALL distbucket.catch_up('lately');
SELECT * FROM lately ORDER BY 1;
SELECT shop, count(*), count(*) FILTER (WHERE at > '2030-01-03 12:00+00') FROM sales GROUP BY ROLLUP (shop) ORDER BY 1;
SELECT kind FROM distbucket.refresh_history WHERE table_name = 'lately'::regclass ORDER BY started_at DESC LIMIT 1;
RESET distbucket.debug_clock;
DROP TABLE lately;

-- A body is refused if the query could not have it itself, or if PostgreSQL does not record its tables.
CREATE FUNCTION is_mine(text) RETURNS boolean STABLE RETURN $1 = current_setting('application_name');
CREATE FUNCTION total() RETURNS bigint IMMUTABLE RETURN (SELECT sum(amount) FROM sales);
CREATE FUNCTION share(int) RETURNS bigint STABLE RETURN $1 / total();
CREATE FUNCTION quoted() RETURNS SETOF sales STABLE LANGUAGE sql AS 'TABLE public.sales';
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT is_mine(id::text) FROM sales;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT share(id) FROM sales;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT id FROM quoted();

-- Only a table that is FULL for its query's sake becomes CONTINUOUS, and its reason is kept current.
CREATE FUNCTION band(a int) RETURNS int RETURN a / 10;
CREATE VIEW bands AS SELECT band(amount), count(*) FROM sales GROUP BY 1;
GRANT SELECT ON bands TO regress_inliner;
SET ROLE regress_inliner;
CREATE MATERIALIZED TABLE inferred AS TABLE bands;
CREATE MATERIALIZED TABLE declared REFRESH_MODE = FULL AS TABLE bands;
CREATE MATERIALIZED TABLE leisurely FRESHNESS = INTERVAL '1' HOUR AS TABLE bands;
RESET ROLE;
CREATE VIEW modes AS SELECT table_name, refresh_mode, mode_reason FROM distbucket.materialized_tables ORDER BY table_name::text;
ALTER FUNCTION band IMMUTABLE;
REVOKE TRIGGER ON sales FROM regress_inliner;
CALL distbucket.catch_up('inferred');
TABLE modes;
SELECT count(*) FROM helpers;
GRANT TRIGGER ON sales TO regress_inliner;
-- An open writer only puts that off, and its row is not lost.
BEGIN;
INSERT INTO sales (id, amount) VALUES (11, 990);
PREPARE TRANSACTION 'inlining_writer';
CALL distbucket.catch_up('inferred');
SELECT refresh_mode, (SELECT count(*) FROM helpers) FROM modes WHERE table_name = 'inferred'::regclass;
COMMIT PREPARED 'inlining_writer';
CALL distbucket.catch_up('inferred');
CALL distbucket.catch_up('declared');
CALL distbucket.catch_up('leisurely');
TABLE modes;
DELETE FROM sales WHERE id = 1;
SELECT verify();

-- A name that only the session's search path finds gets a hint, whether the function is inlined or not.
CREATE FUNCTION hint_of(command text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    hint text;
BEGIN
    EXECUTE command;
    RETURN 'no error';
EXCEPTION WHEN undefined_function THEN
    GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
    RETURN hint;
END $$;
CREATE FUNCTION in_sql(int) RETURNS int STABLE LANGUAGE sql AS 'SELECT band($1)';
CREATE FUNCTION in_plpgsql(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN band($1); END';
SELECT hint_of('CREATE MATERIALIZED TABLE lost AS SELECT in_sql(id) FROM sales');
SELECT hint_of('CREATE MATERIALIZED TABLE lost AS SELECT in_plpgsql(id) FROM sales');
ALTER FUNCTION in_plpgsql SET search_path = information_schema;
SELECT hint_of('CREATE MATERIALIZED TABLE lost AS SELECT in_plpgsql(id) FROM sales') ~ 'search_path';
DROP OWNED BY regress_inliner;
DROP ROLE regress_inliner;

-- Through a function, a change reads what it would if the body were written out.
\i test/lib/work.sql
CREATE TABLE receipts (id int, shop int, amount int, filler char(300) DEFAULT '') WITH (autovacuum_enabled = off);
INSERT INTO receipts SELECT i, i % 100, i FROM generate_series(1, 2000) i;
CREATE FUNCTION receipts_over(int) RETURNS SETOF receipts STABLE BEGIN ATOMIC SELECT * FROM receipts WHERE amount > $1; END;
CALL keep('SELECT plus(shop, 1), sum(amount) FROM receipts_over(5) GROUP BY 1');
SELECT reads('INSERT INTO receipts VALUES (2001, 11, 10)', 0, 0, 2);
