-- CREATE OR ALTER leaves a table as a plain CREATE would make it, or refuses. What it keeps
-- unless it is mentioned is taken off by hand.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
SET client_min_messages = warning;
CREATE TABLE source AS SELECT i AS id, i % 3 AS kind, 'v' || i AS name FROM generate_series(1, 30) i;
CREATE SCHEMA altered;
CREATE SCHEMA fresh;

CREATE FUNCTION picture(schema text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    contents text;
BEGIN
    EXECUTE format('SELECT string_agg(t::text, '''' ORDER BY t::text) FROM %I.t', schema) INTO contents;
    RETURN replace(distbucket.show(format('SHOW CREATE MATERIALIZED TABLE %I.t', schema)), schema, '')
           || contents;
END $$;

CREATE PROCEDURE redefine(clauses text, query text = 'SELECT id, kind FROM source') LANGUAGE plpgsql AS $$
DECLARE
    statement text := format('CREATE OR ALTER MATERIALIZED TABLE altered.t %s AS %s', clauses, query);
BEGIN
    EXECUTE statement;
    EXECUTE format('CREATE MATERIALIZED TABLE fresh.t %s AS %s', clauses, query);
    ASSERT picture('altered') = picture('fresh'), picture('altered') || ' <> ' || picture('fresh');
    DROP TABLE fresh.t;
    COMMIT;
    EXECUTE statement;
    ASSERT pg_current_xact_id_if_assigned() IS NULL, 'a statement that matches wrote something';
END $$;

CALL redefine('');
SELECT 'altered.t'::regclass::oid AS first_oid \gset
CALL redefine('FRESHNESS = INTERVAL ''2'' HOUR');
CALL redefine('REFRESH_MODE = FULL');
CALL redefine('COMMENT ''one''');
COMMENT ON TABLE altered.t IS NULL;
CALL redefine('WITH (''a'' = ''b'', ''c'' = ''d'')');
CALL redefine('WITH (''c'' = ''e'')');
CALL redefine('WITH (fillfactor = 70)');
CALL redefine('DISTRIBUTED BY (id) INTO 3 BUCKETS WITH (fillfactor = 60)');
ALTER TABLE altered.t RESET (fillfactor);
CALL redefine('DISTRIBUTED BY (id) INTO 4 BUCKETS');
CALL redefine('DISTRIBUTED BY RANGE (id DESC) INTO 2 BUCKETS');
CALL redefine('DISTRIBUTED BY (id)');
CALL redefine('DISTRIBUTED INTO 2 BUCKETS');
CALL redefine('PARTITIONED BY (kind) DISTRIBUTED INTO 2 BUCKETS');
CALL redefine('PARTITIONED BY (truncate(10, id))');
CALL redefine('(PRIMARY KEY (id) NOT ENFORCED) DISTRIBUTED INTO 2 BUCKETS');
CALL redefine('(CONSTRAINT k PRIMARY KEY (id, kind) NOT ENFORCED)');
CALL redefine('(PRIMARY KEY (id))');
CALL redefine('(PRIMARY KEY (id, kind)) PARTITIONED BY (kind)');
ALTER MATERIALIZED TABLE altered.t DROP PRIMARY KEY;
CALL redefine('(id int NOT NULL COMMENT ''the key'', kind int)');
COMMENT ON COLUMN altered.t.id IS NULL;
CALL redefine('', 'SELECT id, nullif(kind, 0) AS kind FROM source WHERE id < 9');
CALL redefine('DISTRIBUTED BY DIRECT HASH (id) INTO 2 BUCKETS');

-- The new rows need not fit the old layout, nor the old rows the new one.
CALL redefine('DISTRIBUTED BY (id) INTO 2 BUCKETS', 'SELECT -id AS id, kind FROM source');
CALL redefine('DISTRIBUTED BY DIRECT HASH (id) INTO 2 BUCKETS');
CALL redefine('(PRIMARY KEY (name)) DISTRIBUTED BY (name) INTO 2 BUCKETS', 'SELECT * FROM source');
SELECT 'altered.t'::regclass::oid = :first_oid;

-- Columns are dropped, reordered and retyped.
ALTER MATERIALIZED TABLE altered.t DROP PRIMARY KEY;
ALTER MATERIALIZED TABLE altered.t DROP DISTRIBUTION;
CALL redefine('');
CALL redefine('(kind, id, name)', 'SELECT * FROM source');
CALL redefine('(id bigint, kind int, name text)', 'SELECT * FROM source');
CALL redefine('(id tinyint, kind int, name text)', 'SELECT * FROM source');
CALL redefine('(id smallint, kind int, name text)', 'SELECT * FROM source');
CALL redefine('REFRESH_MODE = CONTINUOUS', 'SELECT * FROM source WHERE random() < 2');
CREATE OR ALTER MATERIALIZED TABLE source AS SELECT 1 AS one;

-- A cycle is refused, however it would come about.
CREATE VIEW between_them AS SELECT * FROM source;
CREATE MATERIALIZED TABLE upstream AS SELECT * FROM between_them;
CREATE MATERIALIZED TABLE downstream AS SELECT * FROM upstream;
ALTER MATERIALIZED TABLE upstream AS SELECT * FROM upstream;
CREATE OR ALTER MATERIALIZED TABLE upstream AS SELECT * FROM downstream;
CREATE OR REPLACE VIEW between_them AS SELECT * FROM downstream;
