\echo Use "CREATE EXTENSION distbucket" to load this file. \quit

CREATE SCHEMA distbucket;
GRANT USAGE ON SCHEMA distbucket TO PUBLIC;

CREATE FUNCTION distbucket.check_preloaded() RETURNS void
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_check_preloaded';
SELECT distbucket.check_preloaded();
DROP FUNCTION distbucket.check_preloaded();

--
-- Statements
--

CREATE PROCEDURE distbucket.execute(statement text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_execute';

-- How a statement passes through other extensions' hooks: see relay.c.
CREATE PROCEDURE distbucket.run_statement()
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_run_statement';

CREATE FUNCTION distbucket.show(statement text) RETURNS SETOF text
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_show';

CREATE PROCEDURE distbucket.catch_up(table_name regclass)
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_catch_up';

CREATE FUNCTION distbucket.explain_refresh(table_name regclass) RETURNS SETOF text
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_explain_refresh';

-- The rows of DESCRIBE.
CREATE FUNCTION distbucket.describe(statement text)
    RETURNS TABLE (name text, type text, "null" boolean, key text, comment text)
    STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_describe';

--
-- Buckets on other servers. A null server is this one.
--

CREATE PROCEDURE distbucket.move_bucket(table_name regclass, bucket integer, server text)
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_move_bucket';

CREATE PROCEDURE distbucket.spread(table_name regclass, servers text[])
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_spread';

CREATE PROCEDURE distbucket.drop_leftovers()
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_drop_leftovers';

--
-- Iceberg
--

CREATE FUNCTION distbucket.create_iceberg_table(namespace text, name text, metadata text,
                                                format text DEFAULT 'ICEBERG') RETURNS regclass
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_create_iceberg_table';
CREATE FUNCTION distbucket.create_iceberg_table(namespace text, name text, metadata json,
                                                format text DEFAULT 'ICEBERG') RETURNS regclass
    RETURN distbucket.create_iceberg_table(namespace, name, metadata::text, format);
CREATE FUNCTION distbucket.create_iceberg_table(namespace text, name text, metadata jsonb,
                                                format text DEFAULT 'ICEBERG') RETURNS regclass
    RETURN distbucket.create_iceberg_table(namespace, name, metadata::text, format);

CREATE FUNCTION distbucket.iceberg_metadata(regclass) RETURNS jsonb
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_iceberg_metadata';
CREATE PROCEDURE distbucket.keep_iceberg_ids(table_name regclass)
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_keep_iceberg_ids';

-- The second takes a literal that has no type yet.
CREATE FUNCTION distbucket.iceberg_bucket(value anyelement, n integer) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_iceberg_bucket';
CREATE FUNCTION distbucket.iceberg_bucket(value text, n integer) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_iceberg_bucket';

--
-- What users' tables refer to. These names are in their dumps.
--

-- The triggers of the first four hold a table's definition in their arguments.
CREATE FUNCTION distbucket.layout() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_layout';
CREATE FUNCTION distbucket.helper_types() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_layout';
CREATE FUNCTION distbucket.iceberg_schema() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_layout';
CREATE FUNCTION distbucket.materialized() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_guard';
CREATE FUNCTION distbucket.guard() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_guard';
CREATE FUNCTION distbucket.no_partition() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_no_partition';
CREATE FUNCTION distbucket.capture() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_capture';
CREATE FUNCTION distbucket.remote_bucket() RETURNS trigger
    LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_remote_bucket';

-- A hash of the values' bytes, by which a CONTINUOUS table's rows are found.
CREATE FUNCTION distbucket.row_hash(VARIADIC "any") RETURNS bigint
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_row_hash';

CREATE FUNCTION distbucket.conforms(value anyelement, type text) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_conforms';

-- DIRECT HASH: see direct_hash.c. One family, so that a key of any width prunes.
CREATE FUNCTION distbucket.direct_hash(smallint, bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_direct_hash_int2';
CREATE FUNCTION distbucket.direct_hash(integer, bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_direct_hash_int4';
CREATE FUNCTION distbucket.direct_hash(bigint, bigint) RETURNS bigint
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_direct_hash_int8';

CREATE OPERATOR FAMILY distbucket.direct_ops USING hash;
CREATE OPERATOR CLASS distbucket.direct_int2_ops
    FOR TYPE smallint USING hash FAMILY distbucket.direct_ops AS
    OPERATOR 1 =, FUNCTION 1 hashint2(smallint), FUNCTION 2 distbucket.direct_hash(smallint, bigint);
CREATE OPERATOR CLASS distbucket.direct_int4_ops
    FOR TYPE integer USING hash FAMILY distbucket.direct_ops AS
    OPERATOR 1 =, FUNCTION 1 hashint4(integer), FUNCTION 2 distbucket.direct_hash(integer, bigint);
CREATE OPERATOR CLASS distbucket.direct_int8_ops
    FOR TYPE bigint USING hash FAMILY distbucket.direct_ops AS
    OPERATOR 1 =, FUNCTION 1 hashint8(bigint), FUNCTION 2 distbucket.direct_hash(bigint, bigint);
ALTER OPERATOR FAMILY distbucket.direct_ops USING hash ADD
    OPERATOR 1 = (smallint, integer), OPERATOR 1 = (smallint, bigint),
    OPERATOR 1 = (integer, smallint), OPERATOR 1 = (integer, bigint),
    OPERATOR 1 = (bigint, smallint), OPERATOR 1 = (bigint, integer);

-- Iceberg's buckets: see iceberg/hash.c. A class for each type, and for each scale of numeric.
-- Outside of partitioning, they hash as the type's own class does.
CREATE OPERATOR FAMILY distbucket.iceberg_integer_ops USING hash;
DO $$
DECLARE
    class record;
BEGIN
    FOR class IN
        SELECT concat(typname, '_' || scale) AS name, typname AS type,
               amproc::regprocedure AS standard_hash
        FROM pg_type t
             JOIN pg_opclass c ON opcintype = t.oid AND opcdefault
             JOIN pg_am am ON am.oid = opcmethod AND amname = 'hash'
             JOIN pg_amproc ON amprocfamily = opcfamily AND amproclefttype = t.oid AND amprocnum = 1
             LEFT JOIN generate_series(0, 38) scale ON typname = 'numeric'
        WHERE t.oid = ANY ('{int2, int4, int8, numeric, date, time, timestamp, timestamptz,
                             text, uuid, bytea}'::regtype[])
    LOOP
        EXECUTE format(
            'CREATE FUNCTION distbucket.iceberg_hash_%s(%s, bigint) RETURNS bigint
                 IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS %L, %L',
            class.name, class.type, 'MODULE_PATHNAME', 'distbucket_iceberg_hash');
        EXECUTE format(
            'CREATE OPERATOR CLASS distbucket.iceberg_%1$s_ops FOR TYPE %2$s USING hash %3$s AS
                 OPERATOR 1 =, FUNCTION 1 (%2$s, %2$s) %4$s,
                 FUNCTION 2 distbucket.iceberg_hash_%1$s(%2$s, bigint)',
            class.name, class.type,
            CASE WHEN class.type LIKE 'int_' THEN 'FAMILY distbucket.iceberg_integer_ops' END,
            class.standard_hash);
    END LOOP;
END
$$;
ALTER OPERATOR FAMILY distbucket.iceberg_integer_ops USING hash ADD
    OPERATOR 1 = (smallint, integer), OPERATOR 1 = (smallint, bigint),
    OPERATOR 1 = (integer, smallint), OPERATOR 1 = (integer, bigint),
    OPERATOR 1 = (bigint, smallint), OPERATOR 1 = (bigint, integer);

-- ROUND ROBIN: see round_robin.c.
CREATE FUNCTION distbucket.each_row() RETURNS record
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_each_row';
CREATE FUNCTION distbucket.next_bucket(each_row record, buckets integer, counter integer)
    RETURNS integer
    IMMUTABLE PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_next_bucket';
CREATE FUNCTION distbucket.round_robin_compare(integer, integer) RETURNS integer
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_round_robin_compare';
CREATE FUNCTION distbucket.round_robin_equal(integer, integer) RETURNS boolean
    IMMUTABLE STRICT PARALLEL SAFE LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_round_robin_equal';

-- Not "=", which would take over for anyone with this schema on the search path.
CREATE OPERATOR distbucket.=~= (
    LEFTARG = integer, RIGHTARG = integer, FUNCTION = distbucket.round_robin_equal);
CREATE OPERATOR CLASS distbucket.round_robin_ops FOR TYPE integer USING btree AS
    OPERATOR 3 distbucket.=~=, FUNCTION 1 distbucket.round_robin_compare(integer, integer);

--
-- What the C code keeps. Only it writes here.
--
-- These are materialized views for the sake of what that kind of relation is
-- left out of. They are logged and reach standbys, but no publication takes
-- them, not even FOR ALL TABLES, and their OIDs would be nonsense on a
-- subscriber. Emptying the first three costs one full refresh of each table.
--

-- How refreshes have gone: see state.c.
-- Queries on partitioned tables read this one, and must not wait for VACUUM to shorten it.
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
       NULL::text AS obstacle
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
       NULL::text AS error
WHERE false;
CREATE INDEX refresh_runs_key ON distbucket.refresh_runs (table_id, run);

-- How far each CONTINUOUS table has read each change log: see position.c.
CREATE MATERIALIZED VIEW distbucket.log_positions AS
SELECT NULL::oid AS table_id,
       NULL::oid AS source_id,
       NULL::smallint[] AS columns,
       NULL::boolean AS valid,
       NULL::bigint AS stamp,
       NULL::xid8 AS horizon,
       NULL::xid8[] AS running,
       NULL::xid8 AS own_xid,
       NULL::cid AS own_command
WHERE false;
CREATE UNIQUE INDEX log_positions_key ON distbucket.log_positions (table_id, source_id);

-- Tables on other servers that are to be dropped: see leftovers.c.
CREATE MATERIALIZED VIEW distbucket.leftover_tables AS
SELECT NULL::oid AS server_id,
       NULL::oid AS owner_id,
       NULL::oid AS copy_of,
       NULL::text AS schema_name,
       NULL::text AS table_name
WHERE false;

--
-- Catalog queries that the C code runs
--

-- The foreign keys from and to a table, without those that partitions inherit.
CREATE FUNCTION distbucket.foreign_keys_of(target oid)
    RETURNS TABLE (key oid, on_table oid, referenced oid, name name, definition text, comment text)
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT oid, conrelid, confrelid, conname, pg_get_constraintdef(oid),
           (SELECT description FROM pg_description
            WHERE classoid = 'pg_constraint'::regclass AND objoid = c.oid)
    FROM pg_constraint c
    WHERE contype = 'f' AND conparentid = 0
      AND oid IN (SELECT objid FROM pg_depend
                  WHERE classid = 'pg_constraint'::regclass
                    AND refclassid = 'pg_class'::regclass AND refobjid = target)
    ORDER BY oid
$$;

-- What a table has that a partitioned table cannot.
CREATE FUNCTION distbucket.table_obstacles(target oid) RETURNS TABLE (reason text, hint text)
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('it is a partition or child of table %s', inhparent::regclass),
           'Change that table, or detach this one from it.'
    FROM pg_inherits WHERE inhrelid = target
  UNION ALL
    SELECT format('table %s inherits from it', inhrelid::regclass), 'Use NO INHERIT on that table first.'
    FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid
    WHERE inhparent = target AND NOT relispartition
  UNION ALL
    SELECT 'it is unlogged', 'From PostgreSQL 18 on, a partitioned table must be logged.'
    FROM pg_class
    WHERE oid = target AND relpersistence = 'u' AND current_setting('server_version_num')::int >= 180000
  UNION ALL
    SELECT format('constraint "%s" is NO INHERIT', conname), 'Add it again without NO INHERIT.'
    FROM pg_constraint WHERE conrelid = target AND contype IN ('c', 'n') AND connoinherit
  UNION ALL
    SELECT format('foreign key "%s" is NOT VALID', conname), 'Validate it first.'
    FROM pg_constraint
    WHERE conrelid = target AND contype = 'f' AND NOT convalidated AND conparentid = 0
      AND current_setting('server_version_num')::int < 180000
  UNION ALL
    SELECT format('row trigger "%s" has a transition table', tgname), 'Make it a statement trigger.'
    FROM pg_trigger
    WHERE tgrelid = target AND tgtype & 1 = 1 AND (tgoldtable IS NOT NULL OR tgnewtable IS NOT NULL)
  UNION ALL
    SELECT format('a trigger of foreign key "%s" is disabled or replica-only', conname),
           'Enable the trigger first.'
    FROM distbucket.foreign_keys_of(target) JOIN pg_constraint c ON c.oid = key
         JOIN pg_trigger ON tgconstraint = key
    WHERE tgenabled <> 'O'
  UNION ALL
    SELECT format('index %s is invalid', indexrelid::regclass), 'Rebuild or drop the index first.'
    FROM pg_index WHERE indrelid = target AND NOT indisvalid
      AND NOT EXISTS (SELECT FROM pg_partition_tree(target) JOIN pg_foreign_table ON ftrelid = relid)
  UNION ALL
    SELECT format('its part %s is being detached', inhrelid::regclass),
           'Finish that with DETACH PARTITION ... FINALIZE.'
    FROM pg_inherits WHERE inhdetachpending AND pg_partition_root(inhparent) = target
  UNION ALL
    SELECT format('%s names it with ONLY', pg_describe_object(classid, objid, 0)),
           'Leave out ONLY, which finds no rows in a distributed table.'
    FROM pg_depend JOIN pg_class c ON c.oid = refobjid,
         LATERAL (SELECT CASE classid
                  WHEN 'pg_rewrite'::regclass THEN pg_get_ruledef(objid)
                  WHEN 'pg_proc'::regclass THEN pg_get_function_sqlbody(objid)
                  WHEN 'pg_policy'::regclass THEN
                      (SELECT concat(pg_get_expr(polqual, polrelid), ' ', pg_get_expr(polwithcheck, polrelid))
                       FROM pg_policy p WHERE p.oid = objid) END) source (text)
    WHERE refclassid = 'pg_class'::regclass AND refobjid = target AND relkind = 'r'
      AND text ~ (E'\\mONLY ' || regexp_replace(target::regclass::text, E'\\W', E'\\\\\\&', 'g') || E'(?![\\w"])')
$$;

-- Publications that would name the new buckets to their subscribers.
CREATE FUNCTION distbucket.publication_obstacles(target oid) RETURNS TABLE (reason text, hint text)
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT format('publication "%s" lacks publish_via_partition_root', pubname),
           format('Run ALTER PUBLICATION %I SET (publish_via_partition_root = true) first.', pubname)
    FROM pg_publication p, pg_class c
    WHERE c.oid = target AND relpersistence = 'p' AND NOT pubviaroot
      AND (puballtables
           OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = target)
           OR EXISTS (SELECT FROM pg_publication_namespace
                      WHERE pnpubid = p.oid AND pnnspid = relnamespace))
$$;

-- Do a table's columns, constraints or indexes use anything that could run a user's function?
-- What is built in has no rows in pg_depend.
CREATE FUNCTION distbucket.uses_custom_code(target oid) RETURNS boolean
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH part (oid) AS (SELECT target UNION SELECT relid FROM pg_partition_tree(target)),
         object (classid, objid) AS (
            SELECT 'pg_class'::regclass, oid FROM part
          UNION ALL
            SELECT 'pg_class'::regclass, indexrelid FROM part JOIN pg_index ON indrelid = part.oid
          UNION ALL
            SELECT 'pg_constraint'::regclass, c.oid FROM part JOIN pg_constraint c ON conrelid = part.oid)
    SELECT EXISTS (
        SELECT FROM object JOIN pg_depend USING (classid, objid)
        WHERE refclassid IN ('pg_proc'::regclass, 'pg_operator'::regclass, 'pg_type'::regclass)
          AND (pg_identify_object(refclassid, refobjid, 0)).schema <> 'distbucket'
          AND NOT (refclassid = 'pg_type'::regclass AND refobjid IN (SELECT oid FROM pg_type WHERE typtype = 'e')))
$$;

-- What would be lost with these partitions or buckets: all that they do not inherit.
CREATE FUNCTION distbucket.part_obstacles(parts oid[], foreign_allowed boolean DEFAULT false)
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
             FROM pg_constraint c WHERE c.oid = objid)
        WHEN 'pg_trigger'::regclass THEN
            (SELECT tgisinternal OR tgparentid <> 0
                    OR tgfoid IN ('distbucket.guard'::regproc, 'distbucket.no_partition'::regproc,
                                  'distbucket.remote_bucket'::regproc)
             FROM pg_trigger t WHERE t.oid = objid)
        END, false)
