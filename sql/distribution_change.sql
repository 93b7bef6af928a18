-- A change of layout keeps every row as it is, and can be rolled back.
\pset format unaligned
\pset tuples_only on
CREATE EXTENSION amcheck;
CREATE FUNCTION differences(a regclass, b regclass) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    n bigint;
BEGIN
    EXECUTE format('SELECT count(*) FROM ((TABLE %s EXCEPT ALL TABLE %s) UNION ALL (TABLE %2$s EXCEPT ALL TABLE %1$s)) d', a, b)
        INTO n;
    RETURN n + (SELECT count(*) FROM pg_class, verify_heapam(oid, check_toast => true)
                WHERE relkind = 'r' AND a IN (oid, pg_partition_root(oid)));
END $$;

-- Toasted and compressed values, a dropped column, and defaults that are not in the rows.
CREATE TABLE t (k int PRIMARY KEY, dropped text, body text);
INSERT INTO t SELECT i, 'x', CASE i % 3 WHEN 0 THEN repeat('z', 50000) WHEN 1 THEN 'short' ELSE
    (SELECT string_agg(md5((i * j)::text), '') FROM generate_series(1, 300) j) END
FROM generate_series(1, 60) i;
ALTER TABLE t DROP dropped, ADD late text DEFAULT 'missing';
CREATE TABLE model AS TABLE t;
ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 3;
SELECT differences('t', 'model');
ALTER TABLE t ADD later int DEFAULT 7, ALTER late TYPE varchar(20);
ALTER TABLE model ADD later int DEFAULT 7, ALTER late SET DEFAULT 'missing';
ALTER TABLE t MODIFY DISTRIBUTION BY RANGE (k);
SELECT differences('t', 'model');
ALTER TABLE t DROP DISTRIBUTION;
SELECT differences('t', 'model');

-- Between every two layouts: rolled back, and with the transaction's own changes.
ALTER TABLE t DROP CONSTRAINT t_pkey;
CREATE INDEX ON t (k);
CREATE PROCEDURE lay_out(t regclass, spec text) LANGUAGE plpgsql AS $$
BEGIN
    IF (SELECT scheme FROM distbucket.tables WHERE table_name = t) IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s %s', t, coalesce('MODIFY DISTRIBUTION BY ' || spec, 'DROP DISTRIBUTION'));
    ELSIF spec IS NOT NULL THEN
        EXECUTE format('ALTER TABLE %s ADD DISTRIBUTION BY %s', t, spec);
    END IF;
END $$;
CREATE PROCEDURE every_change(t regclass, model regclass) LANGUAGE plpgsql AS $$
DECLARE
    specs text[] = ARRAY[NULL, 'HASH (k) INTO 2', 'DIRECT HASH (k) INTO 3', 'RANGE (k DESC) INTO 3', 'ROUND ROBIN INTO 2'];
    old text;
    new text;
    target regclass;
BEGIN
    FOREACH old IN ARRAY specs LOOP
        CALL lay_out(t, old);
        FOREACH new IN ARRAY specs LOOP
            BEGIN
                CALL lay_out(t, new);
                ASSERT differences(t, model) = 0, format('from %s to %s', old, new);
                EXECUTE format('INSERT INTO %s (k) VALUES (1000)', t);
                RAISE division_by_zero;
            EXCEPTION WHEN division_by_zero THEN
            END;
            FOREACH target IN ARRAY ARRAY[t, model] LOOP
                EXECUTE format('UPDATE %s SET k = k + 1 WHERE k %% 5 = 0', target);
                EXECUTE format('INSERT INTO %s (k) VALUES (5)', target);
            END LOOP;
            ASSERT differences(t, model) = 0, format('back from %s to %s', new, old);
        END LOOP;
    END LOOP;
END $$;
CALL every_change('t', 'model');

-- The same for a table that is new in the transaction, and for a temporary one.
BEGIN;
CREATE TABLE fresh (LIKE t INCLUDING ALL);
INSERT INTO fresh TABLE model;
CALL every_change('fresh', 'model');
COMMIT;
SELECT differences('fresh', 'model');
CREATE TEMP TABLE temporary (LIKE t INCLUDING ALL);
INSERT INTO temporary TABLE model;
CALL every_change('temporary', 'model');
DROP TABLE temporary;

-- Partitions stay, empty ones too, and also once the distribution is gone.
CREATE TABLE parted (k int, p int DEFAULT 1) PARTITIONED BY (p) WITH ('partition.auto-create' = 'false');
ALTER TABLE parted ADD PARTITION (0), PARTITION (1), PARTITION (9);
INSERT INTO parted SELECT i, i % 2 FROM generate_series(1, 30) i;
CREATE TABLE flat (LIKE parted INCLUDING DEFAULTS);
INSERT INTO flat TABLE parted;
CALL every_change('parted', 'flat');
ALTER TABLE parted DROP DISTRIBUTION;
SELECT partition, bucket, relation FROM distbucket.buckets WHERE table_name = 'parted'::regclass ORDER BY 1;

