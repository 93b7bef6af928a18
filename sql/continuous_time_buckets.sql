-- A recomputed group whose key is a time bucket gets all its rows, in every time zone.
\i test/lib/verify.sql
-- Other styles print a zone by an abbreviation, which may be read back as another.
SET DateStyle = ISO;
CREATE TABLE events (id int, at timestamptz, local timestamp, day date);
CREATE INDEX ON events (at);
CREATE INDEX ON events (local);
CREATE INDEX ON events (day);
CREATE TABLE keys (key text);
INSERT INTO keys VALUES
    ($$date_trunc('hour', at)$$), ($$date_trunc('day', at)$$), ($$date_trunc('WEEK', at)$$), ($$date_trunc('month', at)$$),
    ($$date_trunc('day', at, 'America/Havana')$$), ($$date_trunc('day', at AT TIME ZONE 'America/Havana')$$),
    ($$date_trunc('hour', at::timestamp)$$), ($$date_trunc('day', at)::date$$), ($$at::date$$),
    ($$date_bin('90 minutes', at, '2015-01-01')$$), ($$date_bin('1 day', local, '2015-01-01 03:00')$$),
    ($$date_trunc('quarter', local)$$), ($$local::date$$), ($$date_trunc('day', local::timestamptz)$$),
    ($$date_trunc('day', day)$$), ($$date_trunc('day', at - interval '1 day 4 hours')$$);

-- Makes a table for each key, with rows for a day and a half on each side of a change of the zone's
-- clock, and deletes a row from each group. Half of the tables have the key computed in a subquery.
CREATE FUNCTION try(zone text, change timestamptz) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    key text;
    number int;
    result text;
BEGIN
    PERFORM set_config('TimeZone', zone, true);
    INSERT INTO events SELECT i, at, at AT TIME ZONE 'UTC', at
    FROM generate_series(-144, 144) i, LATERAL (SELECT change + i * interval '15 minutes') t (at);
    INSERT INTO events SELECT i, at::timestamptz, at::timestamp, at::date FROM unnest('{infinity, -infinity, NULL}'::text[]) at, generate_series(0, 1) i;
    FOR key, number IN SELECT *, row_number() OVER () FROM keys LOOP
        EXECUTE format('CREATE MATERIALIZED TABLE t%s REFRESH_MODE = CONTINUOUS AS ', number) || format(
            CASE number % 2 WHEN 0 THEN 'SELECT %s AS key, array_agg(id ORDER BY id) FROM events GROUP BY 1'
                            ELSE 'SELECT key, array_agg(id ORDER BY id) FROM (SELECT %s AS key, id FROM events) s GROUP BY 1' END, key);
    END LOOP;
    DELETE FROM events WHERE id % 3 = 0;
    result := verify();
    RAISE EXCEPTION 'undo';
EXCEPTION WHEN raise_exception THEN
    RETURN result;
END $$;

SELECT what, try(zone, change::timestamptz) FROM (VALUES
    ('an hour is skipped', 'Europe/Berlin', '2019-03-31 01:00+00'),
    ('midnight comes twice', 'America/Havana', '2019-11-03 05:00+00'),
    ('midnight is skipped', 'America/Sao_Paulo', '2017-10-15 03:00+00'),
    ('the day before comes back', 'America/St_Johns', '2009-11-01 02:31+00'),
    ('half an hour comes twice', 'Australia/Lord_Howe', '2019-04-06 15:00+00'),
    ('a day is skipped', 'Pacific/Apia', '2011-12-30 10:00+00'),
    ('a day comes twice', 'Pacific/Kwajalein', '1969-09-30 13:00+00')) cases (what, zone, change);