$$;

-- The types of a table's columns, and all the types that those are made of.
CREATE FUNCTION distbucket.held_types(target oid) RETURNS TABLE (name name, type oid)
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    WITH RECURSIVE held (name, type) AS (
        SELECT attname, atttypid FROM pg_attribute WHERE attrelid = target AND attnum > 0 AND NOT attisdropped
      UNION
        SELECT name, part
        FROM held JOIN pg_type t ON t.oid = type, LATERAL (
            VALUES (typelem), (typbasetype)
            UNION ALL SELECT atttypid FROM pg_attribute WHERE attrelid = typrelid AND attnum > 0
            UNION ALL SELECT rngsubtype FROM pg_range WHERE type IN (rngtypid, rngmultitypid)) _ (part)
        WHERE part <> 0)
    TABLE held
$$;

-- What a table has that would not hold for a foreign partition.
CREATE FUNCTION distbucket.remote_obstacles(target oid) RETURNS TABLE (reason text)
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'it is a materialized table'
    FROM pg_trigger WHERE tgrelid = target AND tgfoid = 'distbucket.materialized'::regproc
  UNION ALL
    SELECT 'it is temporary or unlogged' FROM pg_class WHERE oid = target AND relpersistence <> 'p'
  UNION ALL
    SELECT 'it has row security' FROM pg_class WHERE oid = target AND relrowsecurity
  UNION ALL
    SELECT CASE referenced WHEN target
           THEN format('foreign key "%s" of table %s points to it', name, on_table::regclass)
           ELSE format('it has foreign key "%s"', name) END
    FROM distbucket.foreign_keys_of(target)
  UNION ALL
    SELECT format('trigger "%s" is a constraint trigger or has a transition table', tgname)
    FROM pg_trigger
    WHERE tgrelid = target AND NOT tgisinternal
      AND (tgconstraint <> 0 OR tgoldtable IS NOT NULL OR tgnewtable IS NOT NULL)
  UNION ALL
    SELECT format('constraint "%s" checks a nested type', conname)
    FROM pg_constraint c JOIN pg_depend ON classid = 'pg_constraint'::regclass AND objid = c.oid
    WHERE conrelid = target
      AND refclassid = 'pg_proc'::regclass AND refobjid = 'distbucket.conforms'::regproc
  UNION ALL
    SELECT format('it is in publication "%s"', pubname)
    FROM pg_publication p, pg_class c
    WHERE c.oid = target
      AND (puballtables
           OR EXISTS (SELECT FROM pg_publication_rel WHERE prpubid = p.oid AND prrelid = target)
           OR EXISTS (SELECT FROM pg_publication_namespace
                      WHERE pnpubid = p.oid AND pnnspid = relnamespace))
  UNION ALL
    SELECT 'it is the target of a subscription' FROM pg_subscription_rel WHERE srrelid = target
  UNION ALL
    SELECT 'it has no column to send'
    WHERE NOT EXISTS (SELECT FROM pg_attribute
                      WHERE attrelid = target AND attnum > 0 AND NOT attisdropped AND attgenerated = '')
  UNION ALL
    -- It could fail when other servers have committed.
    SELECT format('constraint "%s" is initially deferred', conname)
    FROM pg_constraint WHERE conrelid = target AND condeferred
  UNION ALL
    SELECT format('column "%s" holds money, which each server writes in its own locale', name)
    FROM distbucket.held_types(target) WHERE type = 'money'::regtype
  UNION ALL
    SELECT format('constraint "%s" of domain %s is NOT VALID', conname, type::regtype)
    FROM distbucket.held_types(target) JOIN pg_constraint ON contypid = type WHERE NOT convalidated
  UNION ALL
    -- These are hashed by OID. A restore gives them new ones, and cannot move the rows on other servers.
    SELECT format('hash key "%s" holds type %s', name, type::regtype)
    FROM distbucket.held_types(target) JOIN pg_type t ON t.oid = type
    WHERE (typtype = 'e' OR typname ~ '^reg' AND typnamespace = 'pg_catalog'::regnamespace)
      AND name IN (SELECT attname
                   FROM pg_partition_tree(target) JOIN pg_partitioned_table ON partrelid = relid
                        JOIN pg_attribute ON attrelid = relid AND attnum = ANY (partattrs)
                   WHERE partstrat = 'h')
  UNION ALL
    -- The error for a broken constraint there shows the whole row.
    SELECT format('%s is granted UPDATE without SELECT on the whole table',
                  CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END)
    FROM pg_partition_tree(target),
         LATERAL (SELECT relacl FROM pg_class WHERE oid = relid
                  UNION ALL
                  SELECT attacl FROM pg_attribute WHERE attrelid = relid AND NOT attisdropped) _ (acl),
         aclexplode(acl)
    WHERE privilege_type = 'UPDATE' AND NOT has_table_privilege(grantee, relid, 'SELECT')
  UNION ALL
    -- The servers get only what the table itself has. For local buckets, see part_obstacles.
    SELECT format('its part %s %s', relid, own)
    FROM pg_partition_tree(target) JOIN pg_class part ON part.oid = relid, LATERAL (
          SELECT format('has constraint "%s" of its own', conname) FROM pg_constraint
          WHERE conrelid = relid AND coninhcount = 0 AND conparentid = 0 AND contype <> 'n'
        UNION ALL
          SELECT format('has unique index "%s" of its own', relname)
          FROM pg_index JOIN pg_class i ON i.oid = indexrelid
          WHERE indrelid = relid AND indisunique AND NOT relispartition
        UNION ALL
          SELECT format('has NOT NULL on column "%s" of its own', attname)
          FROM pg_attribute a JOIN pg_attribute model USING (attname)
          WHERE a.attrelid = relid AND a.attnotnull AND model.attrelid = target AND NOT model.attnotnull
        UNION ALL
          -- It could change a row's key, which nothing would then check.
          SELECT format('has BEFORE ROW trigger "%s" of its own', tgname) FROM pg_trigger
          WHERE tgrelid = relid AND tgparentid = 0 AND tgtype & 3 = 3
        UNION ALL
          SELECT format('is in publication "%s"', pubname)
          FROM pg_publication_rel JOIN pg_publication p ON p.oid = prpubid WHERE prrelid = relid) _ (own)
    WHERE level > 0 AND relkind <> 'r'
