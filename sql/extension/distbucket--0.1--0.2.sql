\echo Use "ALTER EXTENSION distbucket UPDATE TO '0.2'" to load this file. \quit

--
-- Logs and stores leave pg_catalog, their values leave pg_stats, and planning a query on them
-- loads the library: see internal_relation.c.
--

CREATE FUNCTION distbucket.load_library() RETURNS boolean
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_load_library';
GRANT EXECUTE ON FUNCTION distbucket.load_library() TO PUBLIC;

-- This block takes every lock that writers and refreshes could be holding. They take theirs in
-- any order, so it lets go and starts over rather than wait until one of them is a deadlock's victim.
DO $$
DECLARE
    patience text := current_setting('lock_timeout');
    relation regclass;
    new_name name;
BEGIN
    PERFORM set_config('lock_timeout', '100ms', true);
    LOOP
        BEGIN
            FOR relation, new_name IN
                SELECT oid, regexp_replace(relname, '_(log|store|journal)', '')
                            || CASE WHEN relname ~ 'journal' THEN '_0' ELSE '' END
                FROM pg_class
                WHERE relnamespace = 'pg_catalog'::regnamespace AND relkind = 'm' AND NOT relhasrules
            LOOP
                EXECUTE format('ALTER MATERIALIZED VIEW %s SET SCHEMA information_schema', relation);
                EXECUTE format('ALTER MATERIALIZED VIEW %s RENAME TO %I', relation, new_name);
                UPDATE pg_class SET relrowsecurity = true, relforcerowsecurity = true WHERE oid = relation;
            END LOOP;
            FOR relation IN
                SELECT oid FROM pg_class
                WHERE relnamespace = to_regnamespace('information_schema') AND relkind = 'm' AND NOT relhasrules
            LOOP
                EXECUTE format('CREATE STATISTICS %1$s ON (distbucket.load_library()) FROM %1$s', relation);
            END LOOP;
            -- Logs get the index of log_create().
            FOR relation IN
                SELECT oid FROM pg_class
                WHERE relnamespace = to_regnamespace('information_schema') AND relkind = 'm'
                  AND relname ~ '^distbucket_[0-9]+$' AND NOT relhasindex
            LOOP
                EXECUTE format('CREATE INDEX ON %s (xid, (command::text::bigint)) TABLESPACE %I', relation,
                               (SELECT spcname FROM pg_tablespace t JOIN pg_database ON t.oid = dattablespace
                                WHERE datname = current_database()));
            END LOOP;
            ALTER MATERIALIZED VIEW distbucket.refresh_runs RENAME TO old_runs;
            ALTER MATERIALIZED VIEW distbucket.refresh_state RENAME TO old_state;
            ALTER VIEW distbucket.refresh_history RESET (security_barrier);
            ALTER VIEW distbucket.materialized_tables RESET (security_barrier);
            EXIT;
        EXCEPTION WHEN lock_not_available THEN
            PERFORM pg_sleep(0.2);
        END;
    END LOOP;
    PERFORM set_config('lock_timeout', patience, true);
END
$$;

--
-- The refresh state gets more columns. A materialized view cannot be altered, so
-- each is made anew. The rows are kept, as they say which ticks have been served.
--

CREATE FUNCTION distbucket.copy_records(source regclass, target regclass) RETURNS void
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_copy_records';

DROP INDEX distbucket.refresh_runs_key, distbucket.refresh_state_key;

CREATE MATERIALIZED VIEW distbucket.refresh_state WITH (vacuum_truncate = off) AS
SELECT NULL::oid AS table_id,
       NULL::timestamptz AS data_timestamp,
       NULL::timestamptz AS refreshed_at,
       NULL::timestamptz AS attempted_at,
       NULL::bigint AS expected_duration,
       NULL::integer AS failures,
       NULL::text AS last_error,
       NULL::timestamptz AS last_tick,
       NULL::boolean AS needs_full_refresh,
       NULL::boolean AS unguarded,
       NULL::boolean AS has_empty_partitions,
       NULL::oid AS newest_partition,
       NULL::integer AS restored_by,
       NULL::bigint AS runs,
       NULL::bigint AS signature,
       NULL::text AS obstacle,
       NULL::integer AS error_code,
       NULL::float8 AS cost_per_row,
       NULL::float8 AS cost_per_change,
       NULL::bigint AS fingerprint,
       NULL::timestamptz AS clock,
       NULL::bigint AS total_refreshes,
       NULL::bigint AS total_failures,
       NULL::bigint AS total_duration
