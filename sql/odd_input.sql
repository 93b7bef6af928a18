-- Inputs that fuzzing has turned up.
\pset format unaligned
\pset tuples_only on

-- A struct without fields, in a map, takes only an empty object.
CREATE TABLE hollow (m MAP<int, ROW<>>);
INSERT INTO hollow VALUES ('{"1": {}}');
INSERT INTO hollow VALUES ('{"1": {"a": 1}}');

-- For each bucket that a foreign key points to, PostgreSQL makes up a name. It may be the next key's.
CREATE TABLE target (k int PRIMARY KEY);
CREATE TABLE twice (k int REFERENCES target, CONSTRAINT twice_k_fkey1 FOREIGN KEY (k) REFERENCES target,
                    CONSTRAINT twice_k_fkey_1 FOREIGN KEY (k) REFERENCES target);
ALTER TABLE target ADD DISTRIBUTION BY (k) INTO 2;
SELECT conname FROM pg_constraint WHERE conrelid = 'twice'::regclass AND conparentid = 0 ORDER BY 1;
INSERT INTO twice VALUES (1);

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

-- An error that is not one of syntax is also reported where it is.
SHOW MATERIALIZED TABLES \; SELECT 1, E'\u12';

-- A stored definition is only what someone typed.
CREATE TABLE forged (id int) PARTITIONED BY (id);
CREATE OR REPLACE TRIGGER distbucket_layout BEFORE UPDATE OF id ON forged
    EXECUTE FUNCTION distbucket.layout('version=1', 'partition_key=1 year 0');
ALTER TABLE forged ADD PARTITION (1);
\echo :LAST_ERROR_SQLSTATE