$$;

-- The columns, constraints and indexes that a bucket has on another server: see shape.h.
CREATE FUNCTION distbucket.remote_elements(target oid, with_definitions boolean)
    RETURNS TABLE (kind "char", id oid, name name, is_strict boolean, type text, definition text)
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT 'a'::"char", attnum::integer::oid, attname, attnotnull,
           concat_ws(' ', atttypid, atttypmod, attcollation, attgenerated, adbin),
           CASE WHEN with_definitions THEN concat(
               ' COLLATE ' || nullif(nullif(attcollation, 0), '"default"'::regcollation)::regcollation,
               ' GENERATED ALWAYS AS (' || pg_get_expr(adbin, adrelid) || ') '
                   || CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END) END
    FROM pg_attribute
         LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum AND attgenerated <> ''
    WHERE attrelid = target AND attnum > 0 AND NOT attisdropped
  UNION ALL
    SELECT CASE contype WHEN 'c' THEN 'c' ELSE 'k' END::"char", oid, conname, convalidated, '',
           CASE WHEN with_definitions THEN pg_get_constraintdef(oid) END
    FROM pg_constraint WHERE conrelid = target AND contype IN ('c', 'p', 'u', 'x')
  UNION ALL
    SELECT 'i', indexrelid, relname, indisunique, '',
           CASE WHEN with_definitions THEN
               substr(pg_get_indexdef(indexrelid),
                      length(format('CREATE %sINDEX %I ON ONLY %s ', CASE WHEN indisunique THEN 'UNIQUE ' END,
                                    relname, target::regclass)) + 1) END
    FROM pg_index JOIN pg_class c ON c.oid = indexrelid
    WHERE indrelid = target
      AND NOT EXISTS (SELECT FROM pg_constraint
                      WHERE conrelid = target AND conindid = indexrelid AND contype IN ('p', 'u', 'x'))
