-- Tables of every scheme and kind, for scripts/fuzz and scripts/sqlsmith. An ordinary user owns them.
CREATE EXTENSION distbucket;
CREATE ROLE fuzzer LOGIN;
GRANT CREATE ON SCHEMA public TO fuzzer;
SET ROLE fuzzer;

CREATE TABLE p (x int, y date);
CREATE TABLE t (id int, ds text) PARTITIONED BY (ds) DISTRIBUTED BY (id) INTO 2 AS SELECT 1 AS id, 'a' AS ds;
CREATE TABLE r (id int, ds text, INDEX i CLUSTERED (id)) DISTRIBUTED BY RANGE (id DESC) WITH (fillfactor = 70, 'k' = 'v');
CREATE TABLE d (id int, ds date, PRIMARY KEY (id) NOT ENFORCED)
    PARTITIONED BY (month(ds), truncate(10, id)) DISTRIBUTED BY DIRECT HASH (id) INTO 2;
CREATE TABLE rr (id int, ds text, s ROW<a ARRAY<ARRAY<int>>>) DISTRIBUTED BY ROUND ROBIN INTO 2 USING heap;
CREATE MATERIALIZED TABLE m (id bigint) PARTITIONED BY (ds) WITH ('partition.fields.ds.date-formatter' = 'yyyy')
    FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = FULL AS TABLE t;
ALTER MATERIALIZED TABLE m SUSPEND;
CREATE MATERIALIZED TABLE c FRESHNESS = INTERVAL '1' MINUTE AS SELECT x AS id, count(*) FROM p GROUP BY x;
CREATE MATERIALIZED TABLE dated PARTITIONED BY (day, label) REFRESH_MODE = FULL
    AS SELECT date '2030-01-01' AS day, 'a' AS label;
SELECT FROM distbucket.create_iceberg_table('public', 'ice', '{"iceberg": {"schemaV2": {"type": "struct", "fields": [
    {"id": 1, "name": "id", "type": "long", "required": true, "write-default": 7}, {"id": 2, "name": "ds", "type": "date"},
    {"id": 3, "name": "s", "type": {"type": "struct", "fields": [{"id": 4, "name": "l", "type":
        {"type": "list", "element-id": 5, "element": "fixed[2]"}}]}}], "identifier-field-ids": [1]},
    "partitionSpec": {"fields": [{"source-id": 1, "name": "b", "transform": "bucket[2]"}]},
    "writeOrder": {"fields": [{"source-id": 2, "transform": "day", "direction": "desc", "null-order": "nulls-last"}]}}}');
