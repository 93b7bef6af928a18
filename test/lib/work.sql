\set ECHO none
-- Counts what a refresh reads. Include it after verify.sql.
RESET distbucket.full_refresh_fallback;
-- A parallel worker's reads would be missing from this backend's counters.
SET max_parallel_workers_per_gather = 0;

CREATE PROCEDURE keep(query text) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'CREATE MATERIALIZED TABLE kept REFRESH_MODE = CONTINUOUS AS ' || query;
END $$;

-- PostgreSQL's counts for the sources, and for the table with its stores. A row is one that a
-- sequential scan returns, or an index entry. The logs, which are read whole, are left out.
CREATE VIEW counters AS
WITH heaps (oid, is_source) AS (
    SELECT oid, relname !~ '^(kept|distbucket_)' FROM pg_class
    WHERE relnamespace = 'public'::regnamespace AND relkind = 'r'
       OR relname ~ ('^distbucket_' || to_regclass('kept')::oid || '_') AND relkind = 'm')
SELECT sum(pg_stat_get_xact_tuples_returned(oid)) FILTER (WHERE is_source) AS source_rows,
       sum(pg_stat_get_xact_blocks_fetched(oid)) FILTER (WHERE is_source) AS source_pages,
       sum(pg_stat_get_xact_tuples_returned(oid)) FILTER (WHERE NOT is_source) AS stored_rows
FROM (TABLE heaps UNION ALL SELECT indexrelid, is_source FROM heaps JOIN pg_index ON indrelid = oid) relations;

-- Makes the change and refreshes "kept". Returns "ok" if the refresh was incremental, right, and within bounds:
--   source_rows    Rows of the sources, counting those that the change has deleted. Each may cost a page.
--   lookups        Descents of a source's index. Each may cost three pages.
--   stored_rows    Rows of the stores and of the table. One that changes is usually read in both.
--   planned_joins  Merge joins on a source that PostgreSQL's planner costs, in either direction. It may
--                  look up both ends of both indexes, so each adds four rows and four lookups.
--   writes         Whether the table's rows change.
CREATE FUNCTION reads(change text, source_rows int, lookups int, stored_rows int,
                      planned_joins int = 0, writes boolean = true)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    before counters;
    after counters;
    run distbucket.refresh_history;
    faults text;
BEGIN
    source_rows := source_rows + 4 * planned_joins;
    lookups := lookups + 4 * planned_joins;
    EXECUTE change;
    SELECT * INTO before FROM counters;
    CALL distbucket.catch_up('kept');
    SELECT * INTO after FROM counters;
    SELECT * INTO STRICT run FROM distbucket.refresh_history WHERE table_name = 'kept'::regclass ORDER BY started_at DESC LIMIT 1;
    SELECT string_agg('too many ' || what, ', ') INTO faults
    FROM (VALUES ('source rows', after.source_rows - before.source_rows, source_rows),
                 ('source pages', after.source_pages - before.source_pages, source_rows + 3 * lookups),
                 ('stored rows', after.stored_rows - before.stored_rows, stored_rows)) counts (what, actual, bound)
    WHERE (actual <= bound) IS NOT TRUE;
    RETURN coalesce(nullif(concat_ws('; ', faults, nullif(run.kind, 'incremental') || ' refresh',
                                     CASE WHEN (run.rows_inserted + run.rows_deleted > 0) <> writes THEN 'wrong number of writes' END,
                                     'WRONG: ' || difference('kept')), ''), 'ok');
END $$;
\set ECHO all
