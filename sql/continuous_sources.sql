-- Every way of changing a source is noticed. Where verify(true) is used, a full refresh will do,
-- but the next must be incremental again.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- A table partitioned by hand, on two levels, with a partition in another column order.
CREATE TABLE parted (k int, v int, note text) PARTITION BY LIST (k);
CREATE TABLE one PARTITION OF parted FOR VALUES IN (1);
CREATE TABLE two (gone int, note text, v int, k int);
ALTER TABLE two DROP gone;
ALTER TABLE parted ATTACH PARTITION two FOR VALUES IN (2);
CREATE TABLE three PARTITION OF parted FOR VALUES IN (3) PARTITION BY RANGE (v);
CREATE TABLE three_low PARTITION OF three FOR VALUES FROM (0) TO (100);
INSERT INTO parted VALUES (1, 10, 'a'), (2, 20, 'b'), (3, 30, 'c');
CREATE MATERIALIZED TABLE copied REFRESH_MODE = CONTINUOUS AS TABLE parted;
CREATE MATERIALIZED TABLE summed REFRESH_MODE = CONTINUOUS AS SELECT k, sum(v), max(note) FROM parted GROUP BY k;
CREATE MATERIALIZED TABLE of_a_partition REFRESH_MODE = CONTINUOUS AS SELECT k, v FROM three;
INSERT INTO two VALUES ('d', 21, 2);
UPDATE three_low SET v = 31;
DELETE FROM one;
SELECT verify();
UPDATE parted SET k = k % 3 + 1;
SELECT verify();

CREATE TABLE four (v int, note text, k int);
INSERT INTO four VALUES (40, 'e', 4);
ALTER TABLE parted ATTACH PARTITION four FOR VALUES IN (4);
SELECT verify(true);
UPDATE four SET v = 41;
SELECT verify();
CREATE TABLE three_high PARTITION OF three FOR VALUES FROM (100) TO (200);
INSERT INTO three_high VALUES (3, 100, 'f');
SELECT verify();
CREATE TABLE three_more (note text, k int, v int) PARTITION BY RANGE (v);
CREATE TABLE three_most PARTITION OF three_more DEFAULT;
ALTER TABLE three ATTACH PARTITION three_more FOR VALUES FROM (200) TO (300);
INSERT INTO three_most VALUES ('attached empty', 3, 200);
SELECT verify();
INSERT INTO parted VALUES (3, 101, 'g'), (2, 22, 'h');
SELECT verify();
TRUNCATE three_low;
SELECT verify(true);
TRUNCATE four;
INSERT INTO four VALUES (42, 'i', 4);
SELECT verify(true);
ALTER TABLE parted DETACH PARTITION two;
SELECT verify(true);
INSERT INTO two VALUES ('not in the source', 23, 2);
SELECT verify();
ALTER TABLE parted DETACH PARTITION four CONCURRENTLY;
SELECT verify(true);
DROP TABLE three_high;
SELECT verify(true);
BEGIN;
TRUNCATE parted;
ROLLBACK;
INSERT INTO parted VALUES (1, 11, 'j'), (3, 33, 'k');
SELECT verify();
TRUNCATE parted;
SELECT verify(true);

-- A source that becomes a partition, or gets a child by inheritance.
CREATE MATERIALIZED TABLE of_two REFRESH_MODE = CONTINUOUS AS TABLE two;
ALTER TABLE parted ATTACH PARTITION two FOR VALUES IN (2);
SELECT verify(true);
INSERT INTO parted VALUES (2, 24, 'l');
SELECT verify();
DROP TABLE parted CASCADE;
CREATE MATERIALIZED TABLE of_four REFRESH_MODE = CONTINUOUS AS TABLE four;
DO $$
BEGIN
    CREATE TABLE heir () INHERITS (four);
    INSERT INTO heir VALUES (43, 'm', 4);
    CALL distbucket.catch_up('of_four');
    INSERT INTO heir VALUES (44, 'n', 4);
    CALL distbucket.catch_up('of_four');
END $$;
SELECT difference('of_four');
DROP TABLE four CASCADE;

-- A distributed source and target, both redistributed with changes pending.
CREATE TABLE spread (k int, v int) PARTITIONED BY (truncate(100, v)) DISTRIBUTED BY DIRECT HASH (k) INTO 2;
ALTER TABLE spread ADD PARTITION (0), PARTITION (100);
INSERT INTO spread SELECT i % 4, i * 10 FROM generate_series(1, 15) i;
CREATE MATERIALIZED TABLE summed PARTITIONED BY (k) DISTRIBUTED INTO 2 BUCKETS REFRESH_MODE = CONTINUOUS
    AS SELECT k, v % 20 AS rest, sum(v), min(v) FROM spread GROUP BY 1, 2;
