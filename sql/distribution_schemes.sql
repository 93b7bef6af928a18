-- Where each scheme puts rows, and which buckets a query reads.
\pset format unaligned
\pset tuples_only on

-- Rows per bucket, in bucket order.
CREATE FUNCTION spread(t regclass, part text DEFAULT NULL) RETURNS bigint[] LANGUAGE plpgsql AS $$
DECLARE
    counts bigint[];
BEGIN
    EXECUTE format('SELECT array_agg((SELECT count(*) FROM %s WHERE tableoid = relation) ORDER BY bucket)
                    FROM distbucket.buckets WHERE table_name = $1 AND partition IS NOT DISTINCT FROM $2', t)
        INTO counts USING t, part;
    RETURN counts;
END $$;

CREATE FUNCTION scanned(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    RETURN (SELECT string_agg(DISTINCT name #>> '{}', ' ')
            FROM jsonb_path_query(plan, 'strict $.**."Relation Name"') name);
END $$;

-- HASH is PostgreSQL's own hash partitioning.
CREATE TABLE h (a int, b text) DISTRIBUTED BY HASH (a, b) INTO 3;
CREATE TABLE by_hand (a int, b text) PARTITION BY HASH (a, b);
CREATE TABLE by_hand_0 PARTITION OF by_hand FOR VALUES WITH (MODULUS 3, REMAINDER 0);
CREATE TABLE by_hand_1 PARTITION OF by_hand FOR VALUES WITH (MODULUS 3, REMAINDER 1);
CREATE TABLE by_hand_2 PARTITION OF by_hand FOR VALUES WITH (MODULUS 3, REMAINDER 2);
INSERT INTO h SELECT nullif(i, 5), nullif(i % 7, 3) FROM generate_series(1, 300) i;
INSERT INTO by_hand SELECT * FROM h;
SELECT a, b, bucket::text FROM h JOIN distbucket.buckets ON relation = h.tableoid
EXCEPT SELECT a, b, right(tableoid::regclass::text, 1) FROM by_hand;
SELECT scanned($$SELECT * FROM h WHERE a = 8 AND b = '1'$$), tableoid::regclass FROM h WHERE a = 8;

-- DIRECT HASH is value mod n, for each width of key and of constant.
CREATE TABLE d2 (k smallint) DISTRIBUTED BY DIRECT HASH (k) INTO 7;
CREATE TABLE d4 (k integer) DISTRIBUTED BY DIRECT HASH (k) INTO 7;
CREATE DOMAIN wide AS bigint;
CREATE TABLE d8 (k wide) DISTRIBUTED BY DIRECT HASH (k) INTO 7;
INSERT INTO d2 SELECT generate_series(0, 50) UNION VALUES (NULL::int), (32767);
INSERT INTO d4 SELECT * FROM d2 UNION VALUES (2147483647);
INSERT INTO d8 SELECT * FROM d4 UNION VALUES (9223372036854775807);
SELECT table_name, count(*), bool_and(bucket = coalesce(k % 7, 0))
FROM (SELECT tableoid, k FROM d2 UNION ALL SELECT tableoid, k FROM d4 UNION ALL SELECT tableoid, k FROM d8) d
     JOIN distbucket.buckets ON relation = d.tableoid
GROUP BY 1 ORDER BY 1;
SELECT scanned('SELECT * FROM d2 WHERE k = 10::bigint'), scanned('SELECT * FROM d8 WHERE k = 10::smallint'),
       scanned('SELECT * FROM d4 WHERE k IN (1, 9)'), scanned('SELECT * FROM d4 WHERE k IS NULL');
SELECT count(*) FROM d4 WHERE k = -1;
INSERT INTO d4 VALUES (-1);
UPDATE d4 SET k = 1000 WHERE k = 1 RETURNING tableoid::regclass;

-- RANGE gives equal counts, and null keys go with the highest values.
CREATE TABLE source AS
SELECT i AS id, nullif(i % 10, 0) AS digit, CASE WHEN i <= 360 THEN i * i END AS square,
       CASE WHEN i <= 200 THEN 0 ELSE i END AS skewed, md5(i::text) AS word,
       timestamptz '2020-01-01 00:00+00' + i * interval '1 day 0.000001 s' AS at, i / 3.0::float8 AS third
FROM generate_series(1, 400) i;
CREATE TABLE r DISTRIBUTED BY RANGE (square) INTO 4 AS SELECT * FROM source;
CREATE VIEW extent AS
SELECT bucket, count(*), min(square), max(square), count(*) FILTER (WHERE square IS NULL) AS nulls
FROM r JOIN distbucket.buckets ON relation = r.tableoid GROUP BY 1 ORDER BY 1;
TABLE extent;
SELECT scanned('SELECT * FROM r WHERE square BETWEEN 20000 AND 50000'), scanned('SELECT * FROM r WHERE square IS NULL');
ALTER TABLE r MODIFY DISTRIBUTION BY RANGE (square DESC);
TABLE extent;
SELECT bucket, bounds FROM distbucket.buckets WHERE table_name = 'r'::regclass ORDER BY 1;
SELECT scanned('SELECT * FROM r WHERE square < 100');

-- Only the keys before a change of direction have bounds.
ALTER TABLE r MODIFY DISTRIBUTION BY RANGE (digit, id, word DESC);
SELECT keys, pg_get_partkeydef(table_name), spread('r') FROM distbucket.tables WHERE table_name = 'r'::regclass;
ALTER TABLE r MODIFY DISTRIBUTION BY RANGE (digit DESC, square DESC);
SELECT bool_and((SELECT count(*) FROM r WHERE digit = d) = (SELECT count(*) FROM source WHERE digit = d))
FROM generate_series(0, 10) d;

-- A frequent key stays together, and the other buckets share the rest.
ALTER TABLE r MODIFY DISTRIBUTION BY RANGE (skewed) INTO 5;
SELECT spread('r');
ALTER TABLE r MODIFY DISTRIBUTION BY RANGE (digit) INTO 20;
SELECT buckets, advice FROM distbucket.tables WHERE table_name = 'r'::regclass;

-- Bounds are exact, whatever the session's output formats.
SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'; SET extra_float_digits = -14;
ALTER TABLE r MODIFY DISTRIBUTION BY RANGE (at) INTO 4;
SELECT spread('r');
ALTER TABLE r MODIFY DISTRIBUTION BY RANGE (third);
SELECT spread('r');
RESET DateStyle; RESET TimeZone; RESET extra_float_digits;
ALTER TABLE r MODIFY DISTRIBUTION BY RANGE (word);
SELECT spread('r');
(TABLE r EXCEPT ALL TABLE source) UNION ALL (TABLE source EXCEPT ALL TABLE r);

-- ROUND ROBIN spreads identical rows, with or without a BEFORE trigger.
CREATE TABLE rr (v int, twice int GENERATED ALWAYS AS (v * 2) STORED) DISTRIBUTED BY ROUND ROBIN INTO 3;
INSERT INTO rr SELECT 1 FROM generate_series(1, 60);
SELECT spread('rr');
CREATE FUNCTION add_one() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v = NEW.v + 1; RETURN NEW; END';
CREATE TRIGGER add_one BEFORE INSERT OR UPDATE ON rr FOR EACH ROW EXECUTE FUNCTION add_one();
INSERT INTO rr SELECT 1 FROM generate_series(1, 60);
SELECT spread('rr');
ALTER TABLE rr MODIFY DISTRIBUTION INTO 6 BUCKETS;
INSERT INTO rr SELECT 1 FROM generate_series(1, 54);
COPY rr FROM stdin;
1
1
1
1
1
1
\.
SELECT spread('rr');
ALTER TABLE rr MODIFY DISTRIBUTION INTO 60 BUCKETS;
INSERT INTO rr SELECT 1 FROM generate_series(1, 60);
UPDATE rr SET v = v + 10;
SELECT spread('rr') = array_fill(4::bigint, ARRAY[60]);
SELECT v, twice, count(*) FROM rr GROUP BY 1, 2 ORDER BY 1;

-- Each partition takes its own turns.
CREATE TABLE rp (p int, v int) PARTITIONED BY (p) DISTRIBUTED BY ROUND ROBIN INTO 4;
ALTER TABLE rp ADD PARTITION (0), PARTITION (1);
INSERT INTO rp SELECT i % 2, 0 FROM generate_series(1, 80) i;
SELECT spread('rp', $$p = '0'$$), spread('rp', $$p = '1'$$);

-- With no key: the primary key, enforced or not, and otherwise ROUND ROBIN.
CREATE TABLE k1 (a int, b int, PRIMARY KEY (b, a)) DISTRIBUTED INTO 2 BUCKETS;
CREATE TABLE k2 (a int, PRIMARY KEY (a) NOT ENFORCED) DISTRIBUTED INTO 3 BUCKETS;
CREATE TABLE k3 (a int) DISTRIBUTED INTO 1 BUCKETS;
INSERT INTO k3 SELECT generate_series(1, 40);
SELECT table_name, scheme, keys, buckets, skew FROM distbucket.tables
WHERE table_name::text LIKE 'k_' ORDER BY 1;

-- The views agree with PostgreSQL's own figures.
ANALYZE r;
SELECT sum(rows), bool_and(bytes = pg_total_relation_size(relation)), count(server),
       sum(bytes) = (SELECT total_bytes FROM distbucket.tables WHERE table_name = 'r'::regclass)
FROM distbucket.buckets WHERE table_name = 'r'::regclass;
CREATE TABLE lopsided DISTRIBUTED BY DIRECT HASH (k) INTO 4 AS SELECT 0 AS k FROM source;
SELECT skew FROM distbucket.tables WHERE table_name = 'lopsided'::regclass;
