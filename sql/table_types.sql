-- U-SQL's and Flink's types, their ranges and nullability, and the helper types of nested ones.
\set VERBOSITY terse
\pset format unaligned

CREATE FUNCTION columns_of(regclass) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' ', attname, format_type(atttypid, atttypmod), CASE WHEN attnotnull THEN 'NOT NULL' END)
    FROM pg_attribute WHERE attrelid = $1 AND attnum > 0 AND NOT attisdropped ORDER BY attnum
$$;
CREATE FUNCTION accepts(target text, col text, value text) RETURNS boolean LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('INSERT INTO %s (%I) VALUES (%L)', target, col, value);
    RETURN true;
EXCEPTION WHEN check_violation OR data_exception THEN
    RETURN false;
END $$;
CREATE VIEW helpers AS
SELECT string_agg(format('%s of %s', oid::regtype, typowner::regrole), ', ' ORDER BY typname) AS helpers
FROM pg_type WHERE typname ~ '^[a-z].*_type\d*$' AND oid >= 16384;

-- One "?" makes it a U-SQL statement.
CREATE TABLE usql (a int?, b int, c string, d byte[], e float, f float(40), g double, h DateTime,
    i Guid, j decimal, k bool, l char, m short, n long NULL, o SQL.ARRAY<float>, p SqlMap<string, int?>);
SELECT columns_of('usql');
CREATE TABLE flink (a int, b float, c bytes, d binary, e timestamp_ltz(3), f ARRAY<varchar(3)>, g byte[][]);
SELECT columns_of('flink');

-- Each range holds alone, in a list and in a map.
CREATE TABLE ranges (name text, low numeric, high numeric);
INSERT INTO ranges VALUES ('sbyte', -2^7, 2^7 - 1), ('tinyint', -2^7, 2^7 - 1), ('byte', 0, 2^8 - 1),
    ('short', -2^15, 2^15 - 1), ('ushort', 0, 2^16 - 1), ('uint', 0, 2^32 - 1),
    ('long', -(2::numeric^63), 2::numeric^63 - 1), ('ulong', 0, 2::numeric^64 - 1);
SELECT format('CREATE TABLE of_%1$s (alone %1$s, list ARRAY<%1$s>, map MAP<string, %1$s>)', name) FROM ranges \gexec
SELECT name, col, array_agg(accepts('of_' || name, col, format(form, round(value))) ORDER BY value)
FROM ranges, unnest(ARRAY[low - 1, low, high, high + 1]) value,
     (VALUES ('alone', '%s'), ('list', '{%s}'), ('map', '{"k": %s}')) forms (col, form)
GROUP BY 1, 2 ORDER BY 1, 2;

-- A type that exists keeps its name.
CREATE DOMAIN byte AS text;
CREATE TABLE shadowed (a byte, b ROW<c byte>) DISTRIBUTED INTO 1 BUCKETS;
INSERT INTO shadowed VALUES ('text', ROW('too'));
DROP TABLE shadowed;
DROP DOMAIN byte;

CREATE TABLE nested (
    ragged ARRAY<ARRAY<int NOT NULL>>,
    person ROW<name string NOT NULL 'in full', `Home Town` ROW<zip ushort>>,
    deep MAP<int, ARRAY<ROW<at date NOT NULL, ok boolean>>>
) DISTRIBUTED INTO 2 BUCKETS;
SELECT col, value, accepts('nested', col, value) FROM (VALUES
    ('ragged', '{"{1,2}","{3}",NULL}'), ('ragged', '{"{1,NULL}"}'),
    ('person', '(Ann,"(7)")'), ('person', '(,"(7)")'), ('person', '(Ann,"(-7)")'),
    ('deep', '{"1": [{"at": "2024-02-29"}, null], "2": null}'), ('deep', '{"x": []}'),
    ('deep', '{"1": [{"at": "2023-02-29"}]}'), ('deep', '{"1": [{"ok": true}]}'),
    ('deep', '{"1": [{"at": "2024-02-29", "ok": 1}]}'), ('deep', '{"1": [{"at": "2024-02-29", "x": 1}]}'),
    ('deep', '{"1": {}}'), ('deep', '[]'), ('deep', '1'), ('deep', 'null')) v (col, value);
SELECT max((ragged[1])[2]), max(((person)."Home Town").zip) FROM nested;
DO $$ BEGIN
    UPDATE nested SET person.name = NULL WHERE (person).name = 'Ann';