SELECT tableoid::regclass AS bucket FROM spread WHERE v = 10 \gset
DELETE FROM :bucket WHERE v < 50;
UPDATE spread SET k = k + 1 WHERE v > 120;
SELECT verify();
UPDATE spread SET v = v + 1 WHERE k = 2;
ALTER TABLE spread MODIFY DISTRIBUTION BY HASH (v) INTO 3;
INSERT INTO spread VALUES (9, 9);
ALTER MATERIALIZED TABLE summed MODIFY DISTRIBUTION BY (rest) INTO 3 BUCKETS;
SELECT verify();
DELETE FROM spread WHERE k = 9;
ALTER TABLE spread REBUILD;
ALTER TABLE spread DROP DISTRIBUTION;
ALTER MATERIALIZED TABLE summed DROP DISTRIBUTION;
UPDATE spread SET v = v + 1 WHERE k = 0;
SELECT verify();
TRUNCATE spread PARTITION (100);
SELECT verify(true);
ALTER TABLE spread DROP PARTITION (0);
INSERT INTO spread VALUES (1, 500);
SELECT verify(true);
DROP TABLE spread CASCADE;

-- The first load gives a source its buckets as it commits.
CREATE TABLE unsized (k int, v int) DISTRIBUTED BY RANGE (k) INTO 3;
CREATE MATERIALIZED TABLE summed REFRESH_MODE = CONTINUOUS AS SELECT count(*), sum(v) FROM unsized;
INSERT INTO unsized SELECT i, i FROM generate_series(1, 3000) i;
SELECT verify(true);
DELETE FROM unsized WHERE k % 100 = 0;
SELECT verify();
DROP TABLE unsized CASCADE;

-- Other write paths.
CREATE TABLE owners (id int PRIMARY KEY);
CREATE TABLE things (id int PRIMARY KEY, owner int REFERENCES owners ON DELETE CASCADE ON UPDATE CASCADE,
    keeper int REFERENCES owners ON DELETE SET NULL, v int, twice int GENERATED ALWAYS AS (v * 2) STORED);
INSERT INTO owners VALUES (1), (2), (3), (4);
CREATE MATERIALIZED TABLE copied REFRESH_MODE = CONTINUOUS AS TABLE things;
CREATE MATERIALIZED TABLE summed REFRESH_MODE = CONTINUOUS
    AS SELECT o.id, sum(twice) FROM owners o LEFT JOIN things ON owner = o.id GROUP BY o.id;
COPY things FROM stdin (FORMAT csv);
1,1,3,10
2,2,3,20
3,2,,30
\.
SELECT verify();
MERGE INTO things t USING (VALUES (1, 11), (2, NULL), (4, 40)) s (id, v) ON t.id = s.id
    WHEN MATCHED AND s.v IS NULL THEN DELETE
    WHEN MATCHED THEN UPDATE SET v = s.v
    WHEN NOT MATCHED THEN INSERT VALUES (s.id, 4, 3, s.v);
SELECT verify();
INSERT INTO things VALUES (1, 1, 3, 12), (5, 1, 3, 50) ON CONFLICT (id) DO UPDATE SET v = excluded.v;
INSERT INTO things VALUES (1, 1, 3, 13), (6, 4, 3, 60) ON CONFLICT DO NOTHING;
SELECT verify();
WITH gone AS (DELETE FROM things WHERE id = 5 RETURNING *), raised AS (UPDATE things SET v = v + 1 WHERE id = 6)
INSERT INTO things SELECT 7, 2, keeper, v FROM gone;
SELECT verify();
DELETE FROM owners WHERE id IN (2, 3);
UPDATE owners SET id = 5 WHERE id = 4;
SELECT verify();
SET session_replication_role = replica;
UPDATE things SET v = v + 1;
RESET session_replication_role;
SELECT verify();
CLUSTER things USING things_pkey;
DELETE FROM things WHERE id = 6;
VACUUM FULL;
SELECT verify(true);
SET session_replication_role = replica;
TRUNCATE owners CASCADE;
RESET session_replication_role;
SELECT verify(true);
INSERT INTO owners VALUES (1);

-- Writes while triggers are off; and ENABLE TRIGGER must not leave capture off for replicas.
ALTER TABLE things DISABLE TRIGGER ALL;
INSERT INTO things VALUES (8, 1, 1, 80);
SELECT verify(true);
INSERT INTO things VALUES (9, 1, 1, 90);
SELECT verify(true);
INSERT INTO things VALUES (10, 1, 1, 100);
ALTER TABLE things ENABLE TRIGGER ALL;
SELECT verify(true);
BEGIN;
ALTER TABLE things DISABLE TRIGGER USER;
DELETE FROM things WHERE id = 8;
ALTER TABLE things ENABLE TRIGGER USER;
COMMIT;
SELECT verify(true);
SET session_replication_role = replica;
DELETE FROM things WHERE id = 9;
RESET session_replication_role;
SELECT verify(true);
UPDATE things SET v = 0;
SELECT verify();
DROP TABLE owners, things CASCADE;

-- The same for one bucket.
CREATE TABLE spread DISTRIBUTED BY (k) INTO 2 AS SELECT generate_series(1, 9) AS k;
CREATE MATERIALIZED TABLE copied REFRESH_MODE = CONTINUOUS AS TABLE spread;
SELECT relation AS bucket FROM distbucket.buckets WHERE table_name = 'spread'::regclass AND bucket = 0 \gset
ALTER TABLE :bucket DISABLE TRIGGER ALL;
DELETE FROM :bucket;
ALTER TABLE :bucket ENABLE TRIGGER ALL;
SELECT verify(true);
INSERT INTO spread SELECT generate_series(1, 9);
SELECT verify();
TRUNCATE :bucket;
SELECT verify(true);
