-- A refresh finds a row by a key of the query, declared or not, and updates it in place.
\i test/lib/verify.sql
SET client_min_messages = warning;
CREATE TABLE shops (id int PRIMARY KEY, region text, code int UNIQUE);
CREATE TABLE receipts (id int PRIMARY KEY, shop int, amount numeric(12, 2));
INSERT INTO shops SELECT i, 'region ' || i % 2, nullif(i % 3, 0) * 100 + i FROM generate_series(1, 6) i;
INSERT INTO receipts SELECT i, i % 5, i FROM generate_series(1, 20) i;

CREATE FUNCTION row_indexes(target regclass) RETURNS text
RETURN (SELECT string_agg(pg_get_expr(indexprs, indrelid), ' and ' ORDER BY indexrelid)
        FROM pg_index WHERE indrelid = target);

-- The key of each shape. Where it has all columns, there is none.
CREATE TABLE shapes (name text, query text);
INSERT INTO shapes VALUES
    ('grouped', 'SELECT sum(amount), shop FROM receipts GROUP BY shop'),
    ('hidden_group', 'SELECT count(*), sum(amount) FROM receipts GROUP BY shop'),
    ('one_row', 'SELECT count(*), sum(amount) FROM receipts'),
    ('to_one', 'SELECT region, r.id, amount FROM receipts r JOIN shops s ON s.id = shop'),
    ('to_many', 'SELECT s.id, amount FROM receipts r JOIN shops s ON s.id = shop'),
    ('crossed', 'SELECT r.id, s.id AS s, amount FROM receipts r, shops s'),
    ('left_to_one', 'SELECT r.id, region, amount FROM receipts r LEFT JOIN shops s ON s.id = shop'),
    ('null_extended', 'SELECT r.id, region FROM shops s LEFT JOIN receipts r ON s.id = shop'),
    ('nullable', 'SELECT code, region FROM shops'),
    ('latest', 'SELECT DISTINCT ON (shop) amount, shop FROM receipts ORDER BY shop, id DESC'),
    ('ranked', 'SELECT shop, id, rank() OVER (PARTITION BY shop ORDER BY amount) FROM receipts'),
    ('through_cte', 'WITH t AS (SELECT shop, sum(amount) FROM receipts GROUP BY 1) SELECT s.id, region, sum FROM shops s JOIN t ON shop = s.id'),
    ('expanded', 'SELECT id, generate_series(1, 2) FROM receipts'),
    ('appended', 'SELECT id, amount FROM receipts UNION ALL SELECT id, code FROM shops');
SELECT format('CREATE MATERIALIZED TABLE %I REFRESH_MODE = CONTINUOUS AS %s', name, query) FROM shapes \gexec
SELECT name, row_indexes(name::regclass) FROM shapes;

-- Rows inserted, deleted, updated, and updated without a new index entry, in this transaction.
CREATE FUNCTION writes(target regclass) RETURNS bigint[]
RETURN ARRAY[pg_stat_get_xact_tuples_inserted(target), pg_stat_get_xact_tuples_deleted(target),
             pg_stat_get_xact_tuples_updated(target), pg_stat_get_xact_tuples_hot_updated(target)];