$$;

-- The parts of each column's definition, for SHOW CREATE.
CREATE FUNCTION distbucket.column_definitions(target oid)
    RETURNS TABLE (number smallint, name name, type text, type_oid oid, not_null boolean,
                   options text, generation text)
    STABLE LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT attnum, attname,
           coalesce(serial, format_type(atttypid, atttypmod)), atttypid, attnotnull,
           concat(CASE attcompression WHEN 'p' THEN ' COMPRESSION pglz' WHEN 'l' THEN ' COMPRESSION lz4' END,
                  CASE WHEN attcollation <> typcollation THEN ' COLLATE ' || attcollation::regcollation END),
           CASE WHEN attidentity <> '' THEN
                    format(' GENERATED %s AS IDENTITY (START %s INCREMENT %s MINVALUE %s MAXVALUE %s CACHE %s%s)',
                           CASE attidentity WHEN 'a' THEN 'ALWAYS' ELSE 'BY DEFAULT' END, seqstart,
                           seqincrement, seqmin, seqmax, seqcache, CASE WHEN seqcycle THEN ' CYCLE' END)
                WHEN attgenerated <> '' THEN
                    format(' GENERATED ALWAYS AS (%s) %s', expression,
                           CASE attgenerated WHEN 's' THEN 'STORED' ELSE 'VIRTUAL' END)
                WHEN serial IS NULL AND expression IS NOT NULL THEN format(' DEFAULT (%s)', expression)
                ELSE '' END
    FROM pg_attribute
         JOIN pg_type t ON t.oid = atttypid
         LEFT JOIN pg_attrdef ON adrelid = attrelid AND adnum = attnum
         LEFT JOIN LATERAL (
             SELECT s.* FROM pg_depend JOIN pg_sequence s ON seqrelid = objid
             WHERE classid = 'pg_class'::regclass AND refclassid = classid
               AND refobjid = attrelid AND refobjsubid = attnum LIMIT 1) owned ON true,
         pg_get_expr(adbin, adrelid) expression,
         LATERAL (SELECT CASE WHEN attnotnull AND expression = format('nextval(%L::regclass)', seqrelid::regclass)
                         THEN CASE typname WHEN 'int2' THEN 'smallserial' WHEN 'int4' THEN 'serial'
                                           WHEN 'int8' THEN 'bigserial' END END) shorthand (serial)
    WHERE attrelid = target AND attnum > 0 AND NOT attisdropped
    ORDER BY attnum
