-- What is written while a table's guard is disabled does not last.
\i test/lib/verify.sql
CREATE TABLE source AS SELECT i AS id, '2030-01-0' || 1 + i % 2 AS ds FROM generate_series(1, 10) i;
CREATE MATERIALIZED TABLE kept DISTRIBUTED BY (id) INTO 1 BUCKETS REFRESH_MODE = CONTINUOUS AS TABLE source;

ALTER TABLE kept DISABLE TRIGGER USER;
SELECT verify(true);
DELETE FROM kept WHERE id < 5;
ALTER TABLE kept ENABLE TRIGGER USER;
SELECT verify(true);
ALTER TABLE kept_b0 DISABLE TRIGGER distbucket_guard;
INSERT INTO kept_b0 VALUES (99);
ALTER TABLE kept_b0 ENABLE TRIGGER distbucket_guard;
SELECT verify(true);

SET session_replication_role = replica;
DELETE FROM kept;
DELETE FROM kept_b0;
RESET session_replication_role;

-- A user's own trigger is no guard.
CREATE TRIGGER own BEFORE UPDATE ON kept FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
ALTER TABLE kept DISABLE TRIGGER own;
INSERT INTO source VALUES (11, '2030-01-01');
SELECT verify();
DROP TABLE kept, source;

-- Neither a table that others can write to nor one downstream of it is fresh.
CREATE TABLE source AS SELECT generate_series(1, 10) AS id;
CREATE MATERIALIZED TABLE open DISTRIBUTED BY (id) INTO 1 BUCKETS REFRESH_MODE = CONTINUOUS AS SELECT id FROM source;
CREATE MATERIALIZED TABLE below REFRESH_MODE = CONTINUOUS AS SELECT count(*) FROM open;
CREATE VIEW status AS SELECT table_name, fresh, reason FROM distbucket.materialized_tables
WHERE table_name::text IN ('open', 'below') ORDER BY 1;
ALTER TABLE open DISABLE TRIGGER USER;
CALL distbucket.catch_up('below');
TABLE status;
ALTER TABLE open ENABLE TRIGGER USER;
CALL distbucket.catch_up('below');
TABLE status;

-- A guard that was dropped counts too, however it comes back.
DROP TRIGGER distbucket_guard ON open_b0;
DELETE FROM open_b0;
TABLE status;
ALTER TABLE open REBUILD;
CALL distbucket.catch_up('below');
SELECT difference('open') IS NULL, bool_and(fresh) FROM status;
DROP TRIGGER distbucket_guard ON open_b0;
DELETE FROM open_b0;
CREATE TRIGGER distbucket_guard BEFORE INSERT OR UPDATE OR DELETE OR TRUNCATE ON open_b0 EXECUTE FUNCTION distbucket.guard();
CALL distbucket.catch_up('below');
SELECT difference('open') IS NULL, bool_and(fresh) FROM status;
