-- The rows that go are found in a table of any layout.
\i test/lib/verify.sql

-- Every row comes three times, and round robin puts the copies in different buckets.
CREATE TABLE facts AS
SELECT copy, nullif(n % 3, 0) AS k, date '2030-01-01' + nullif(n % 4, 0) * 20 AS d, (n % 5)::numeric AS v
FROM generate_series(1, 12) n, generate_series(1, 3) copy;
SELECT format('CREATE MATERIALIZED TABLE %s %s REFRESH_MODE = CONTINUOUS AS SELECT k, d, v FROM facts', name, layout)
FROM (VALUES ('hashed', 'DISTRIBUTED BY (v, k) INTO 3'),
             ('ranged', 'DISTRIBUTED BY RANGE (d DESC) INTO 3'),
             ('dealt', 'DISTRIBUTED BY ROUND ROBIN INTO 3'),
             ('monthly', 'PARTITIONED BY (month(d), k) DISTRIBUTED BY DIRECT HASH (k) INTO 2'),
             ('monthly_dealt', 'PARTITIONED BY (month(d), k) DISTRIBUTED BY ROUND ROBIN INTO 2')) t (name, layout) \gexec
CREATE MATERIALIZED TABLE no_columns REFRESH_MODE = CONTINUOUS AS SELECT FROM facts;
DELETE FROM facts WHERE copy = 1 AND v < 3;
SELECT verify();
UPDATE facts SET v = v * 1.0 WHERE copy > 1 AND k IS NULL;
SELECT verify();
DELETE FROM facts WHERE d IS NULL OR k = 2;
SELECT verify();

-- A user's index on the hash is not taken for ours unless it can do the same.
CREATE MATERIALIZED TABLE indexed REFRESH_MODE = CONTINUOUS AS SELECT k, v FROM facts;
CREATE INDEX ON indexed USING hash (distbucket.row_hash(k, v));
CREATE INDEX ON indexed USING brin (distbucket.row_hash(k, v));
CREATE INDEX ON indexed (distbucket.row_hash(v, k));
CREATE INDEX ON indexed (distbucket.row_hash(k, v)) WHERE k > 0;
DROP INDEX indexed_row_hash_idx;
DELETE FROM facts WHERE copy = 2;
SELECT verify();
SELECT count(*) FROM pg_index WHERE indrelid = 'indexed'::regclass;

-- Looking for a row takes no turn from the next new one.
CREATE TABLE single (n int);
INSERT INTO single VALUES (0);
CREATE MATERIALIZED TABLE alternating DISTRIBUTED BY ROUND ROBIN INTO 2 REFRESH_MODE = CONTINUOUS AS TABLE single;
SELECT tableoid AS first_bucket FROM alternating \gset
UPDATE single SET n = 1;
CALL distbucket.catch_up('alternating');
SELECT n, tableoid <> :first_bucket FROM alternating;
