-- Rows share a partition exactly when their keys agree under the transform, up to each type's limits.
\set VERBOSITY terse
\pset format unaligned
SET TimeZone = 'America/St_Johns';
SET DateStyle = 'SQL, DMY';
SET extra_float_digits = -5;

-- "expected" is the transform in plain SQL. The layout is changed once, to copy each bound.
CREATE FUNCTION verify(type text, key text, expected text, VARIADIC items text[])
RETURNS TABLE (partitions bigint, agree boolean, in_default text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TABLE t (v %s) PARTITIONED BY (%s) AS SELECT unnest(%L::%1$s[]) AS v', type, key, items);
    EXECUTE 'ALTER TABLE t ADD DISTRIBUTION INTO 1 BUCKETS';
    EXECUTE format($q$
        SELECT count(DISTINCT partition) FILTER (WHERE own),
               count(*) = %s AND bool_and(per_partition = per_key AND per_key = per_both) FILTER (WHERE own),
               string_agg(left(quote_nullable(v), 12), ' ' ORDER BY v) FILTER (WHERE NOT own)
        FROM (SELECT v, partition, partition <> 'DEFAULT' AS own,
                     count(*) OVER (PARTITION BY partition) AS per_partition,
                     count(*) OVER (PARTITION BY %2$s) AS per_key,
                     count(*) OVER (PARTITION BY partition, %2$s) AS per_both
              FROM t JOIN distbucket.buckets ON relation = t.tableoid) placed$q$, cardinality(items), expected)
    INTO partitions, agree, in_default;
    DROP TABLE t;
    RETURN NEXT;
END $$;

SELECT unit, v.* FROM unnest('{year,month,day,hour}'::text[]) unit,
    verify('timestamptz', unit || '(v)', format('date_trunc(%L, v AT TIME ZONE ''UTC'')', unit),
           '1999-12-31 23:59:59.999999+00', '2000-01-01 00:00+00', '2000-01-01 00:59+00', '2000-01-01 05:00+06',
           '2024-02-29 23:30+00', '2024-03-01 00:00+00', '2024-11-03 01:30-02:30', '2024-11-03 01:30-03:30',
           '0001-12-31 23:00+00 BC', '0001-01-01 00:00+00', '0001-01-01 00:00+00 BC',
           'infinity', '-infinity', NULL) v;
SELECT unit, v.* FROM unnest('{year,month,day,hour}'::text[]) unit,
    verify('timestamp', unit || '(v)',
           format('to_char(v, %L)', 'BC ' || left('YYYYMMDDHH24', CASE unit WHEN 'year' THEN 4 WHEN 'month' THEN 6 WHEN 'day' THEN 8 ELSE 12 END)),
           '4714-11-24 00:00 BC', '4714-11-24 01:00 BC', '4714-12-01 BC', '294276-12-31 23:59:59.999999',
           '294276-12-31 22:00', '294276-01-01', NULL) v;
SELECT * FROM verify('date', 'year(v)', 'extract(year FROM v)',
    '4714-11-24 BC', '4713-01-01 BC', '2023-12-31', '2024-01-01', '2024-12-31', '5874897-12-31');
SELECT * FROM verify('date', 'day(v)', 'v', '4714-11-24 BC', '2024-01-02', '2024-02-01', '5874897-12-31');

SELECT type, width, v.*
FROM (VALUES ('smallint', 2::numeric^15), ('integer', 2::numeric^31), ('bigint', 2::numeric^63)) types (type, top),
     unnest('{1,10,2147483647}'::int[]) width,
     verify(type, format('truncate(%s, v)', width), format('floor(v::numeric(60, 30) / %s)', width),
            VARIADIC ARRAY[-top, 1 - top, -11, -10, -1, 0, 9, 10, top - 2, top - 1]::numeric(20)[]::text[]) v;
SELECT * FROM verify('numeric(4,2)', 'truncate(50, v)', 'floor(v * 2)',
    '-99.99', '-99.5', '-0.01', '0', '0.49', '0.5', '99.49', '99.99');
SELECT * FROM verify('numeric(3,-2)', 'truncate(3, v)', 'floor(v / 300)', '-100', '0', '200', '300', '99900');
SELECT * FROM verify('numeric', 'truncate(10, v)', 'floor(v / 10)',
    '-0.001', '0', '9.999', '10.0', '1e40', 'NaN', 'Infinity', '-Infinity', '1e2000', repeat('9', 131072));

SELECT type, v.* FROM unnest('{text,varchar(2),varchar(9)}'::text[]) type,
    verify(type, 'truncate(2, v)', 'left(v, 2)', '', 'a', E'a\x01', 'a ', 'ab', 'aB', 'ac', 'b', ''';', 'é', 'éé',
           U&'a\D7FF', U&'a\E000', U&'a\+10FFFF', U&'\+10FFFF\+10FFFF', E'a\x7f', NULL) v;
SELECT * FROM verify('text', 'truncate(2, v)', 'left(v, 2)', 'ab', 'abc', U&'ab\+10FFFF', 'ac', 'ééa', 'ééb');
SELECT * FROM verify('bytea', 'truncate(2, v)', 'substr(v, 1, 2)',
    '\x', '\x00', '\x0000', '\x000001', '\x00ff', '\x00ff00', '\x01', '\xff', '\xffff', '\xffffff');

-- By value. One that is too long for a bound stays in the default partition.
SELECT * FROM verify('float8', 'v', 'v', '0', '-0', '0.1', '0.10000000000000002', 'NaN', 'Infinity', NULL);
SELECT * FROM verify('interval', 'v', 'v', '1 day', '24 hours', '-1 day +1 hour');
SELECT * FROM verify('timestamptz', 'v', 'v', '2024-01-02 00:00+00', '2024-01-02 01:00+01', '2024-02-01', 'infinity');
SELECT * FROM verify('text', 'v', 'v', 'a', 'A', 'a!', '', 'null', 'default', NULL, E'\'); --\n',
    (SELECT string_agg(md5(i::text), '' ORDER BY i) FROM generate_series(1, 500) i));