WHERE false;
CREATE UNIQUE INDEX refresh_state_key ON distbucket.refresh_state (table_id);

CREATE MATERIALIZED VIEW distbucket.refresh_runs AS
SELECT NULL::oid AS table_id,
       NULL::bigint AS run,
       NULL::timestamptz AS started_at,
       NULL::interval AS duration,
       NULL::text AS kind,
       NULL::bigint AS rows_inserted,
       NULL::bigint AS rows_deleted,
       NULL::text AS error,
       NULL::integer AS error_code,
       NULL::text AS reason,
       NULL::bigint AS rows_read
WHERE false;
CREATE INDEX refresh_runs_key ON distbucket.refresh_runs (table_id, run);

-- The text of an error can quote a source's rows, so it stays out of pg_stats.
ALTER MATERIALIZED VIEW distbucket.refresh_state ALTER last_error SET STATISTICS 0;
ALTER MATERIALIZED VIEW distbucket.refresh_runs ALTER error SET STATISTICS 0;

-- As for logs and stores, a query or a COPY loads the library, which refuses it.
CREATE STATISTICS distbucket.refresh_state ON (distbucket.load_library()) FROM distbucket.refresh_state;
CREATE STATISTICS distbucket.refresh_runs ON (distbucket.load_library()) FROM distbucket.refresh_runs;
UPDATE pg_class SET relrowsecurity = true
WHERE oid IN ('distbucket.refresh_state'::regclass, 'distbucket.refresh_runs'::regclass);

SELECT distbucket.copy_records('distbucket.old_state', 'distbucket.refresh_state');
SELECT distbucket.copy_records('distbucket.old_runs', 'distbucket.refresh_runs');
CREATE FUNCTION distbucket.list_runs()
    RETURNS TABLE (table_name regclass, started_at timestamptz, duration interval, kind text,
                   rows_inserted bigint, rows_deleted bigint, error text, reason text, rows_read bigint)
    STABLE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_list_runs';
GRANT EXECUTE ON FUNCTION distbucket.list_runs() TO PUBLIC;
CREATE OR REPLACE VIEW distbucket.refresh_history AS
SELECT * FROM distbucket.list_runs();

DROP MATERIALIZED VIEW distbucket.old_state, distbucket.old_runs;
DROP FUNCTION distbucket.is_visible(oid);

--
-- Waiting for materialized tables, and watching them
--

CREATE FUNCTION distbucket.wait_for(table_name regclass, timeout interval DEFAULT '10 seconds') RETURNS boolean
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_wait_for';

CREATE FUNCTION distbucket.query_text(table_name regclass) RETURNS text
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_query_text';
CREATE FUNCTION distbucket.pending_changes(table_name regclass) RETURNS bigint
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_pending_changes';
CREATE FUNCTION distbucket.state_bytes(table_name regclass) RETURNS bigint
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_state_bytes';
CREATE FUNCTION distbucket.refresh_totals(table_name regclass)
    RETURNS TABLE (total_refreshes bigint, total_failures bigint, total_refresh_time interval)
    STABLE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_refresh_totals';
