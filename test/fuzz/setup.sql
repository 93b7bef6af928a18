-- What scripts/fuzz works on: for each parser, its examples and a function that puts an input to
-- use. All inputs run as an ordinary user, and are rolled back.
\ir tables.sql
RESET ROLE;
CREATE SCHEMA fuzz AUTHORIZATION fuzzer;

-- Tries so many inputs. One in "use_one_in" of those that parse goes on to the function "use".
CREATE FUNCTION fuzz.run(parser text, examples text[], use regproc, use_one_in integer, inputs bigint, seed bigint,
                         OUT parsed bigint, OUT used bigint, OUT succeeded bigint, OUT branches integer,
                         OUT findings text)
    STRICT LANGUAGE c AS 'distbucket', 'distbucket_fuzz';

SET ROLE fuzzer;

-- Runs each statement in turn. One that is refused in due form does not stop the others.
CREATE PROCEDURE fuzz.try(VARIADIC statements text[]) LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    FOREACH statement IN ARRAY statements LOOP
        BEGIN
            EXECUTE statement;
        EXCEPTION
            WHEN internal_error THEN RAISE;
            WHEN OTHERS THEN NULL;
        END;
    END LOOP;
END $$;

CREATE PROCEDURE fuzz.inspect(name text) LANGUAGE plpgsql AS $$
BEGIN
    IF to_regclass(name) IS NOT NULL THEN
        CALL fuzz.try('SHOW CREATE TABLE ' || name, 'DESCRIBE ' || name,
                      format('SELECT distbucket.iceberg_metadata(%L)', name),
                      format('INSERT INTO %s DEFAULT VALUES', name));
    END IF;
END $$;

CREATE FUNCTION fuzz.use_statements(input text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE input;
    CALL fuzz.inspect('n');
END $$;

-- The input replaces one of our triggers. Then everything that reads the definition has its turn.
CREATE FUNCTION fuzz.use_definitions(input text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    name text := substring(input FROM ' ON (?:public\.)?(\w+)');
    changes text[] := ARRAY[
        'ALTER TABLE %s REBUILD', 'ALTER TABLE %s MODIFY DISTRIBUTION INTO 3 BUCKETS',
        'ALTER TABLE %s DROP DISTRIBUTION', 'ALTER TABLE %s ADD PARTITION (''2030-01-01'')',
        'TRUNCATE %s PARTITION (''a'')', 'ALTER TABLE %s SET (''a'' = ''b'', fillfactor = 50)',
        'ALTER TABLE %s RENAME id TO key', 'ALTER TABLE %s ADD z ARRAY<int>', 'ALTER TABLE %s DROP ds',
        'ALTER MATERIALIZED TABLE %s REFRESH', 'ALTER MATERIALIZED TABLE %s RESUME',
        'ALTER MATERIALIZED TABLE %s REFRESH PARTITION (ds = ''a'')', 'CALL distbucket.catch_up(''%s'')',
        'ALTER MATERIALIZED TABLE %s SET FRESHNESS = INTERVAL ''1'' HOUR', 'DROP TABLE %s CASCADE'];
BEGIN
    EXECUTE input;
    CALL fuzz.try(format('SHOW CREATE MATERIALIZED TABLE %s', name), 'TABLE distbucket.materialized_tables',
                  format('SELECT distbucket.describe_layout(%L), distbucket.list_buckets(%1$L)', name),
                  format('INSERT INTO %s (id, ds) VALUES (5, ''2030-01-01'')', name),
                  format('SELECT count(*) FROM %s WHERE id = 5', name));
    CALL fuzz.inspect(name);
    changes := ARRAY(SELECT format(change, name) FROM unnest(changes) change ORDER BY md5(input || change) LIMIT 4);
    CALL fuzz.try(VARIADIC changes);
END $$;

-- Check constraints and their dumps hold types as text.
CREATE FUNCTION fuzz.use_types(input text) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    checks text[] := ARRAY(
        SELECT format('SELECT distbucket.conforms(%s, %L)', value, input)
        FROM unnest(ARRAY['1', $v$'ab'::bytea$v$, 'ARRAY[1, NULL]', $v$ARRAY[ROW(1, 'a'::text)]$v$, 'ROW(1, ARRAY[2])',
                          $v$'{"1": 1, "2": "x"}'::jsonb$v$, $v$'{"1": "1"}'::jsonb$v$, $v$'{"[1]": [true]}'::jsonb$v$,
                          $v$'{"1": {"a": 1, "b": [null, "2030-01-01"]}}'::jsonb$v$]) value);
BEGIN
    CALL fuzz.try(VARIADIC checks);
    EXECUTE format('CREATE TABLE n (a %s)', input);
    CALL fuzz.inspect('n');
END $$;

CREATE FUNCTION fuzz.use_patterns(input text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('ALTER MATERIALIZED TABLE dated SET (%1$L = %3$L, %2$L = %3$L)', 'partition.fields.day.date-formatter',
                   'partition.fields.label.date-formatter', input);
END $$;

CREATE FUNCTION fuzz.use_iceberg(input text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM distbucket.create_iceberg_table('public', 'n', input);
    CALL fuzz.inspect('n');
END $$;

-- "share" is the percentage of all inputs.
CREATE TABLE fuzz.parsers (parser text, share integer, use_one_in integer);
INSERT INTO fuzz.parsers VALUES
    ('statements', 55, 40), ('iceberg', 30, 40), ('types', 7, 8), ('patterns', 6, 40), ('definitions', 2, 2);

-- One to a line, with \n for a line break.
CREATE TABLE fuzz.examples (number serial, parser text, example text);
ALTER TABLE fuzz.examples ALTER parser SET DEFAULT 'statements';
\copy fuzz.examples (example) FROM test/fuzz/statements.txt
ALTER TABLE fuzz.examples ALTER parser SET DEFAULT 'iceberg';
\copy fuzz.examples (example) FROM test/fuzz/iceberg.txt

INSERT INTO fuzz.examples (parser, example)
SELECT 'types', unnest(ARRAY[
    'ARRAY<int NOT NULL>', 'SQL.MAP<string, SqlArray<byte?>>', 'MAP<ARRAY<int>, ARRAY<boolean NULL>>', 'numeric(9, 2)',
    $$MAP<ulong, ROW<a ushort NOT NULL 'it', [b] ARRAY<date>>>$$, 'ROW<`a` double precision, "b" ARRAY<ARRAY<sbyte>>>',
    'MAP<varchar(2), timestamp(3) with time zone>', 'ARRAY<ROW<a pg_catalog.int4, b text[]>>', 'MAP<int, ROW<>>',
    'SqlMap<uuid, jsonb>', 'MAP<int, binary(2)>', 'MAP<int, interval day to second>'])
UNION ALL
SELECT 'patterns', unnest(ARRAY['yyyy-MM-dd', 'yyyyMMddHHmmss', $$'day 'dd'/'MM$$, $$HH 'o''clock' mm:ss$$, $$é''yyyy.MM'M'$$])
UNION ALL
SELECT 'definitions', replace(pg_get_triggerdef(oid), 'CREATE', 'CREATE OR REPLACE')
FROM (SELECT oid FROM pg_trigger WHERE tgfoid::regproc::text ~ 'layout|materialized|helper_types|iceberg_schema'
      ORDER BY oid) anchors;
