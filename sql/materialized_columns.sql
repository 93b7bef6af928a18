-- Columns are dropped, reordered, retyped and renamed in place, and types carry down a chain.
\pset format unaligned
\pset tuples_only on
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE FUNCTION columns(regclass) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(attnum || ' ' || attname || ' ' || format_type(atttypid, atttypmod), ', ' ORDER BY attnum)
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 $$;
CREATE FUNCTION differences(name text, query text) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    n bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM ((TABLE %1$s EXCEPT ALL (%2$s)) UNION ALL ((%2$s) EXCEPT ALL TABLE %1$s)) d',
                   name, query) INTO n;
    RETURN n;
END $$;
CREATE ROLE regress_columns_reader;
CREATE TABLE sales (id int PRIMARY KEY, shop int, amount int, note varchar(10));
INSERT INTO sales SELECT i, i % 3, i * 10, 'n' || i FROM generate_series(1, 6) i;

-- All that hangs on a column stays with it, and what hangs on a dropped one goes.
CREATE MATERIALIZED TABLE m (PRIMARY KEY (id)) AS SELECT note, id, shop, amount FROM sales;
SELECT 'm'::regclass::oid AS first_oid \gset
CREATE INDEX m_note ON m (note);
CREATE INDEX m_partial ON m ((amount + 1), id) WHERE shop > 0;
CREATE STATISTICS m_statistics ON shop, amount FROM m;
ALTER TABLE m ADD CONSTRAINT positive CHECK (amount > 0), ENABLE ROW LEVEL SECURITY;
CREATE POLICY first_shop ON m USING (shop = 1);
COMMENT ON COLUMN m.amount IS 'cents';
GRANT SELECT (id, shop) ON m TO regress_columns_reader;
CREATE TABLE refers (id int REFERENCES m);
INSERT INTO refers VALUES (1);
CREATE VIEW joined AS SELECT id, m.amount FROM m JOIN refers USING (id);
ANALYZE m;
ALTER MATERIALIZED TABLE m AS SELECT amount, -id AS minus, shop, id FROM sales;
SELECT columns('m'), 'm'::regclass::oid = :first_oid, col_description('m'::regclass, 1);
SELECT indexdef FROM pg_indexes WHERE tablename = 'm' AND indexdef !~ 'row_hash' ORDER BY 1;
SELECT pg_get_constraintdef(oid) FROM pg_constraint
WHERE conrelid IN ('m'::regclass, 'refers'::regclass) AND contype <> 'n' ORDER BY 1;
SELECT attnames FROM (SELECT pg_get_statisticsobjdef_columns(oid) FROM pg_statistic_ext WHERE stxname = 'm_statistics') s (attnames);
TABLE joined;
INSERT INTO refers VALUES (10);
SET ROLE regress_columns_reader;
SELECT id, shop FROM m ORDER BY id;
SELECT amount FROM m;
RESET ROLE;

-- What others need is refused.
ALTER MATERIALIZED TABLE m AS SELECT shop, id FROM sales;
CREATE VIEW by_position AS SELECT a FROM m AS x (a, b);
ALTER MATERIALIZED TABLE m AS SELECT id, amount, shop FROM sales;
DROP VIEW by_position;
CREATE FUNCTION total() RETURNS bigint RETURN (SELECT sum(amount) FROM m);
ALTER MATERIALIZED TABLE m AS SELECT id, amount, shop FROM sales;
DROP FUNCTION total;
CREATE TABLE holds_rows (r m[]);
ALTER MATERIALIZED TABLE m AS SELECT id, amount, shop FROM sales;
SELECT columns('m');
DROP VIEW joined;
DROP TABLE holds_rows, refers;
CREATE TYPE m_type AS (amount int, minus int, shop int, id int);
ALTER TABLE m OF m_type;
ALTER MATERIALIZED TABLE m AS SELECT id, amount, -id AS minus, shop FROM sales;
DROP TABLE m;

-- An index that is new in the transaction follows the columns, there and back.
BEGIN;
CREATE MATERIALIZED TABLE m (PRIMARY KEY (id)) AS SELECT id, amount FROM sales;
SET LOCAL enable_seqscan = off;
SAVEPOINT s;
ALTER MATERIALIZED TABLE m AS SELECT amount, id FROM sales;
SELECT * FROM m WHERE id = 2;
ROLLBACK TO s;
INSERT INTO sales VALUES (7, 1, 70, 'n7');
ALTER MATERIALIZED TABLE m REFRESH;
SELECT * FROM m WHERE id = 7;
ROLLBACK;