CREATE FUNCTION distbucket.frozen_where(table_name regclass) RETURNS text
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_frozen_where';
CREATE FUNCTION distbucket.refresh_where(table_name regclass) RETURNS text
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_refresh_where';
CREATE FUNCTION distbucket.keeps_history(table_name regclass) RETURNS boolean
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_keeps_history';
CREATE FUNCTION distbucket.follows_names(table_name regclass) RETURNS boolean
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_follows_names';
CREATE OR REPLACE VIEW distbucket.materialized_tables AS
SELECT table_name, refresh_mode, mode_reason, freshness, status, data_timestamp,
       clock_timestamp() - data_timestamp AS staleness, next_refresh, fresh, reason, last_error,
       distbucket.query_text(table_name) AS definition,
       distbucket.pending_changes(table_name), distbucket.state_bytes(table_name),
       total_refreshes, total_failures, total_refresh_time,
       distbucket.frozen_where(table_name), distbucket.refresh_where(table_name),
       distbucket.keeps_history(table_name), distbucket.follows_names(table_name)
FROM distbucket.list_materialized(), distbucket.refresh_totals(table_name);

CREATE FUNCTION distbucket.list_dependencies() RETURNS TABLE (table_name regclass, source regclass)
    STABLE ROWS 20 LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_list_dependencies';
CREATE VIEW distbucket.dependencies AS
SELECT * FROM distbucket.list_dependencies();

GRANT EXECUTE ON FUNCTION distbucket.wait_for, distbucket.pending_changes, distbucket.state_bytes,
    distbucket.refresh_totals, distbucket.frozen_where, distbucket.refresh_where,
    distbucket.keeps_history, distbucket.follows_names, distbucket.query_text,
    distbucket.list_dependencies TO PUBLIC;
GRANT SELECT ON distbucket.dependencies TO PUBLIC;

-- A definition that was written by hand could tie another role's view to a table.
DELETE FROM pg_depend
USING pg_class tied, pg_class holder
WHERE classid = 'pg_class'::regclass AND objid = tied.oid AND tied.relkind = 'v'
  AND refclassid = classid AND refobjid = holder.oid AND holder.relkind IN ('r', 'p')
  AND deptype = 'a' AND tied.relowner <> holder.relowner;

-- The owner's first export stores the ids.
ALTER FUNCTION distbucket.iceberg_metadata(regclass) VOLATILE;

--
-- Where the library is not preloaded, DDL loads it, so that grants, renames and drops reach the
-- buckets: see utility.c.
--

CREATE FUNCTION distbucket.watch_ddl() RETURNS event_trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_watch_ddl';
CREATE EVENT TRIGGER distbucket_ddl_start ON ddl_command_start EXECUTE FUNCTION distbucket.watch_ddl();
CREATE EVENT TRIGGER distbucket_ddl_end ON ddl_command_end EXECUTE FUNCTION distbucket.watch_ddl();
ALTER EVENT TRIGGER distbucket_ddl_start ENABLE ALWAYS;
ALTER EVENT TRIGGER distbucket_ddl_end ENABLE ALWAYS;

--
-- Catalog queries that the C code runs
--

-- Does a table use a function or type that is not built in? builtin_only.c judges those that are.
CREATE OR REPLACE FUNCTION distbucket.uses_custom_code(target oid) RETURNS boolean
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH part (oid) AS (SELECT target UNION SELECT relid FROM pg_partition_tree(target)),
         object (classid, objid) AS (
            SELECT 'pg_class'::regclass, oid FROM part
          UNION ALL
            SELECT 'pg_class'::regclass, indexrelid FROM part JOIN pg_index ON indrelid = part.oid
          UNION ALL
            SELECT 'pg_constraint'::regclass, c.oid FROM part JOIN pg_constraint c ON conrelid = part.oid
          UNION ALL
            SELECT 'pg_statistic_ext'::regclass, s.oid FROM part JOIN pg_statistic_ext s ON stxrelid = part.oid
          UNION ALL
            SELECT 'pg_attrdef'::regclass, d.oid
            FROM part JOIN pg_attrdef d ON adrelid = part.oid
                 JOIN pg_attribute ON attrelid = adrelid AND attnum = adnum AND attgenerated <> '')
    SELECT EXISTS (
        SELECT FROM object JOIN pg_depend USING (classid, objid)
        WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_opclass'::regclass,
                             'pg_type'::regclass)
          AND (pg_identify_object(refclassid, refobjid, 0)).schema <> 'distbucket'
          AND NOT (refclassid = 'pg_type'::regclass AND refobjid IN (SELECT oid FROM pg_type WHERE typtype = 'e')))