EXCEPTION WHEN check_violation THEN
    RAISE NOTICE 'refused';
END $$;

-- A value in a map means the same in every session and fits its type, and a key has one spelling.
CREATE TABLE maps (i MAP<int, int>, r MAP<byte, int>, b MAP<boolean, int>, u MAP<uuid, int>, n MAP<string, numeric(4, 2)>,
                   d MAP<date, time>, t MAP<timestamp, timestamptz>);
SELECT col, value, accepts('maps', col, value) FROM (VALUES
    ('i', '{"-1": 1}'), ('i', '{"01": 1}'), ('i', '{" 1": 1}'), ('b', '{"true": 1}'), ('b', '{"yes": 1}'),
    ('r', '{"0": 1, "10": 1}'), ('r', '{"01": 1}'),
    ('u', '{"f79c3e09-677c-4bbd-a479-3f349cb785e7": 1}'), ('u', '{"F79C3E09677C4BBDA4793F349CB785E7": 1}'),
    ('n', '{"a": 1.5, "b": 1.500, "c": "NaN"}'), ('n', '{"a": 1.234}'),
    ('d', '{"2030-01-02": "10:00"}'), ('d', '{"today": null}'), ('d', '{"1/2/2030": null}'),
    ('d', '{"2030-01-02 10:00": null}'), ('d', '{"2030-01-02": "now"}'),
    ('t', '{"2030-01-02 10:00:00": "2030-01-02T10:00:00.5Z"}'), ('t', '{"2030-01-02T10:00:00+02": null}'),
    ('t', '{"infinity": "2030-01-02T10:00:00"}')) v (col, value);
SET TimeZone = 'Europe/Amsterdam';
INSERT INTO maps (d, t)
SELECT jsonb_build_object(at::date, time '24:00'), jsonb_build_object(at::timestamp, at)
FROM unnest('{2030-01-02 10:00:00.123, 1800-01-01, 0044-03-15 BC, 12345-01-01, -infinity}'::timestamptz[]) at;
RESET TimeZone;
DROP TABLE maps;

-- In U-SQL, members are NOT NULL like columns.
CREATE TABLE members (a SqlArray<int>, b SqlArray<int?>, c SqlArray<string>);
SELECT col, accepts('members', col, '{NULL}') FROM unnest('{a,b,c}'::text[]) col;

CREATE TYPE mood AS ENUM ('fine');
CREATE TABLE bad (a MAP<string, mood>);
CREATE TABLE bad (a MAP<string, void>);
CREATE TABLE bad (a ARRAY<missing>);
CREATE TABLE bad (a ROW<x int, x int>);

-- Helper types follow their table, and go with their column or table unless something uses them.
TABLE helpers;
ALTER TABLE nested ADD COLUMN extra ROW<x int> COMMENT 'added';
ALTER TABLE nested ADD COLUMN IF NOT EXISTS extra ROW<y int>;
ALTER TABLE nested DROP COLUMN person;
TABLE helpers;
CREATE ROLE regress_types;
CREATE SCHEMA elsewhere;
ALTER TABLE nested OWNER TO regress_types;
ALTER TABLE nested SET SCHEMA elsewhere;
ALTER TABLE elsewhere.nested DROP DISTRIBUTION;
GRANT USAGE ON SCHEMA elsewhere TO regress_types;
ALTER TABLE elsewhere.nested DROP DISTRIBUTION;
BEGIN;
DROP TABLE elsewhere.nested;
TABLE helpers;
ROLLBACK;
TABLE helpers;
CREATE TABLE borrower AS SELECT extra FROM elsewhere.nested;
DROP TABLE elsewhere.nested;
TABLE helpers;
DROP TABLE borrower;
DROP OWNED BY regress_types;
DROP ROLE regress_types;
CREATE TEMP TABLE passing (a ROW<x ROW<y int>>) DISTRIBUTED INTO 2 BUCKETS;
INSERT INTO passing VALUES (ROW(ROW(1)));
DROP TABLE passing;
TABLE helpers;

-- A struct without fields, in a map, takes only an empty object.
\set VERBOSITY default
CREATE TABLE hollow (m MAP<int, ROW<>>);
INSERT INTO hollow VALUES ('{"1": {}}');
INSERT INTO hollow VALUES ('{"1": {"a": 1}}');
