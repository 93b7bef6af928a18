-- Queries read only the partitions and buckets that can hold their rows.
\set VERBOSITY terse
\pset format unaligned
SET TimeZone = 'UTC';

CREATE TABLE source AS
SELECT i AS id, 'r' || i % 2 AS region, timestamptz '2024-01-01' + i * interval '1 day' AS at,
       (ARRAY['apple', 'Apple', 'apricot', 'a', 'banana'])[i % 5 + 1] AS word
FROM generate_series(0, 89) i;

CREATE FUNCTION scans(target text, condition text, OUT leaves int, OUT same_rows boolean) LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE format('EXPLAIN (FORMAT JSON) SELECT * FROM %s WHERE %s', target, condition) INTO plan;
    leaves := jsonb_array_length(jsonb_path_query_array(plan, 'strict $.**."Relation Name"'));
    EXECUTE format('SELECT ARRAY(SELECT id FROM %s WHERE %s ORDER BY 1) = ARRAY(SELECT id FROM source WHERE %2$s ORDER BY 1)',
                   target, condition) INTO same_rows;
END $$;

CREATE TABLE t PARTITIONED BY (region, month(at)) AS TABLE source;
CREATE VIEW pruning AS
SELECT condition, s.*
FROM unnest(ARRAY['true', $$region = 'r1'$$, $$at >= '2024-02-01' AND at < '2024-03-01'$$, 'id = 33',
                  $$region = 'r1' AND at = '2024-02-03'$$, $$region = 'r1' AND at = '2024-02-03' AND id = 33$$]) condition,
     scans('t', condition) s;
TABLE pruning;
ALTER TABLE t ADD DISTRIBUTION BY HASH (id) INTO 3;
TABLE pruning;
ALTER TABLE t MODIFY DISTRIBUTION BY DIRECT HASH (id);
TABLE pruning;
ALTER TABLE t MODIFY DISTRIBUTION BY ROUND ROBIN;
TABLE pruning;
ALTER TABLE t MODIFY DISTRIBUTION BY RANGE (id DESC);
TABLE pruning;

-- A later partition gets the same ranges.
ALTER TABLE t ADD PARTITION ('r2', '2024-01-01');
SELECT bucket, count(*), count(DISTINCT bounds) AS kinds_of_bounds FROM distbucket.buckets GROUP BY 1 ORDER BY 1;

CREATE TABLE tens PARTITIONED BY (truncate(10, id)) AS TABLE source;
SELECT * FROM scans('tens', 'id BETWEEN 15 AND 25');

-- Under a collation other than C, equality still prunes, and the column can be in a unique key.
CREATE COLLATION not_c (locale = 'C.UTF-8');
CREATE TABLE words PARTITIONED BY (truncate(2, word)) AS TABLE source;
SELECT * FROM scans('words', $$word >= 'ap' AND word < 'aq'$$);
DROP TABLE words;
ALTER TABLE source ALTER word TYPE text COLLATE not_c;
CREATE TABLE words (PRIMARY KEY (id, word)) PARTITIONED BY (truncate(2, word)) AS TABLE source;
SELECT condition, s.*
FROM unnest(ARRAY[$$word = 'apple'$$, $$word IN ('a', 'Apple')$$, $$word > 'apple'$$, $$word ~>=~ 'b'$$]) condition,
     scans('words', condition) s;
BEGIN;
INSERT INTO words (id, word) VALUES (1, 'cherry'), (2, 'Cherry'), (3, 'chive');
ALTER TABLE words DROP PARTITION ('ch');
SELECT word FROM words WHERE at IS NULL;
COMMIT;
