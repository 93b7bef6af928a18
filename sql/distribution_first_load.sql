-- The automatic bucket count, the first-load rule and REBUILD.
\pset format unaligned
\pset tuples_only on
CREATE FUNCTION state(t regclass) RETURNS text LANGUAGE sql AS $$
    SELECT concat_ws(' | ', (SELECT count(*) FROM distbucket.buckets WHERE table_name = t), advice)
    FROM distbucket.tables WHERE table_name = t
$$;

-- A row of two integers takes 36 bytes, so 1,000 of them are 35 kB.
CREATE VIEW load AS SELECT i AS k, -i AS v FROM generate_series(1, 1000) i;
CREATE TABLE sized AS TABLE load;
ALTER TABLE sized ADD DISTRIBUTION BY (k);
SELECT state('sized');
SET distbucket.target_bucket_size = '18kB';
ALTER TABLE sized REBUILD;
SELECT state('sized');
SET distbucket.target_bucket_size = '17kB';
ALTER TABLE sized REBUILD;
SELECT state('sized');
SET distbucket.target_bucket_size = '2kB';
CREATE TABLE from_query DISTRIBUTED BY (k) AS TABLE load;
SELECT state('from_query');

-- MODIFY keeps the count, and REBUILD keeps a declared one.
ALTER TABLE sized MODIFY DISTRIBUTION BY RANGE (v);
SELECT state('sized');
ALTER TABLE sized MODIFY DISTRIBUTION INTO 3 BUCKETS;
ALTER TABLE sized REBUILD;
SELECT scheme, keys, state('sized') FROM distbucket.tables WHERE table_name = 'sized'::regclass;

-- The first load settles the layout as it commits, and a second one does not.
SET distbucket.target_bucket_size = '4kB';
CREATE TABLE t (k int PRIMARY KEY, v int) DISTRIBUTED BY (k);
SELECT state('t');
BEGIN;
INSERT INTO t TABLE load;
ROLLBACK;
BEGIN;
SAVEPOINT s;
INSERT INTO t TABLE load;
ROLLBACK TO s;
COMMIT;
SELECT state('t');
INSERT INTO t TABLE load;
SELECT state('t'), count(*), sum(v) FROM t;
INSERT INTO t SELECT k + 1000, v FROM load UNION ALL SELECT k + 2000, v FROM load;
SELECT state('t');

-- RANGE waits for its bounds. COPY is a load too.
CREATE TABLE r (k int) DISTRIBUTED BY RANGE (k) INTO 4;
\copy r FROM PROGRAM 'seq 1000'
SELECT tableoid::regclass, min(k), max(k) FROM r GROUP BY 1 ORDER BY 2;

-- Created, loaded and changed in one transaction, with a deferred foreign key and a cursor.
BEGIN;
CREATE TABLE child (k int REFERENCES t DEFERRABLE INITIALLY DEFERRED, v int) DISTRIBUTED BY RANGE (v);
INSERT INTO child TABLE load;
DELETE FROM child WHERE k <= 10;
DECLARE held CURSOR WITH HOLD FOR SELECT count(*) FROM child;
COMMIT;
FETCH held;
CLOSE held;
SELECT state('child'), count(*) FROM child;
BEGIN;
CREATE TABLE gone (k int, v int) DISTRIBUTED BY (k);
INSERT INTO gone TABLE load;
DROP TABLE gone;
COMMIT;

-- Rows that come one by one, or in a prepared transaction, leave it to REBUILD.
CREATE TABLE slow (k int, v int) DISTRIBUTED BY RANGE (k) INTO 4;
DO $$ BEGIN FOR i IN 1..200 LOOP INSERT INTO slow VALUES (i); END LOOP; END $$;
INSERT INTO slow TABLE load;
SELECT state('slow');
TRUNCATE slow;
BEGIN;
INSERT INTO slow TABLE load;
PREPARE TRANSACTION 'distribution_first_load';
COMMIT PREPARED 'distribution_first_load';
SELECT state('slow');
ALTER TABLE slow REBUILD;
SELECT state('slow');

-- A layout that cannot be changed never fails the load.
CREATE TABLE pinned (k int, v int) DISTRIBUTED BY (k);
CREATE VIEW on_bucket AS TABLE pinned_b0;
INSERT INTO pinned TABLE load;
SELECT state('pinned'), count(*) FROM pinned;

-- Someone who may only insert settles it too, and the buckets are the owner's.
CREATE ROLE regress_distribution_loader;
CREATE TABLE granted (k int, v int) DISTRIBUTED BY (k);
GRANT INSERT ON granted TO regress_distribution_loader;
SET ROLE regress_distribution_loader;
INSERT INTO granted SELECT generate_series(1, 1000), 0;
RESET ROLE;
SELECT state('granted'), bool_and(relowner = current_user::regrole) FROM pg_class WHERE relname LIKE 'granted%';
DROP OWNED BY regress_distribution_loader;
DROP ROLE regress_distribution_loader;

CREATE TEMP TABLE temporary (k int, v int) DISTRIBUTED BY (k);
INSERT INTO temporary TABLE load;
SELECT state('temporary'), count(*) FROM temporary;

-- REBUILD picks new bounds, and stores each bucket in the order of the clustered index.
CREATE TABLE c (k int, v int, INDEX idx CLUSTERED (v)) DISTRIBUTED BY RANGE (k) INTO 2;
INSERT INTO c TABLE load;
INSERT INTO c SELECT k + 1000, k FROM load;
ALTER TABLE c REBUILD;
SELECT min(k), max(k), array_agg(v ORDER BY ctid) = array_agg(v ORDER BY v) FROM c GROUP BY tableoid ORDER BY 1;

-- It also makes a detached bucket anew.
ALTER TABLE child DROP CONSTRAINT child_k_fkey;
ALTER TABLE t DETACH PARTITION t_b3;
ALTER TABLE r DETACH PARTITION r_b0;
ALTER TABLE c DETACH PARTITION c_b1;
DROP TABLE t_b3, r_b0, c_b1;
SELECT state('t') UNION ALL SELECT state('r') UNION ALL SELECT state('c');
ALTER TABLE r REBUILD;
SELECT state('r'), count(*) FROM r;
