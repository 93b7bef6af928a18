-- A partition whose rows still wait in the default one is dropped and truncated like any other.
-- Each case is one transaction, so that no worker comes between.
\set VERBOSITY terse
\set ON_ERROR_ROLLBACK on
\pset format unaligned

CREATE ROLE regress_truncater;
CREATE TABLE events (kind text, n int, PRIMARY KEY (kind, n)) PARTITIONED BY (kind, truncate(10, n));
CREATE FUNCTION complain() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'a row trigger fired'; END $$;
CREATE TRIGGER complain BEFORE DELETE ON events FOR EACH ROW EXECUTE FUNCTION complain();
GRANT TRUNCATE ON events TO regress_truncater;
ALTER TABLE events ENABLE ROW LEVEL SECURITY;

BEGIN;
INSERT INTO events VALUES ('a', 1), ('a', 9), ('a', 10), ('b', 1);
ALTER TABLE events DROP PARTITION ('c', 0);
ALTER TABLE events DROP PARTITION ('a', 5);
TABLE events ORDER BY 1, 2;
ROLLBACK;

BEGIN;
INSERT INTO events VALUES ('a', 1), ('a', 10);
SET ROLE regress_truncater;
TRUNCATE events PARTITION ('a', 0);
RESET ROLE;
TABLE events;
SELECT DISTINCT relowner::regrole FROM pg_class, pg_partition_tree('events') WHERE oid = relid;
ROLLBACK;

-- Rows that others refer to stay, even where a DELETE would cascade.
DROP TRIGGER complain ON events;
BEGIN;
CREATE TABLE notes (kind text, n int, FOREIGN KEY (kind, n) REFERENCES events ON DELETE CASCADE);
INSERT INTO events VALUES ('a', 1), ('b', 1);
INSERT INTO notes VALUES ('a', 1);
\set VERBOSITY sqlstate
ALTER TABLE events DROP PARTITION ('a', 0);
TRUNCATE events PARTITION ('a', 0);
\set VERBOSITY terse
ALTER TABLE events DROP PARTITION ('b', 0);
SELECT * FROM events FULL JOIN notes USING (kind, n);
DELETE FROM events;
TABLE notes;
ROLLBACK;

-- Values are matched by their type's own equality.
CREATE TYPE mood AS ENUM ('low', 'high');
CREATE DOMAIN code AS char(3);
BEGIN;
CREATE TEMP TABLE typed (a numeric, b mood, c int[], d code, e bit(2), f bool) PARTITIONED BY (a, b, c, d, e, f);
INSERT INTO typed VALUES (1.0, 'low', '{1}', 'x', '01', NULL), (1.00, 'low', '{1}', 'x ', '01', NULL),
    (1, 'low', '{1}', 'x', '01', true);
ALTER TABLE typed DROP PARTITION (1, 'low', '{1}', 'x', '01', NULL);
TABLE typed;
ROLLBACK;

DROP TABLE events;
DROP ROLE regress_truncater;