$$;

-- Is the program connected here, or is the given backend still sending statements?
CREATE FUNCTION distbucket.restore_is_running(program text, backend integer) RETURNS boolean
    LANGUAGE sql SET search_path = pg_catalog, pg_temp AS $$
    SELECT EXISTS (
        SELECT FROM pg_stat_activity
        WHERE datname = current_database()
          AND (application_name = program
               OR pid = backend AND query ~* E'^\\s*(--[^\n]*\n\\s*)*(CREATE|ALTER|GRANT|REVOKE|COMMENT|REFRESH)'
                  AND (state <> 'idle' OR state_change > clock_timestamp() - interval '1 second')))
$$;

--
-- Views. Each shows only tables that the user has some privilege on.
--

CREATE FUNCTION distbucket.is_visible(oid) RETURNS boolean
    STABLE STRICT LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_is_visible';
CREATE FUNCTION distbucket.list_layouts() RETURNS SETOF regclass
    STABLE ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_list_layouts';
CREATE FUNCTION distbucket.describe_layout(regclass)
    RETURNS TABLE (scheme text, keys text[], buckets integer, partition_keys text[], advice text)
    STABLE STRICT ROWS 1 LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_describe_layout';
CREATE FUNCTION distbucket.list_buckets(regclass)
    RETURNS TABLE (partition text, bucket integer, relation regclass, rows bigint, bytes bigint,
                   heap_bytes bigint, bounds text, server text)
    STABLE STRICT ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_list_buckets';
