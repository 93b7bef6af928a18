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

-- Anyone can read the bounds, so each is the simplest value that divides the rows.
CREATE FUNCTION bound(type text, lower text, upper text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format('CREATE TABLE pair (k %s); INSERT INTO pair VALUES (%L), (%L)', type, lower, upper);
    EXECUTE 'ALTER TABLE pair ADD DISTRIBUTION BY RANGE (k) INTO 2';
    SELECT substring(bounds FROM 'TO \((.*)\)$') INTO result
    FROM distbucket.buckets WHERE table_name = 'pair'::regclass AND bucket = 0;
    ASSERT result IS NULL OR spread('pair') = '{1,1}';
    DROP TABLE pair;
    RETURN coalesce(result, 'none');
END $$;
CREATE TYPE mood AS ENUM ('calm', 'cheerful');
CREATE TYPE person AS (name text, born int);
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE DOMAIN email AS text CHECK (VALUE ~ '^[a-z.]+@[a-z]+\.[a-z]+$');
CREATE DOMAIN work_email AS text CHECK (VALUE LIKE '%@example.test');
CREATE DOMAIN region AS text CHECK (VALUE IN ('north', 'south'));
CREATE DOMAIN signed AS text CHECK (right(VALUE, 8) = left(md5(left(VALUE, -8)), 8));
SET DateStyle = ISO; SET TimeZone = UTC; SET IntervalStyle = postgres; SET bytea_output = hex;
SELECT type, bound(type, lower, upper) FROM (VALUES
    ('text', 'miller', 'morgan'), ('text', 'mill', 'miller'), ('text', 'ab', 'ac'), ('text', '', 'any'),
    ('varchar(9)', 'miller', 'morgan'), ('char(9)', 'miller', 'morgan'), ('name', 'miller', 'morgan'),
    ('text', 'a' || repeat('x', 600), 'b' || repeat('x', 600)),
    ('text', repeat('x', 600) || 'a', repeat('x', 600) || 'b'),
    ('bytea', '\x12345678', '\x129abcde'), ('varbit', '100111', '101101'), ('bit(6)', '100111', '101101'),
    ('uuid', '3f2504e0-4f89-41d3-9a0c-0305e82c3301', '3fb7c1d2-77aa-4b1e-8c55-9d1f0e6a7b42'),
    ('int', '1187', '1342'), ('int', '-1342', '-1187'), ('int', '-5', '812'), ('int', '6', '7'),
    ('smallint', '-32768', '-32767'), ('bigint', '4111111111111111', '9223372036854775807'),
    ('numeric', '3.14159', '3.16227'), ('numeric(6, 2)', '1234.56', '9999.99'), ('numeric', '1', 'NaN'),
    ('float8', '1.234e-200', '5.678e-200'), ('float8', '-Infinity', '-1.234e300'), ('float4', '0.123', '0.456'),
    ('float8', '1', 'Infinity'),
    ('date', '1984-03-17', '1984-07-23'), ('date', '1984-03-17', '1991-07-23'), ('date', '1984-03-17', 'infinity'),
    ('date', '0044-03-15 BC', '0044-09-23 BC'),
    ('timestamp', '2020-05-16 23:58:01.5', '2020-05-17 00:03:27.25'),
    ('timestamptz', '2020-05-17 08:12:01+02', '2020-05-17 08:47:27+02'),
    ('time', '08:12:01', '09:47:27'), ('interval', '3 days 04:05:06', '5 days 06:07:08'),
    ('interval', '-5 days -06:07:08', '-3 days -04:05:06'), ('interval', '1 day', '2 days'),
    ('daterange', '[1984-03-17,2001-02-03)', '[1984-07-23,2004-05-06)'),
    ('inet', '10.1.17.201', '10.1.93.77'), ('macaddr', '08:00:2b:01:02:03', '08:00:5e:aa:bb:cc'),
    ('int[]', '{1,187,5}', '{1,342,6}'), ('int4range', '[4,7)', '[5,8)'), ('person', '(miller,1984)', '(morgan,1991)'),
    ('bool', 'f', 't'), ('mood', 'calm', 'cheerful'),
    ('positive', '3', '812'), ('email', 'jo.miller@one.org', 'jo.morgan@two.net'),
    ('work_email', 'jo.miller@example.test', 'jo.morgan@example.test'), ('region', 'north', 'south'),
    ('work_email', 'user1@example.test', 'user2@example.test'),
    ('signed', 'miller' || left(md5('miller'), 8), 'morgan' || left(md5('morgan'), 8))
) pairs (type, lower, upper);
-- Fields and elements that take no zeros: an enum's first label stands in, and the year 1.
CREATE TYPE entry AS (id int, mood mood);
CREATE TYPE birth AS (name text, born date);
SELECT type, bound(type, lower, upper) FROM (VALUES
    ('mood[]', '{calm}', '{cheerful}'), ('mood[]', '{calm,cheerful}', '{cheerful,cheerful}'),
    ('entry', '(1187,calm)', '(1342,cheerful)'), ('entry', '(7,calm)', '(7,cheerful)'),
    ('birth', '(miller,1984-03-17)', '(morgan,1991-07-23)')
) pairs (type, lower, upper);
RESET DateStyle; RESET TimeZone; RESET IntervalStyle; RESET bytea_output;
-- A type that takes nothing but whole keys is refused.
CREATE TABLE tokens AS SELECT (word || left(md5(word), 8))::signed AS token FROM source;
ALTER TABLE tokens ADD DISTRIBUTION BY RANGE (token) INTO 2;
-- A restore casts the bounds to the key's domain, so a new check must accept them.
CREATE DOMAIN digest AS text;
CREATE DOMAIN checksum AS digest;
CREATE TABLE files DISTRIBUTED BY RANGE (sum) INTO 2 AS SELECT word::checksum AS sum FROM source;
ALTER DOMAIN digest ADD CHECK (VALUE <> '');
-- A restore adds a NOT VALID check last, so that one matters only once it is validated.
ALTER DOMAIN digest ADD CONSTRAINT whole CHECK (length(VALUE) = 32) NOT VALID;
ALTER DOMAIN digest VALIDATE CONSTRAINT whole;
ALTER DOMAIN digest DROP CONSTRAINT whole;
ALTER DOMAIN digest ADD CHECK (length(VALUE) = 32);
BEGIN;
ALTER DOMAIN digest ADD CHECK (length(VALUE) = 32);
ALTER TABLE files REBUILD;
COMMIT;
SELECT bounds, spread('files') FROM distbucket.buckets WHERE table_name = 'files'::regclass AND bucket = 0;
-- Columns after the separator are left out, and a bound moves a little so as to need fewer.
CREATE TABLE visits DISTRIBUTED BY RANGE (word, id) INTO 2 AS
SELECT md5(((id + 1) / 4)::text) AS word, id * 137 AS id FROM source WHERE id BETWEEN 3 AND 398;
SELECT bounds, spread('visits') FROM distbucket.buckets WHERE table_name = 'visits'::regclass AND bucket = 0;
UPDATE visits SET word = 'same';
ALTER TABLE visits REBUILD;
SELECT bounds, spread('visits') FROM distbucket.buckets WHERE table_name = 'visits'::regclass AND bucket = 0;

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