CREATE FUNCTION writes_for(change text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    before jsonb := (SELECT jsonb_object_agg(name, writes(name::regclass)) FROM shapes);
BEGIN
    EXECUTE change;
    RETURN NEXT verify();
    RETURN QUERY
    SELECT name || ': ' || string_agg(n - (before -> name ->> (i::int - 1))::int || '', ' ' ORDER BY i)
    FROM shapes, unnest(writes(name::regclass)) WITH ORDINALITY counts (n, i) GROUP BY name ORDER BY name COLLATE "C";
END $$;
SELECT writes_for('UPDATE receipts SET amount = amount + 100 WHERE id = 16');
SELECT format('DROP MATERIALIZED TABLE %I', name) FROM shapes WHERE name <> 'to_one' \gexec
DELETE FROM shapes WHERE name <> 'to_one';

-- A deferred key does not hold inside a transaction.
ALTER TABLE receipts DROP CONSTRAINT receipts_pkey, ADD PRIMARY KEY (id) DEFERRABLE INITIALLY DEFERRED;
BEGIN;
INSERT INTO receipts VALUES (1, 1, 50), (1, 2, 60);
SELECT verify();
UPDATE receipts SET amount = amount + 1 WHERE id = 1;
SELECT verify();
DELETE FROM receipts WHERE id = 1 AND amount < 60;
SELECT verify();
COMMIT;

-- Once the key is dropped, rows share it, or have none. The index is replaced when that shows.
ALTER TABLE receipts DROP CONSTRAINT receipts_pkey, ALTER id DROP NOT NULL;
INSERT INTO receipts SELECT nullif(i % 2, 0), 1, i FROM generate_series(1, 400) i;
SELECT verify(), row_indexes('to_one');
DELETE FROM receipts WHERE amount > 200;
SELECT verify();
SELECT row_indexes('to_one');

-- A full refresh finds the key again.
DELETE FROM receipts WHERE id IS NULL OR id = 1;
ALTER TABLE receipts ADD PRIMARY KEY (id);
ALTER MATERIALIZED TABLE to_one REFRESH;
SELECT row_indexes('to_one');

-- Rows can exchange the values of a unique index.
CREATE UNIQUE INDEX ON to_one (amount);
SELECT writes_for('UPDATE receipts SET amount = 5 - amount WHERE id IN (2, 3)');
DROP MATERIALIZED TABLE to_one;

-- A row whose bucket or partition depends on other columns than the key can move.
CREATE MATERIALIZED TABLE spread PARTITIONED BY (shop) DISTRIBUTED BY (amount) INTO 2 REFRESH_MODE = CONTINUOUS
    AS SELECT r.id, shop, amount, region FROM receipts r JOIN shops s ON s.id = shop;
UPDATE receipts SET shop = 6 WHERE id = 2;
UPDATE receipts SET amount = amount + 1 WHERE id > 10;
UPDATE shops SET region = 'far';
SELECT verify();

-- A key that only the table declares serves too, and its index is replaced in each bucket.
CREATE MATERIALIZED TABLE declared DISTRIBUTED BY (n) INTO 2 REFRESH_MODE = CONTINUOUS AS SELECT -id AS n, amount FROM receipts;
ALTER TABLE declared ADD PRIMARY KEY (n);
ALTER MATERIALIZED TABLE declared REFRESH;
SELECT row_indexes(relid) FROM pg_partition_tree('declared');
UPDATE receipts SET amount = 0;
SELECT verify();
DROP MATERIALIZED TABLE spread, declared;

-- An aggregate that hides nothing has no store: its groups are read from the table.
CREATE FUNCTION stores(target regclass) RETURNS bigint
RETURN (SELECT count(*) FROM pg_class WHERE relname ~ ('^distbucket_' || target::oid || '_') AND relkind = 'm');
CREATE TABLE visits (page text, n int, price numeric);
INSERT INTO visits SELECT nullif('page ' || i % 3, 'page 0'), i, i % 2 FROM generate_series(1, 12) i;
CREATE MATERIALIZED TABLE per_page REFRESH_MODE = CONTINUOUS AS SELECT page, count(*), max(n) FROM visits GROUP BY page;
CREATE MATERIALIZED TABLE overall REFRESH_MODE = CONTINUOUS AS SELECT count(*), count(n) AS known, sum(n) FROM visits;
CREATE MATERIALIZED TABLE summed REFRESH_MODE = CONTINUOUS AS SELECT page, sum(n) FROM visits GROUP BY page;
CREATE MATERIALIZED TABLE per_price REFRESH_MODE = CONTINUOUS AS SELECT price, count(*) FROM visits GROUP BY price;
SELECT stores('per_page'), stores('overall'), stores('summed'), stores('per_price');
INSERT INTO visits VALUES ('new', 1, 1.0), (NULL, 20, 0), ('page 1', NULL, 0);
SELECT verify();
DELETE FROM visits WHERE n >= 11 OR page = 'page 2';
DROP INDEX per_page_row_hash_idx;
SELECT verify();

-- A trigger could change the rows, so the table then needs a store. One that exists stays in use.
CREATE FUNCTION pass() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NEW; END';
CREATE TRIGGER pass BEFORE UPDATE ON per_page FOR EACH ROW EXECUTE FUNCTION pass();
INSERT INTO visits VALUES ('new', 2, 0);
SELECT verify(), stores('per_page');
DROP TRIGGER pass ON per_page;
INSERT INTO visits VALUES ('new', 3, 0);
SELECT verify(), stores('per_page');
DELETE FROM visits;
SELECT verify();

-- Nor are groups read from a table that others can write to.
ALTER TABLE overall DISABLE TRIGGER ALL;
UPDATE overall SET count = 50;
INSERT INTO visits VALUES ('new', 1, 0);
SELECT verify(), stores('overall');