CREATE FUNCTION distbucket.list_materialized()
    RETURNS TABLE (table_name regclass, refresh_mode text, mode_reason text, freshness interval,
                   status text, data_timestamp timestamptz, next_refresh timestamptz, fresh boolean,
                   reason text, last_error text, view oid)
    STABLE ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_list_materialized';
CREATE FUNCTION distbucket.list_progress()
    RETURNS TABLE (pid integer, table_name regclass, phase text, rows_done bigint, rows_total bigint)
    ROWS 10 LANGUAGE c AS 'MODULE_PATHNAME', 'distbucket_list_progress';

CREATE VIEW distbucket.buckets AS
SELECT table_name, partition, bucket, relation, bounds, rows, bytes, server
FROM distbucket.list_layouts() table_name, distbucket.list_buckets(table_name);

CREATE VIEW distbucket.tables AS
SELECT table_name, scheme, keys, buckets, partition_keys, total_bytes, skew, advice
FROM distbucket.list_layouts() table_name,
     distbucket.describe_layout(table_name),
     LATERAL (SELECT coalesce(sum(bytes), 0)::bigint AS total_bytes,
                     round(max(heap_bytes) / nullif(avg(heap_bytes), 0), 2) AS skew
              FROM (SELECT sum(bytes) AS bytes, sum(heap_bytes) AS heap_bytes
                    FROM distbucket.list_buckets(table_name)
                    GROUP BY coalesce(bucket, relation::oid::bigint)) by_bucket) sizes;

