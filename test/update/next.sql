\echo Use "ALTER EXTENSION distbucket UPDATE" to load this file. \quit

-- An update from the default version to one named "next", for 006_extension_update.pl. It makes
-- each kind of change that a real one may. The test runner installs it, and "make install" does not.

CREATE FUNCTION distbucket.next_version_hash(VARIADIC "any") RETURNS bigint
    IMMUTABLE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_row_hash';

-- Users' triggers depend on this one, so it is replaced in place.
CREATE OR REPLACE FUNCTION distbucket.capture() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_capture';

CREATE OR REPLACE VIEW distbucket.progress AS
SELECT *, rows_total - rows_done AS rows_left FROM distbucket.list_progress();

-- Refresh state cannot be altered, and is made anew. This copy is left empty, which must do no harm.
ALTER MATERIALIZED VIEW distbucket.refresh_state RENAME TO old_state;
DROP INDEX distbucket.refresh_state_key;
DO $$
BEGIN
    EXECUTE (SELECT format('CREATE MATERIALIZED VIEW distbucket.refresh_state WITH (vacuum_truncate = off)
                            AS %s', pg_get_viewdef('distbucket.old_state')));
END
$$;
CREATE UNIQUE INDEX refresh_state_key ON distbucket.refresh_state (table_id);
DROP MATERIALIZED VIEW distbucket.old_state;