-- A source's type carries through a diamond, over pending changes. A declared type stays.
CREATE MATERIALIZED TABLE base DISTRIBUTED BY (shop) INTO 2 BUCKETS AS SELECT id, shop, amount, note FROM sales;
CREATE MATERIALIZED TABLE per_shop PARTITIONED BY (shop) AS
    SELECT shop, max(coalesce(amount, 0::bigint)) AS most FROM base GROUP BY shop;
CREATE MATERIALIZED TABLE tops (id numeric) AS
    SELECT id, amount FROM base JOIN per_shop USING (shop) WHERE amount = most;
INSERT INTO sales VALUES (7, 1, 70, 'n7');
ALTER TABLE sales ALTER amount TYPE numeric USING amount + 0.5, ALTER shop TYPE bigint, ALTER id TYPE bigint;
SELECT columns('base'), columns('per_shop'), columns('tops');
CALL distbucket.catch_up('tops');
UPDATE sales SET amount = 99.25 WHERE id = 2;
CALL distbucket.catch_up('tops');
SELECT * FROM tops ORDER BY id;

-- Readers follow new positions, and go on incrementally.
UPDATE sales SET amount = 100.75 WHERE id = 3;
CALL distbucket.catch_up('base');
ALTER MATERIALIZED TABLE base AS SELECT amount::float8 AS amount, shop, id FROM sales;
CALL distbucket.catch_up('tops');
DELETE FROM sales WHERE id = 7;
SET distbucket.full_refresh_fallback = off;
CALL distbucket.catch_up('tops');
SELECT columns('base'), columns('tops'), differences('base', 'SELECT amount::float8, shop, id FROM sales');
SELECT count(*) FROM pg_partition_tree('base') WHERE isleaf;
SELECT * FROM tops ORDER BY id;
SELECT kind FROM distbucket.refresh_history WHERE table_name = 'tops'::regclass ORDER BY started_at DESC LIMIT 1;

-- Refusals name the materialized table.
ALTER MATERIALIZED TABLE base AS SELECT shop, id FROM sales;
ALTER MATERIALIZED TABLE base AS SELECT amount, id FROM sales;
ALTER MATERIALIZED TABLE base AS SELECT amount::text, shop, id FROM sales;
DROP TABLE base;
ALTER TABLE sales DROP amount;

-- Renaming.
ALTER TABLE per_shop RENAME most TO highest;
ALTER MATERIALIZED TABLE per_shop RENAME COLUMN shop TO store;
ALTER TABLE sales ALTER shop TYPE int;
UPDATE sales SET amount = 200 WHERE id = 1;
CALL distbucket.catch_up('tops');
SELECT columns('per_shop');
SELECT * FROM tops ORDER BY id;
DROP TABLE tops, per_shop, base;

-- Values that no cast converts are recomputed at once.
CREATE MATERIALIZED TABLE notes AS SELECT id, note FROM sales UNION ALL SELECT -id, note FROM sales;
ALTER TABLE notes RENAME note TO remark;
ALTER TABLE sales ALTER note TYPE int USING substr(note, 2)::int;
SELECT columns('notes'), sum(remark) FROM notes;
DROP TABLE notes;

-- A reorder upstream spells out implicit casts. They are not left to round, unlike the user's own.
CREATE TABLE parts AS SELECT 1 AS a, 2::bigint AS b;
CREATE MATERIALIZED TABLE upper AS TABLE parts;
CREATE MATERIALIZED TABLE lower AS SELECT coalesce(a, b), a::bigint AS rounded FROM upper;
ALTER MATERIALIZED TABLE upper AS SELECT b, a FROM parts;
ALTER TABLE parts ALTER a TYPE numeric USING 1.25;
ALTER MATERIALIZED TABLE lower AS SELECT coalesce(a, b), a::bigint AS rounded FROM upper;
ALTER TABLE parts ALTER a TYPE numeric USING 1.25;
CALL distbucket.catch_up('lower');
TABLE lower;
DROP TABLE lower, upper, parts;

