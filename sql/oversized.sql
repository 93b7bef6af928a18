-- Input that is too large or too deep is refused, with the reason. iceberg_errors has more.
\pset format unaligned
\pset tuples_only on
CREATE FUNCTION outcome(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN 'accepted';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || left(regexp_replace(SQLERRM, 'least \d+', 'least N'), 100);
END
$$;
CREATE FUNCTION list(item text, n integer) RETURNS text
    RETURN (SELECT string_agg(replace(item, '#', i::text), ', ') FROM generate_series(1, n) i);
CREATE TABLE t (id int, ds text) PARTITIONED BY (ds);
CREATE MATERIALIZED TABLE m PARTITIONED BY (ds) REFRESH_MODE = FULL AS TABLE t;

-- Long lists
SELECT outcome(format('CREATE TABLE n (%s)', list('c# int?', 2000)));
SELECT outcome(format('CREATE TABLE n (a ROW<%s>)', list('f# int', 2000)));
SELECT outcome(format('CREATE TABLE n (a int) DISTRIBUTED BY (%s)', list('c#', 2000)));
SELECT outcome(format('ALTER TABLE t SET (%s)', list($$'k#' = 'v'$$, 2000)));
SELECT outcome('ALTER TABLE t DROP IF EXISTS ' || list($$PARTITION ('#')$$, 10001));
SELECT outcome(format('CREATE TABLE n (a ROW<%s>)', list(format('f# ROW<%s>', list('g# ROW<>', 100)), 100)));
SELECT outcome(format($$SELECT distbucket.create_iceberg_table('public', 'n', '{"type": "struct", "fields": [
    {"id": 1, "name": "s", "type": {"type": "struct", "fields": []}, "write-default": {%s}}]}')$$, list('"#": 1', 2000)));
SELECT outcome(format($$SELECT distbucket.create_iceberg_table('public', 'n', '{"type": "struct", "fields": [
    {"id": 0, "name": "l", "write-default": [%s], "type": {"type": "list", "element-id": 9999,
     "element": {"type": "struct", "fields": [%s]}}}]}')$$, list('{}', 10000), list('{"id": #, "name": "c#", "type": "int"}', 1000)));

-- Deep nesting
SELECT outcome('CREATE TABLE n (a int? DEFAULT ' || repeat('(', 20000) || '1' || repeat(')', 20000) || ')');
SELECT outcome('ALTER TABLE t ADD PARTITION (1' || repeat('+1', 50000) || ')');
SELECT outcome('DESCRIBE ' || repeat('/*', 20000));
SELECT outcome(format('SELECT distbucket.conforms(1, %L)', repeat('MAP<', 20000)));

-- Queries that are too large to maintain. Each of these CTEs doubles the one before.
SELECT outcome('CREATE MATERIALIZED TABLE n REFRESH_MODE = CONTINUOUS AS '
               || repeat('SELECT id FROM (', 500) || 'TABLE t' || repeat(') s', 500));
SELECT outcome(format('CREATE MATERIALIZED TABLE n REFRESH_MODE = CONTINUOUS AS WITH a0 AS (TABLE t), %s TABLE a40',
                      string_agg(format('a%s AS (TABLE a%s EXCEPT TABLE a%2$s)', i, i - 1), ', ')))
FROM generate_series(1, 40) i;

-- A long union is not.
SELECT outcome('CREATE MATERIALIZED TABLE n REFRESH_MODE = CONTINUOUS AS SELECT 0 AS id UNION ALL '
               || replace(list('SELECT id + # FROM t', 300), ',', ' UNION ALL'));
INSERT INTO t VALUES (0, 'a');
CALL distbucket.catch_up('n');
SELECT count(DISTINCT id), max(id) FROM n;

-- Long date patterns
SELECT outcome(format($$ALTER MATERIALIZED TABLE m SET ('partition.fields.ds.date-formatter' = %L)$$, rpad('yyyy', n, '-')))
FROM unnest('{255, 256}'::int[]) n;
