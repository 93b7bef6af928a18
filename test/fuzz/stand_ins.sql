-- Drops the extension. Most tables stay as they are; a plain copy stands in for each relation that goes.
CREATE TEMP TABLE copies AS
SELECT oid::regclass::text AS name, 'copy_' || oid AS copy FROM pg_class
WHERE relnamespace IN ('public'::regnamespace, 'distbucket'::regnamespace) AND relkind IN ('r', 'p', 'v');
SELECT format('CREATE TEMP TABLE %s AS TABLE %s', copy, name) FROM copies \gexec

DROP EXTENSION distbucket CASCADE;
CREATE SCHEMA distbucket AUTHORIZATION fuzzer;
SELECT format('CREATE TABLE %s AS TABLE %s', name, copy), format('ALTER TABLE %s OWNER TO fuzzer', name)
FROM copies WHERE to_regclass(name) IS NULL \gexec
