-- Our statements go wherever SQL goes.
CREATE VIEW layouts AS SELECT table_name, scheme, keys, buckets FROM distbucket.tables ORDER BY table_name::text;

-- Keywords in any case, clauses in any order, and names that fold as in PostgreSQL
create TABLE Folded (Id int, "Kept" int) comment 'c' distributed by Hash (ID, "Kept") into 2 buckets;
CREATE TABLE [Bracketed name] ([it's] int, `a``b` int, [x]]y] int, [say "hi"] int)
    DISTRIBUTED BY ([it's], `a``b`, [x]]y], [say "hi"]) INTO 2;
CREATE TABLE commented ( // one
    id int, /* two /* nested */ */ -- three
    note text DEFAULT '// four' // five
) // six
DISTRIBUTED BY (id) // seven
INTO 3;
INSERT INTO commented (id) VALUES (1) RETURNING note;
TABLE layouts;
DROP TABLE folded, "Bracketed name", commented;

-- A typed list before AS is enough to make a statement ours
CREATE TABLE typed (n numeric(3, 1)) AS SELECT 1 AS n;
TABLE typed;

-- Several to a string, among plain SQL that only mentions ours
SELECT 'DISTRIBUTED; BY' AS first \; CREATE TABLE a (id int) DISTRIBUTED INTO 2 BUCKETS
\; INSERT INTO a VALUES (1) \; ALTER TABLE a MODIFY DISTRIBUTION BY (id) INTO 3
\; SELECT $$; SHOW MATERIALIZED TABLES;$$ AS last, * FROM a;

-- Drivers can describe the statements that return rows
SHOW MATERIALIZED TABLES \gdesc
DESCRIBE a \gdesc

-- The string is one transaction
CREATE TABLE b (id int) DISTRIBUTED INTO 2 BUCKETS \; SELECT 1 / 0;
TABLE layouts;

-- Transaction blocks and savepoints
BEGIN;
CREATE MATERIALIZED TABLE m REFRESH_MODE = FULL AS TABLE a;
SAVEPOINT s;
DROP MATERIALIZED TABLE m;
SHOW MATERIALIZED TABLES;
ROLLBACK TO s;
SHOW MATERIALIZED TABLES;
SELECT 1 / 0;
SHOW MATERIALIZED TABLES;
CREATE TABLE b (id int) DISTRIBUTED INTO 2 BUCKETS;
ROLLBACK;
SHOW MATERIALIZED TABLES;
BEGIN READ ONLY;
ALTER TABLE a DROP DISTRIBUTION;
ROLLBACK;

-- DO, where INTO is PL/pgSQL's own word, and functions that are run more than once
DO $$
DECLARE
    definition text;
BEGIN
    CREATE TABLE b (id int) DISTRIBUTED BY (id);
    EXECUTE 'ALTER TABLE b MODIFY DISTRIBUTION INTO 5 BUCKETS';
    EXECUTE 'SHOW CREATE TABLE b' INTO definition;
    RAISE NOTICE '%', definition;
END
$$;
CREATE FUNCTION recreate() RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    DROP TABLE b;
    CREATE TABLE b (id long, small byte) DISTRIBUTED BY ROUND ROBIN;
END
$$;
SELECT recreate(), recreate();
CREATE FUNCTION in_sql() RETURNS void LANGUAGE sql AS 'ALTER TABLE b MODIFY DISTRIBUTION BY (id) INTO 4';
SELECT in_sql();
TABLE layouts;

-- With the extended syntax off
SET distbucket.extended_syntax = off;
CREATE TABLE c (id int) DISTRIBUTED BY (id) INTO 2;
CALL distbucket.execute('CREATE TABLE c (id int) DISTRIBUTED BY (id) INTO 2;');
CALL distbucket.execute('CREATE MATERIALIZED TABLE m REFRESH_MODE = FULL AS TABLE c');
CALL distbucket.execute('CREATE TABLE only_our_types (name string)');
SELECT * FROM distbucket.show('SHOW MATERIALIZED TABLES');
SELECT * FROM distbucket.show('DESCRIBE only_our_types');
CALL distbucket.execute('CREATE TABLE d (id int) DISTRIBUTED BY (idd) INTO 2');
CALL distbucket.execute('SHOW MATERIALIZED TABLES');
CALL distbucket.execute(NULL);
CALL distbucket.execute('COMMIT');
SELECT * FROM distbucket.show('DROP MATERIALIZED TABLE m');
RESET distbucket.extended_syntax;

-- Event triggers see one command
CREATE FUNCTION tell() RETURNS event_trigger LANGUAGE plpgsql AS
    $$ BEGIN RAISE NOTICE '% %', tg_event, tg_tag; END $$;
CREATE EVENT TRIGGER at_start ON ddl_command_start EXECUTE FUNCTION tell();
CREATE FUNCTION tell_objects() RETURNS event_trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE 'end %, of e: %', tg_tag,
        (SELECT bool_or(object_identity = 'public.e') FROM pg_event_trigger_ddl_commands());
END
$$;
CREATE EVENT TRIGGER at_end ON ddl_command_end EXECUTE FUNCTION tell_objects();
CREATE TABLE e (id int PRIMARY KEY) DISTRIBUTED INTO 2 BUCKETS;
ALTER TABLE e MODIFY DISTRIBUTION INTO 3 BUCKETS;
DROP MATERIALIZED TABLE m;
DROP EVENT TRIGGER at_start, at_end;

-- Without the extension
SET client_min_messages = warning;
DROP VIEW layouts;
DROP EXTENSION distbucket CASCADE;
CREATE TABLE f (id int) DISTRIBUTED BY (id);
SHOW MATERIALIZED TABLES;
ALTER TABLE a DROP DISTRIBUTION;
CREATE TABLE f (name string);
CREATE EXTENSION distbucket \; SHOW MATERIALIZED TABLES;

-- To PostgreSQL, nothing ends these statements, as they open a bracket, a comment or a quote.
DO $$ BEGIN EXECUTE $statements$
    CREATE TABLE [(] (a int);
    CREATE TABLE `/*` (a int) // $x$
        COMMENT ';';
    CREATE TABLE plain (a text DEFAULT ';', b bool DEFAULT (1 NOT -- ;
                                                            IN (2)));
    CREATE RULE twofold AS ON INSERT TO plain DO (INSERT INTO "(" VALUES (1); INSERT INTO "/*" VALUES (2));
$statements$; END $$;
INSERT INTO plain DEFAULT VALUES;
SELECT * FROM plain, "(", "/*";