BEGIN;
TRUNCATE fresh;
ALTER TABLE fresh DROP DISTRIBUTION;
ALTER TABLE fresh ADD DISTRIBUTION BY (k) INTO 5;
INSERT INTO fresh VALUES (1);
ROLLBACK;
SELECT scheme, buckets, (SELECT count(*) FROM fresh) FROM distbucket.tables WHERE table_name = 'fresh'::regclass;

-- A change can be part of a prepared transaction.
BEGIN;
ALTER TABLE fresh MODIFY DISTRIBUTION BY (k) INTO 4;
PREPARE TRANSACTION 'distribution_change';
COMMIT PREPARED 'distribution_change';
SELECT count(DISTINCT tableoid), count(*) FROM fresh;

-- Prepared statements carry on, also with a generic plan.
CREATE TABLE p AS SELECT i AS k, i AS v FROM generate_series(1, 20) i;
SET plan_cache_mode = force_generic_plan;
PREPARE bump(int) AS UPDATE p SET v = v + 1 WHERE k = $1 RETURNING v;
EXECUTE bump(7);
ALTER TABLE p ADD DISTRIBUTION BY (k) INTO 4;
EXECUTE bump(7);
ALTER TABLE p MODIFY DISTRIBUTION BY RANGE (v);
EXECUTE bump(7);
ALTER TABLE p DROP DISTRIBUTION;
EXECUTE bump(7);
RESET plan_cache_mode;

-- The planner does not trust a constraint that the moved rows were never checked against.
ALTER TABLE p ADD CONSTRAINT small CHECK (v < 15) NOT VALID;
ALTER TABLE p ADD DISTRIBUTION BY (k) INTO 2;
SELECT count(*) FROM p WHERE v >= 15;
ALTER TABLE p MODIFY DISTRIBUTION INTO 1 BUCKETS;
SELECT count(*) FROM p WHERE v >= 15;
ALTER TABLE p VALIDATE CONSTRAINT small;

-- Statistics stay.
CREATE TABLE s AS SELECT i % 4 AS k FROM generate_series(1, 100) i;
ANALYZE s;
ALTER TABLE s ADD DISTRIBUTION BY (k) INTO 2;
SELECT inherited, n_distinct FROM pg_stats WHERE tablename = 's';
ALTER TABLE s DROP DISTRIBUTION;
SELECT inherited, n_distinct FROM pg_stats WHERE tablename = 's';

-- An event trigger sees one command.
CREATE FUNCTION report() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '%: %', tg_tag, (SELECT bool_or(object_identity = 'public.s') FROM pg_event_trigger_ddl_commands());
END $$;
CREATE EVENT TRIGGER report ON ddl_command_end EXECUTE FUNCTION report();
ALTER TABLE s ADD DISTRIBUTION BY DIRECT HASH (k) INTO 2;
ALTER TABLE s DROP DISTRIBUTION;
DROP EVENT TRIGGER report;

-- The tablespace is that of the buckets, and nothing holds on to it afterwards.
SET allow_in_place_tablespaces = on;
CREATE TABLESPACE regress_distribution LOCATION '';
CREATE VIEW in_tablespace AS
SELECT array_agg(relname ORDER BY relname) FROM pg_class JOIN pg_tablespace t ON t.oid = reltablespace
WHERE spcname = 'regress_distribution';
ALTER TABLE s ADD DISTRIBUTION BY (k) INTO 2;
ALTER TABLE s SET TABLESPACE regress_distribution;
TABLE in_tablespace;
ALTER TABLE s MODIFY DISTRIBUTION INTO 3 BUCKETS;
TABLE in_tablespace;
ALTER TABLE s DROP DISTRIBUTION;
TABLE in_tablespace;
ALTER TABLE s SET TABLESPACE pg_default;
DROP TABLESPACE regress_distribution;
SELECT count(*) FROM s;

-- A table may come and go within a savepoint that is released, and then rolled back.
BEGIN;
SAVEPOINT outer_one;
SAVEPOINT inner_one;
CREATE TABLE brief (id int PRIMARY KEY) DISTRIBUTED BY (id) INTO 2;
DROP TABLE brief;
RELEASE inner_one;
SELECT count(*) > 0 FROM information_schema.columns;
ROLLBACK TO outer_one;
COMMIT;

-- For each bucket that a foreign key points to, PostgreSQL makes up a name. It may be the next key's.
\set VERBOSITY default
CREATE TABLE target (k int PRIMARY KEY);
CREATE TABLE twice (k int REFERENCES target, CONSTRAINT twice_k_fkey1 FOREIGN KEY (k) REFERENCES target,
                    CONSTRAINT twice_k_fkey_1 FOREIGN KEY (k) REFERENCES target);
ALTER TABLE target ADD DISTRIBUTION BY (k) INTO 2;
SELECT conname FROM pg_constraint WHERE conrelid = 'twice'::regclass AND conparentid = 0 ORDER BY 1;
INSERT INTO twice VALUES (1);