-- Iceberg ids move with their columns, and that of a dropped column is not used again.
CREATE MATERIALIZED TABLE exported AS SELECT id, shop FROM sales;
SELECT distbucket.iceberg_metadata('exported') IS NOT NULL;
ALTER MATERIALIZED TABLE exported AS SELECT shop FROM sales;
ALTER MATERIALIZED TABLE exported AS SELECT id, shop FROM sales;
SELECT jsonb_path_query_array(distbucket.iceberg_metadata('exported')::jsonb, '$.iceberg.schemaV2.fields[*].id');
DROP TABLE exported;

-- History survives, and is null in a new column.
CREATE TABLE events (day date, a int, b text);
INSERT INTO events VALUES ('2020-01-01', 1, repeat('x', 3));
CREATE MATERIALIZED TABLE daily PARTITIONED BY (day) WITH ('partition.fields.day.date-formatter' = 'yyyy-MM-dd')
    FRESHNESS = INTERVAL '1' DAY AS SELECT day, a, b, 0 AS zero FROM events;
DELETE FROM events;
ALTER MATERIALIZED TABLE daily AS SELECT b, 1 AS one, a::bigint AS a, day FROM events;
ALTER MATERIALIZED TABLE daily AS SELECT length(b) AS b, 1 AS one, a::bigint AS a, day FROM events;
ALTER MATERIALIZED TABLE daily RENAME day TO ds;
ALTER TABLE events ALTER b TYPE varchar(5);
CALL distbucket.catch_up('daily');
SELECT columns('daily'), b, one, a, ds = '2020-01-01' FROM daily;
SELECT substring(distbucket.show('SHOW CREATE MATERIALIZED TABLE daily') FROM 'partition\.fields[^'']*');

-- So do frozen rows, also when the column of their condition moves and is retyped.
CREATE TABLE readings AS SELECT i AS hour, 'r' || i AS tag, i * 10 AS level FROM generate_series(1, 3) i;
CREATE MATERIALIZED TABLE hourly FROZEN WHERE (hour < 3) DISTRIBUTED BY (hour) INTO 2 BUCKETS AS TABLE readings;
DELETE FROM readings WHERE hour = 1;
ALTER MATERIALIZED TABLE hourly AS SELECT tag, -level AS minus, hour FROM readings;
ALTER TABLE readings ALTER hour TYPE bigint;
ALTER TABLE readings ALTER tag TYPE int USING 0;
ALTER MATERIALIZED TABLE hourly RENAME hour TO h;
CALL distbucket.catch_up('hourly');
SELECT columns('hourly'), frozen_where FROM distbucket.materialized_tables WHERE table_name = 'hourly'::regclass;
SELECT * FROM hourly ORDER BY h;

-- Another owner's table follows too, but its errors are its own.
GRANT SELECT, TRIGGER ON sales TO regress_columns_reader;
CREATE SCHEMA theirs AUTHORIZATION regress_columns_reader;
CREATE ROLE regress_columns_owner;
ALTER TABLE sales OWNER TO regress_columns_owner;
SET ROLE regress_columns_reader;
CREATE MATERIALIZED TABLE theirs.doubled AS SELECT id, shop * 2 AS twice FROM public.sales;
SET ROLE regress_columns_owner;
ALTER TABLE sales ALTER shop TYPE text;
ALTER TABLE sales ALTER shop TYPE bigint;
RESET ROLE;
SELECT columns('theirs.doubled');

-- CREATE OR ALTER keeps what it does not mention.
CREATE OR ALTER MATERIALIZED TABLE kept AS SELECT shop, count(*) AS n FROM sales GROUP BY shop;
ALTER TABLE kept ADD PRIMARY KEY (shop), SET (fillfactor = 70);
COMMENT ON TABLE kept IS 'docs';
COMMENT ON COLUMN kept.n IS 'rows';
CREATE OR ALTER MATERIALIZED TABLE kept WITH (autovacuum_enabled = false) AS
    SELECT count(*) AS n, shop FROM sales GROUP BY shop;
SELECT obj_description(oid), col_description(oid, 1), reloptions, pg_get_indexdef('kept_pkey'::regclass)
FROM pg_class WHERE relname = 'kept';

DROP OWNED BY regress_columns_reader, regress_columns_owner CASCADE;
DROP ROLE regress_columns_reader, regress_columns_owner;
