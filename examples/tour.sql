-- A tour of distbucket. `make demo` runs it on a throwaway server. Buckets on other servers need
-- three of those, and have a tour of their own in servers.sql.
CREATE EXTENSION distbucket;

-- A table in eight buckets, and a million rows.
CREATE TABLE orders (id bigint PRIMARY KEY, ds text, amount numeric)
    DISTRIBUTED BY HASH (id) INTO 8 BUCKETS;
INSERT INTO orders
SELECT id, date '2029-01-01' + id % 365, id % 100 FROM generate_series(1, 1000000) id;
SELECT table_name, bucket, relation, rows, pg_size_pretty(bytes) AS size FROM distbucket.buckets;

-- A lookup by key reads one bucket.
EXPLAIN (COSTS OFF) SELECT * FROM orders WHERE id = 42;

-- A query that keeps itself fresh, by applying only what has changed.
CREATE MATERIALIZED TABLE daily
    DISTRIBUTED BY (ds) INTO 4 BUCKETS
    FRESHNESS = INTERVAL '2' SECOND
    AS SELECT ds, count(*), sum(amount) FROM orders GROUP BY ds;
INSERT INTO orders VALUES (0, '2030-01-01', 5);
SELECT pg_sleep(2);
SELECT * FROM daily WHERE ds >= '2029-12-30' ORDER BY ds;
SELECT distbucket.explain_refresh('daily');

SHOW MATERIALIZED TABLES;
SELECT table_name, status, fresh, staleness FROM distbucket.materialized_tables;
SELECT table_name, kind, rows_inserted, rows_deleted, duration FROM distbucket.refresh_history;

-- Another layout, while reads and writes go on. What depends on the table goes on working.
ALTER TABLE orders MODIFY DISTRIBUTION BY RANGE (id) INTO 4 BUCKETS CONCURRENTLY;
SELECT bucket, bounds, rows FROM distbucket.buckets WHERE table_name = 'orders'::regclass;
SHOW CREATE TABLE orders;

-- U-SQL's spelling, with partitions that are added by hand.
CREATE TABLE dbo.Visits
(
    UserID long,
    Url string,
    Duration int?,
    Day DateTime,
    INDEX clx CLUSTERED (UserID ASC)
)
PARTITIONED BY (Day)
DISTRIBUTED BY HASH (UserID) INTO 2;
ALTER TABLE dbo.Visits ADD PARTITION ('2030-01-01');
INSERT INTO dbo.Visits VALUES (7, 'https://example.org', NULL, '2030-01-01');
SELECT tableoid::regclass, * FROM dbo.Visits;

-- A table from an Iceberg schema. Bucket 3 here is bucket 3 there.
SELECT distbucket.create_iceberg_table('public', 'clicks', '{"iceberg": {
    "schemaV2": {"type": "struct", "fields": [
        {"id": 1, "name": "user_id", "type": "long", "required": true},
        {"id": 2, "name": "tags", "type": {"type": "list", "element-id": 3, "element": "string"}}]},
    "partitionSpec": {"fields": [{"source-id": 1, "name": "shard", "transform": "bucket[4]"}]}}}');
INSERT INTO clicks VALUES (34, ARRAY['new']);
SELECT tableoid::regclass, distbucket.iceberg_bucket(user_id, 4), tags[1] FROM clicks;
SELECT jsonb_pretty(distbucket.iceberg_metadata('clicks') #> '{iceberg,partitionSpec}');

DROP MATERIALIZED TABLE daily;
SELECT table_name, scheme, keys, buckets, partition_keys, skew FROM distbucket.tables;
