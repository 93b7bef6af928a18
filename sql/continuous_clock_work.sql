-- What a refresh reads as time passes, and to recompute a time bucket: a range of an ordinary index.
\i test/lib/verify.sql
\i test/lib/work.sql
SET TimeZone = 'Europe/Berlin';

-- A row every 10 minutes for 140 days, until the clock's start.
CREATE TABLE events (id int, at timestamptz, local timestamp, day date, week int) WITH (autovacuum_enabled = off);
INSERT INTO events SELECT i, at, at, at, i / 1008
FROM generate_series(1, 20160) i, LATERAL (SELECT timestamptz '2030-09-01 00:00' - i * interval '10 minutes') t (at);
ANALYZE events;

-- The queries here have no now() to compare with: continuous_clock tests their results.
ALTER FUNCTION difference RENAME TO difference_at_present;
CREATE FUNCTION difference(regclass) RETURNS text RETURN NULL;
CREATE FUNCTION move_to(clock text) RETURNS text RETURN format('SET distbucket.debug_clock = %L', clock);
SET distbucket.debug_clock = '2030-09-01 00:00';

CALL keep($$SELECT id % 3 AS kind, count(*) FROM events WHERE at > now() - interval '30 days' GROUP BY 1$$);
SELECT distbucket.explain_refresh('kept');
CREATE INDEX ON events (at);
CREATE INDEX ON events (local);
CREATE INDEX ON events (day);
-- Six rows leave; none does; six come back; and a write reads nothing.
SELECT reads(move_to('2030-09-01 01:00'), source_rows => 6, lookups => 1, stored_rows => 12);
SELECT reads(move_to('2030-09-01 01:05'), source_rows => 0, lookups => 1, stored_rows => 0, writes => false);
SELECT reads(move_to('2030-09-01 00:00'), source_rows => 6, lookups => 1, stored_rows => 12);
SELECT reads($$INSERT INTO events (id, at) VALUES (0, '2030-09-01')$$, source_rows => 0, lookups => 0, stored_rows => 4);
-- After a long pause, starting afresh is cheaper.
SET distbucket.debug_clock = '2030-10-01 00:00';
CALL distbucket.catch_up('kept');
SELECT kind, reason FROM distbucket.refresh_history ORDER BY started_at DESC LIMIT 1;
DROP MATERIALIZED TABLE kept;

-- Moves the clock by an hour within a day, and then by an hour over midnight.
CREATE FUNCTION passes(query text, within int, over int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    EXECUTE move_to('2030-09-01 22:30');
    CALL keep(query);
    result := reads(move_to('2030-09-01 23:30'), within, 2, 8, writes => within > 0);
    result := result || ', ' || reads(move_to('2030-09-02 00:30'), over, 2, 8);
    DROP TABLE kept;
    RETURN result;
END $$;
SELECT passes($$SELECT count(*) FROM events WHERE day >= current_date - 7$$, 0, 144);
SELECT passes($$SELECT count(*) FROM events WHERE day >= now() - interval '7 days'$$, 0, 144);
SELECT passes($$SELECT count(*) FROM events WHERE at::date > current_date - 7$$, 0, 144);
SELECT passes($$SELECT count(*) FROM events WHERE date_trunc('day', at) > now() - interval '7 days'$$, 0, 144);
SELECT passes($$SELECT count(*) FROM events WHERE local > now() - interval '7 days'$$, 6, 6);
SELECT passes($$SELECT count(*) FROM events WHERE now() - at < interval '7 days'$$, 6, 6);
SELECT passes($$SELECT count(*) FROM events WHERE at + interval '7 days' > now()$$, 6, 6);
SELECT passes($$SELECT count(*) FILTER (WHERE at > now() - interval '7 days') AS week,
                       sum(CASE WHEN at > now() - interval '2 days' THEN id END) FROM events$$, 12, 12);

-- In HAVING, the range is of the stored groups.
SET distbucket.debug_clock = '2030-09-01 00:00';
CALL keep($$SELECT id / 10 AS batch FROM events GROUP BY 1 HAVING max(at) < now() - interval '7 days'$$);
SELECT reads(move_to('2030-09-01 01:40'), source_rows => 0, lookups => 0, stored_rows => 2);
DROP MATERIALIZED TABLE kept;

-- A day has 144 rows, and an hour 6.
DROP FUNCTION difference;
ALTER FUNCTION difference_at_present RENAME TO difference;
CREATE FUNCTION recomputes(query text, source_rows int) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    result text;
BEGIN
    CALL keep(query);
    result := reads($change$UPDATE events SET id = id - 100000 WHERE at = '2030-08-10 12:00'$change$, source_rows + 1, 1, 8);
    DROP TABLE kept;
    RETURN result;
END $$;
SELECT recomputes($$SELECT date_trunc('day', at), array_agg(id ORDER BY id) FROM events GROUP BY 1$$, 144);
SELECT recomputes($$SELECT date_trunc('hour', at), array_agg(id ORDER BY id) FROM events GROUP BY 1$$, 6);
SELECT recomputes($$SELECT date_bin('1 hour', at, '2000-01-01'), array_agg(id ORDER BY id) FROM events GROUP BY 1$$, 7);
SELECT recomputes($$SELECT date_trunc('week', day), array_agg(id ORDER BY id) FROM events GROUP BY 1$$, 1008);
SELECT recomputes($$SELECT (at AT TIME ZONE 'Asia/Tokyo')::date AS day, array_agg(id ORDER BY id) FROM events GROUP BY 1$$, 144);
SELECT recomputes($$SELECT d, array_agg(id ORDER BY id) FROM (SELECT local::date AS d, id FROM events) s GROUP BY d$$, 144);

-- The advice is for the column, after those that are compared for equality.
DROP INDEX events_at_idx;
CALL keep($$SELECT at::date, week, percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FROM events GROUP BY 1, 2$$);
SELECT distbucket.explain_refresh('kept');
