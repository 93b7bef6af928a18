-- Joins and aggregates on the bucket key are planned bucket by bucket, with no setting.
CREATE TABLE a DISTRIBUTED BY (id) INTO 4 AS SELECT id, id % 7 AS other FROM generate_series(1, 40000) id;
CREATE TABLE b DISTRIBUTED BY (id) INTO 4 AS TABLE a;
CREATE TABLE unlike DISTRIBUTED BY (id) INTO 3 AS TABLE a;
CREATE TABLE direct_a DISTRIBUTED BY DIRECT HASH (id) INTO 4 AS TABLE a;
CREATE TABLE direct_b DISTRIBUTED BY DIRECT HASH (id) INTO 4 AS TABLE a;
CREATE TABLE by_hand (LIKE a) PARTITION BY HASH (id);
CREATE TABLE by_hand_0 PARTITION OF by_hand FOR VALUES WITH (MODULUS 2, REMAINDER 0);
CREATE TABLE by_hand_1 PARTITION OF by_hand FOR VALUES WITH (MODULUS 2, REMAINDER 1);
INSERT INTO by_hand TABLE a;
CREATE VIEW joined AS SELECT id, a.other FROM a JOIN b USING (id);
ANALYZE;
SET max_parallel_workers_per_gather = 0;
SET work_mem = '256kB';

CREATE FUNCTION plan_of(query text) RETURNS SETOF text LANGUAGE plpgsql AS
    $$ BEGIN RETURN QUERY EXECUTE 'EXPLAIN (COSTS OFF) ' || query; END $$;
CREATE FUNCTION steps(query text, step text) RETURNS bigint LANGUAGE sql AS
    $$ SELECT count(*) FROM plan_of(query) line WHERE line ~ step $$;
CREATE TABLE queries (query text);
INSERT INTO queries VALUES
    ('SELECT * FROM a JOIN b USING (id)'),
    ('SELECT * FROM a LEFT JOIN b ON b.id = a.id'),
    ('SELECT * FROM a WHERE id IN (SELECT id FROM b)'),
    ('SELECT * FROM a WHERE EXISTS (SELECT FROM b WHERE b.id = a.id)'),
    ('SELECT * FROM joined'),
    ('SELECT * FROM direct_a JOIN direct_b USING (id)'),
    ('SELECT id, count(*) FROM a GROUP BY id'),
    ('SELECT id, count(*) FROM joined GROUP BY id'),
    ('SELECT * FROM a JOIN b ON a.other = b.id'),
    ('SELECT * FROM a JOIN unlike USING (id)'),
    ('SELECT other, count(*) FROM a GROUP BY other'),
    ('SELECT * FROM by_hand x JOIN by_hand y USING (id)'),
    ('SELECT id, count(*) FROM by_hand GROUP BY id');
SELECT query, steps(query, 'Join$') AS joins, steps(query, 'Aggregate$') AS aggregates FROM queries;

-- The settings are left as they were, even after an error
SELECT * FROM a JOIN b USING (id) WHERE 1 / 0 = 1;
SELECT current_setting('enable_partitionwise_join') AS joins,
       current_setting('enable_partitionwise_aggregate') AS aggregates;

-- A session that sets them itself is obeyed, and gets the same rows
CREATE TABLE bucketwise AS SELECT id, count(*) FROM joined GROUP BY id;
SET enable_partitionwise_join = off;
SET enable_partitionwise_aggregate = off;
SELECT steps('SELECT id, count(*) FROM joined GROUP BY id', 'Join$') AS joins;
SELECT count(*) AS rows, count(*) FILTER (WHERE x IS DISTINCT FROM y) AS different
FROM (SELECT id, count(*) FROM joined GROUP BY id) x FULL JOIN (TABLE bucketwise) y USING (id);