CREATE VIEW distbucket.materialized_tables AS
SELECT table_name, refresh_mode, mode_reason, freshness, status, data_timestamp,
       clock_timestamp() - data_timestamp AS staleness, next_refresh, fresh, reason, last_error,
       pg_get_viewdef(view) AS definition
FROM distbucket.list_materialized();

CREATE VIEW distbucket.refresh_history WITH (security_barrier) AS
SELECT table_id::regclass AS table_name, started_at, duration, kind, rows_inserted, rows_deleted, error
FROM distbucket.refresh_runs
WHERE distbucket.is_visible(table_id);

CREATE VIEW distbucket.progress AS
SELECT * FROM distbucket.list_progress();

CREATE VIEW distbucket.leftovers WITH (security_barrier) AS
SELECT srvname::text AS server, schema_name, table_name, owner_id::regrole AS owner
FROM distbucket.leftover_tables JOIN pg_foreign_server s ON s.oid = server_id
WHERE pg_has_role(owner_id, 'USAGE');

-- The installer's default privileges must not open these to anyone.
DO $$
DECLARE
    grantee text;
BEGIN
    FOR grantee IN
        SELECT DISTINCT CASE acl.grantee WHEN 0 THEN 'PUBLIC' ELSE acl.grantee::regrole::text END
        FROM pg_class, aclexplode(relacl) acl
        WHERE relnamespace = 'distbucket'::regnamespace AND acl.grantee <> relowner
    LOOP
        EXECUTE 'REVOKE ALL ON ALL TABLES IN SCHEMA distbucket FROM ' || grantee;
    END LOOP;
END
$$;
GRANT SELECT ON distbucket.buckets, distbucket.tables, distbucket.materialized_tables,
                distbucket.refresh_history, distbucket.progress, distbucket.leftovers TO PUBLIC;
GRANT EXECUTE ON ALL ROUTINES IN SCHEMA distbucket TO PUBLIC;
