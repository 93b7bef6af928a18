\set ECHO none
-- What the tests of CONTINUOUS tables share.
\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
SET distbucket.full_refresh_fallback = off;

-- The rows, as text, that the table has too many of or lacks. Null if it equals its query.
CREATE FUNCTION public.difference(target regclass) RETURNS text STABLE LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE format($query$
        SELECT string_agg(format('%%s x %%s', surplus, content), ', ' ORDER BY content)
        FROM (SELECT content, sum(weight) AS surplus
              FROM (SELECT ROW(t.*)::text, 1 FROM %s t
                    UNION ALL SELECT ROW(q.*)::text, -1 FROM (%s) q) both_sides (content, weight)
              GROUP BY content HAVING sum(weight) <> 0) unmatched
        $query$, target,
        (SELECT rtrim(definition, ';') FROM distbucket.materialized_tables WHERE table_name = target))
    INTO result;
    RETURN result;
END $$;

-- Catches every CONTINUOUS table up. Returns "ok" if each then equals its query and, unless a full
-- refresh is allowed, got there incrementally.
CREATE FUNCTION public.verify(allow_full boolean DEFAULT false) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    targets regclass[] := ARRAY(SELECT table_name FROM distbucket.materialized_tables
                                WHERE refresh_mode = 'CONTINUOUS' ORDER BY table_name::oid);
    target regclass;
    kinds text;
    faults text[];
BEGIN
    FOREACH target IN ARRAY targets LOOP
        CALL distbucket.catch_up(target);
        kinds := (SELECT string_agg(DISTINCT kind, ' and ') FROM distbucket.refresh_history
                  WHERE table_name = target AND started_at >= began);
        IF kinds IS DISTINCT FROM 'incremental' AND NOT allow_full THEN
            faults := faults || format('%s: %s refresh', target, coalesce(kinds, 'no'));
        END IF;
        faults := faults || (target || ' is WRONG: ' || public.difference(target));
    END LOOP;
    RETURN CASE WHEN targets = '{}' THEN 'no CONTINUOUS table'
                ELSE coalesce(nullif(array_to_string(faults, E'\n'), ''), 'ok') END;
END $$;

-- The tables that do not equal their queries. As difference is stable, one snapshot serves all. Else
-- a table could pass against its old upstream table, and that one once it has been refreshed.
CREATE VIEW public.lagging AS
SELECT table_name, difference FROM distbucket.materialized_tables, public.difference(table_name) WHERE difference IS NOT NULL;

-- The change logs and helper state.
CREATE VIEW public.helpers AS
SELECT oid::regclass AS relation FROM pg_class WHERE relname ~ '^distbucket_((log|store)_)?[0-9]' AND relkind = 'm';
\set ECHO all
