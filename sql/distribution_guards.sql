-- What would lose rows or misplace them is refused, with the way forward.
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;

-- Runs the statements, reports the refusal or the count of rows changed, and undoes it all.
CREATE FUNCTION outcome(statements text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    changed bigint;
BEGIN
    EXECUTE statements;
    GET DIAGNOSTICS changed = ROW_COUNT;
    RAISE 'accepted, % rows', changed;
EXCEPTION WHEN OTHERS THEN
    RETURN sqlerrm;
END $$;

-- Dropping a bucket.
CREATE TABLE t (k int, v int) DISTRIBUTED BY (k) INTO 4;
INSERT INTO t SELECT i, i FROM generate_series(1, 100) i;
DROP TABLE t_b0;
SELECT outcome('DROP TABLE t_b0, t_b1, t_b2, t_b3 CASCADE');
SELECT outcome('CREATE SCHEMA aside; ALTER TABLE t_b1 SET SCHEMA aside; DROP SCHEMA aside CASCADE');
SELECT outcome('CREATE ROLE regress_guards; ALTER TABLE t_b2 OWNER TO regress_guards; DROP OWNED BY regress_guards');
SELECT outcome('DROP TABLE t_b0, t');
SELECT outcome('DROP TRIGGER distbucket_layout ON t; DROP TABLE t_b0');
SELECT outcome('ALTER TABLE t DETACH PARTITION t_b0; DROP TABLE t_b0');

-- A refusal does not outlast its subtransaction.
BEGIN;
SELECT outcome('DROP TABLE t_b0, t_b1') ~ 'cannot drop';
ALTER TABLE t MODIFY DISTRIBUTION INTO 5 BUCKETS;
COMMIT;
SELECT count(*) FROM t;

-- A partition may go by name, but not its buckets, a default one, or any part of a materialized table.
CREATE TABLE p (a int, b int, k int) PARTITIONED BY (a, b) DISTRIBUTED BY (k) INTO 2;
ALTER TABLE p ADD PARTITION (1, 2);
SELECT name, outcome('DROP TABLE ' || name) FROM unnest('{p_p1, p_p1_p2, p_p1_p2_b0, p_default, p_default_b1}'::text[]) name;
SELECT outcome('CREATE DOMAIN code AS int; CREATE TABLE q (a int, k code) PARTITIONED BY (a) DISTRIBUTED BY (k) INTO 2; DROP DOMAIN code CASCADE');
CREATE MATERIALIZED TABLE m PARTITIONED BY (odd) AS SELECT k % 2 AS odd, v FROM t;
DROP TABLE m_p1;
ALTER TABLE m DETACH PARTITION m_p1;
DROP MATERIALIZED TABLE m;

-- Each bucket has a row (0,1).
DELETE FROM t WHERE ctid = '(0,1)';
CREATE VIEW addressed AS SELECT ctid AS place, tableoid AS bucket, * FROM t;
SELECT outcome(statement) FROM unnest(ARRAY[
    $$UPDATE t SET v = 0 WHERE ctid = ANY (ARRAY(SELECT ctid FROM t LIMIT 1))$$,
    $$DELETE FROM t a USING t b WHERE a.v = b.v AND a.ctid < b.ctid$$,
    $$DELETE FROM t WHERE EXISTS (SELECT WHERE t.ctid = '(0,1)') RETURNING tableoid$$,
    $$DELETE FROM t WHERE tableoid = 't_b0'::regclass AND ctid IN (SELECT ctid FROM t WHERE k = 1)$$,
    $$DELETE FROM t WHERE k IN (SELECT k FROM addressed WHERE place = '(0,1)')$$,
    $$DELETE FROM addressed WHERE place = '(0,1)'$$,
    $$DELETE FROM t USING (SELECT k, ctid c FROM t UNION ALL SELECT 0, NULL) u JOIN (SELECT tid '(0,1)' c) _ USING (c) WHERE u.k = t.k$$,
    $$WITH a AS (SELECT ctid, k FROM t), b AS (TABLE a) DELETE FROM t WHERE k IN (SELECT k FROM b WHERE ctid = '(0,1)')$$,
    $$WITH gone AS (DELETE FROM t WHERE ctid = '(0,1)' RETURNING k) SELECT count(*) FROM gone$$,
    $$MERGE INTO t USING (SELECT tid '(0,1)') s (c) ON t.ctid = c WHEN MATCHED THEN DELETE$$,
    $$DELETE FROM p_p1 WHERE ctid = '(0,1)'$$]) statement;

-- Each of these changes one row.
SELECT outcome(statement) FROM unnest(ARRAY[
    $$DELETE FROM t WHERE (tableoid, ctid) IN (SELECT tableoid, ctid FROM t LIMIT 1)$$,
    $$DELETE FROM t WHERE (tableoid, ctid) IN (SELECT tableoid, min(ctid) FROM t GROUP BY tableoid LIMIT 1)$$,
    $$WITH one AS (SELECT tableoid b, ctid c FROM t LIMIT 1) UPDATE t SET v = 0 FROM one WHERE (t.tableoid, t.ctid) = (b, c)$$,
    $$WITH RECURSIVE r (c, n) AS (SELECT ctid, k FROM t WHERE k = 1 UNION SELECT c, n FROM r) DELETE FROM t WHERE k IN (SELECT n FROM r)$$,
    $$DELETE FROM addressed WHERE place = '(0,1)' AND bucket = 't_b0'::regclass$$,
    $$DELETE FROM addressed WHERE k = 1 RETURNING place$$,
    $$DELETE FROM t WHERE k IN (SELECT k FROM addressed WHERE v = 1)$$,
    $$DELETE FROM t WHERE k IN (SELECT k FROM t ORDER BY ctid LIMIT 1)$$,
    $$UPDATE t SET v = length(ctid::text) WHERE k = 1$$,
    $$DELETE FROM t_b0 WHERE ctid = '(0,1)'$$]) statement;

-- A statement that was prepared while the table was plain.
CREATE TABLE late AS SELECT generate_series(1, 100) AS k;
SET plan_cache_mode = force_generic_plan;
PREPARE by_place(tid) AS DELETE FROM late WHERE ctid = $1;
EXECUTE by_place('(0,1)');
ALTER TABLE late ADD DISTRIBUTION BY (k) INTO 4;
EXECUTE by_place('(0,2)');
SELECT count(*) FROM late;

-- Keys whose values a restore gives other OIDs.
CREATE TYPE fruit AS ENUM ('fig');
CREATE DOMAIN ripe AS fruit;
CREATE TYPE lot AS (kind ripe, n int);
CREATE TYPE fruits AS RANGE (subtype = fruit);
CREATE TABLE keyed (k fruit[]) DISTRIBUTED BY (k) INTO 2;
SELECT type, scheme, outcome(format('CREATE TABLE keyed (k %s, e fruit) DISTRIBUTED BY %s INTO 2', type, scheme))
FROM (VALUES ('fruit', '(k)'), ('ripe', '(k)'), ('lot', '(k, e)'), ('lot', 'RANGE (k)'), ('oid', '(k)'),
             ('lot', '(k)'), ('lot[]', '(k)'), ('fruits', '(k)'), ('fruits_multirange', '(k)'),
             ('regclass', '(k)'), ('regrole[]', '(k)'), ('aclitem', '(k)'), ('regtype', 'RANGE (k)')) _ (type, scheme);
SELECT outcome('CREATE TABLE keyed (k lot PRIMARY KEY); ALTER TABLE keyed ADD DISTRIBUTION INTO 2 BUCKETS');

-- Any new or lost field changes the hash of a row type.
CREATE DOMAIN doomed AS int;
CREATE TYPE pair AS (x int, y doomed);
CREATE TABLE model (x int);
CREATE TYPE label AS (x int, y int);
CREATE TABLE keyed (k pair[], m model, l label, other lot) PARTITIONED BY (l) DISTRIBUTED BY (k, m) INTO 2;
ALTER TYPE pair ADD ATTRIBUTE kind fruit;
SELECT outcome(statement) FROM unnest(ARRAY[
    'ALTER TYPE pair DROP ATTRIBUTE y', 'DROP DOMAIN doomed CASCADE', 'ALTER TABLE model ADD y int',
    'ALTER TYPE label DROP ATTRIBUTE y', 'ALTER TYPE label ADD ATTRIBUTE z int', 'ALTER TYPE lot ADD ATTRIBUTE z int',
    'ALTER TYPE pair RENAME ATTRIBUTE x TO z',
    'ALTER TABLE keyed DROP DISTRIBUTION; ALTER TYPE pair ADD ATTRIBUTE z int']) statement;