$$;

--
-- Buckets on other servers
--

CREATE PROCEDURE distbucket.adopt(table_name regclass)
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_adopt';

-- CONTINUOUS tables add up floats and variances with these: see reduce_aggregates.c.
CREATE FUNCTION distbucket.exact_power(value float8, power integer) RETURNS numeric
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_exact_power';
CREATE AGGREGATE distbucket.exact_sum(numeric) (
    SFUNC = numeric_add, STYPE = numeric, COMBINEFUNC = numeric_add, FINALFUNC = trim_scale, PARALLEL = SAFE);
GRANT EXECUTE ON FUNCTION distbucket.exact_power, distbucket.exact_sum TO PUBLIC;

-- Dumps call this: see dump_buckets.c.
CREATE PROCEDURE distbucket.index_bucket(bucket regclass)
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_index_bucket';
GRANT EXECUTE ON PROCEDURE distbucket.adopt, distbucket.index_bucket TO PUBLIC;

CREATE PROCEDURE distbucket.keep_bucket(bucket regclass)
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_keep_bucket';
DO $$
DECLARE
    bucket regclass;
BEGIN
    FOR bucket IN SELECT tgrelid FROM pg_trigger WHERE tgfoid = 'distbucket.remote_bucket'::regproc LOOP
        CALL distbucket.keep_bucket(bucket);
    END LOOP;
END
$$;
DROP PROCEDURE distbucket.keep_bucket;

-- See decisions.c.
CREATE MATERIALIZED VIEW distbucket.commit_decisions WITH (vacuum_truncate = off) AS
SELECT NULL::oid AS server_id,
       NULL::text COLLATE "C" AS gid
WHERE false;
CREATE UNIQUE INDEX commit_decisions_key ON distbucket.commit_decisions (server_id, gid);

CREATE FUNCTION distbucket.list_in_doubt()
    RETURNS TABLE (server text, gid text, prepared_at timestamptz, outcome text, problem text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_list_in_doubt';
CREATE VIEW distbucket.in_doubt AS
SELECT * FROM distbucket.list_in_doubt();
REVOKE EXECUTE ON FUNCTION distbucket.list_in_doubt FROM PUBLIC;
GRANT EXECUTE ON FUNCTION distbucket.list_in_doubt TO pg_monitor;
GRANT SELECT ON distbucket.in_doubt TO pg_monitor;

-- A leftover gets the database that listed it, so that a copy drops none.
ALTER MATERIALIZED VIEW distbucket.leftover_tables RENAME TO old_leftovers;
CREATE MATERIALIZED VIEW distbucket.leftover_tables AS
SELECT NULL::oid AS server_id,
       NULL::oid AS owner_id,
       NULL::oid AS copy_of,
       NULL::text AS schema_name,
       NULL::text AS table_name,
       NULL::text AS held_by
WHERE false;
SELECT distbucket.copy_records('distbucket.old_leftovers', 'distbucket.leftover_tables');
CREATE OR REPLACE VIEW distbucket.leftovers WITH (security_barrier) AS
SELECT srvname::text AS server, schema_name, table_name, owner_id::regrole AS owner
FROM distbucket.leftover_tables JOIN pg_foreign_server s ON s.oid = server_id
WHERE pg_has_role(owner_id, 'USAGE');
DROP MATERIALIZED VIEW distbucket.old_leftovers;
DROP FUNCTION distbucket.copy_records(regclass, regclass);

--
-- Unique keys that lack a bucket or partition key column: see global_keys.c.
--

CREATE FUNCTION distbucket.unique_handler(internal) RETURNS index_am_handler
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_unique_handler';
CREATE ACCESS METHOD distbucket_unique TYPE INDEX HANDLER distbucket.unique_handler;
-- The function hashes no column, but the hash of the whole key.
CREATE OPERATOR CLASS distbucket.unique_ops DEFAULT FOR TYPE anyelement USING distbucket_unique
    AS FUNCTION 1 pg_catalog.hashint4(integer);

CREATE FUNCTION distbucket.needs_recheck(leaf oid, version tid) RETURNS boolean
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_needs_recheck';
CREATE FUNCTION distbucket.recheck_key() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_recheck_key';
GRANT EXECUTE ON FUNCTION distbucket.needs_recheck(oid, tid), distbucket.recheck_key() TO PUBLIC;

-- The installer's default privileges must not open the extension's own records to anyone.
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) acl
        WHERE relnamespace = 'distbucket'::regnamespace AND relkind = 'm' AND acl.grantee <> relowner
    LOOP
        EXECUTE 'REVOKE ALL ON distbucket.refresh_state, distbucket.refresh_runs, '
                'distbucket.commit_decisions, distbucket.leftover_tables FROM ' || grantee;
    END LOOP;
END
$$;

-- What would be lost with these partitions or buckets: all that they do not inherit.
-- A partition that was made by hand can have a distribution, which the table's replaces.
CREATE OR REPLACE FUNCTION distbucket.part_obstacles(parts oid[], foreign_allowed boolean DEFAULT false)
    RETURNS TABLE (reason text, hint text)
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH part AS MATERIALIZED (
        SELECT c.oid, c.reltype, c.relkind
        FROM unnest(parts) top, pg_partition_tree(top) tree, pg_class c
        WHERE c.oid = tree.relid)
    SELECT format('%s is on server "%s"', part.oid::regclass, srvname),
           CASE WHEN EXISTS (SELECT FROM pg_trigger
                             WHERE tgrelid = part.oid AND tgfoid = 'distbucket.remote_bucket'::regproc)
                THEN format('Bring the buckets home first, with CALL distbucket.spread(%L, NULL).',
                            pg_partition_root(part.oid))
                ELSE 'Detach it first.' END
    FROM part JOIN pg_foreign_table ON ftrelid = part.oid JOIN pg_foreign_server s ON s.oid = ftserver
    WHERE NOT foreign_allowed
  UNION ALL
    SELECT format('its part %s is the target of a subscription', oid::regclass),
           'Subscribe to the table itself, with publish_via_partition_root on the publisher.'
    FROM part WHERE oid IN (SELECT srrelid FROM pg_subscription_rel)
  UNION ALL
    SELECT format('%s depends on its part %s', pg_describe_object(classid, objid, 0), part.oid::regclass),
           'Drop it, or define it on the table itself.'
    FROM part, LATERAL (
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = 'pg_class'::regclass AND refobjid = part.oid AND deptype IN ('n', 'a')
        UNION
        SELECT classid, objid FROM pg_depend
        WHERE refclassid = 'pg_type'::regclass AND refobjid = part.reltype AND deptype = 'n') dependent
    WHERE NOT coalesce(CASE classid
        WHEN 'pg_attrdef'::regclass THEN true
        WHEN 'pg_class'::regclass THEN
            (SELECT relispartition OR c.oid = part.oid FROM pg_class c WHERE c.oid = objid)
        WHEN 'pg_constraint'::regclass THEN
            (SELECT coninhcount > 0 OR conparentid <> 0 OR contype = 't'
                    OR conname = 'distbucket_direct_hash_key_not_negative'
             FROM pg_constraint c WHERE c.oid = objid)
        WHEN 'pg_trigger'::regclass THEN
            (SELECT tgisinternal OR tgparentid <> 0
                    OR tgfoid IN ('distbucket.guard'::regproc, 'distbucket.no_partition'::regproc,
                                  'distbucket.remote_bucket'::regproc, 'distbucket.layout'::regproc)
             FROM pg_trigger t WHERE t.oid = objid)
        END, false)
$$;
