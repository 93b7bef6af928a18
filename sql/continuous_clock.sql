-- Windows on the clock: rows enter and leave a CONTINUOUS table as time passes, with no write.
\i test/lib/verify.sql
SET TimeZone = 'Europe/Berlin';
SET distbucket.debug_clock = '2030-03-28 12:00+00';

-- The rows are 50 minutes apart, around both changes of daylight saving time.
CREATE TABLE users (id int PRIMARY KEY, seen timestamptz, patience interval);
CREATE TABLE events (id int PRIMARY KEY, who int, at timestamptz, local timestamp, day date, epoch bigint);
INSERT INTO users SELECT i, timestamptz '2030-03-27 00:00+00' + i * interval '19 hours', i * interval '5 hours' FROM generate_series(0, 7) i;
INSERT INTO events
SELECT row_number() OVER (), i % 7, at, at AT TIME ZONE 'UTC', at, extract(epoch FROM at)
FROM unnest('{2030-03-26 00:00+00, 2030-10-23 00:00+00}'::timestamptz[]) start, generate_series(0, 220) i,
     LATERAL (SELECT start + i * interval '50 minutes') t (at);
INSERT INTO events VALUES (-1, 1, NULL, NULL, NULL), (-2, 2, 'infinity', 'infinity', 'infinity'), (-3, 3, '-infinity', '-infinity', '-infinity');
CREATE INDEX ON events (at);
CREATE INDEX ON events (local);
CREATE INDEX ON events (day);

CREATE TABLE queries (name text, query text);
INSERT INTO queries VALUES
    ('last_day', $$SELECT id FROM events WHERE at > now() - interval '1 day'$$),
    ('around', $$SELECT who, count(*) FROM events WHERE at BETWEEN now() - interval '2 hours' AND current_timestamp + interval '1 day' GROUP BY 1$$),
    ('whole_days', $$SELECT id FROM events WHERE date_trunc('day', now()) - interval '2 days' <= at AND who < 3$$),
    ('today', $$SELECT id FROM events WHERE day = current_date$$),
    ('other_days', $$SELECT count(*) FROM events WHERE at::date <> current_date$$),
    ('two_days', $$SELECT id FROM events WHERE day IN (current_date, current_date - 1)$$),
    ('date_to_instant', $$SELECT id FROM events WHERE day < now()$$),
    ('local_to_instant', $$SELECT id FROM events WHERE local <= now()$$),
    ('instant_to_local', $$SELECT id FROM events WHERE at >= localtimestamp - interval '24 hours'$$),
    ('local_to_local', $$SELECT id FROM events WHERE local < localtimestamp(0)$$),
    ('bucket', $$SELECT id FROM events WHERE date_trunc('day', at) > now() - interval '1 day'$$),
    ('expiry', $$SELECT id FROM events WHERE at + interval '1 day 1 hour' > now()$$),
    ('age', $$SELECT id FROM events WHERE id > 0 AND now() - at < interval '1 day'$$),
    ('age_in_days', $$SELECT id FROM events WHERE id > 0 AND 1 >= current_date - day$$),
    ('epoch', $$SELECT id FROM events WHERE epoch > extract(epoch FROM now())::bigint - 7200$$),
    ('null_bound', $$SELECT id FROM events WHERE (day >= nullif(current_date, '2030-03-31')) IS NOT FALSE$$),
    ('no_column', $$SELECT id FROM users WHERE extract(dow FROM now()) = 0$$),
    ('filter', $$SELECT who, count(*) FILTER (WHERE at > now() - interval '1 day'), max(CASE WHEN at < now() THEN id END) FROM events GROUP BY 1$$),
    ('recomputed', $$SELECT who, percentile_disc(0.5) WITHIN GROUP (ORDER BY id) FILTER (WHERE at < now()) FROM events GROUP BY 1$$),
    ('rollup', $$SELECT who, day, count(*) FILTER (WHERE at < now()) FROM events GROUP BY ROLLUP (who, day) HAVING day IS NULL OR day > current_date$$),
    ('having', $$SELECT day, count(*) FROM events GROUP BY day HAVING max(at) > now() AND day < current_date + 2$$),
    ('on', $$SELECT u.id, count(e.id) FROM users u LEFT JOIN events e ON who = u.id AND at > now() AND seen < now() GROUP BY 1$$),
    ('full', $$SELECT u.id AS u, e.id FROM users u FULL JOIN events e ON e.id = u.id * 20 AND at > now()$$),
    ('null_row', $$SELECT u.id FROM users u LEFT JOIN events e ON e.id = u.id * 100 WHERE coalesce(at, '2030-03-31') > now()$$),
    ('empty_array', $$SELECT u.id FROM users u LEFT JOIN events e ON e.id = u.id * 100 WHERE day <> ALL (array_remove(ARRAY[current_date], '2030-03-31'))$$),
    ('two_inputs', $$SELECT e.id FROM users u JOIN events e ON who = u.id WHERE at + patience > now()$$),
    ('churned', $$SELECT id FROM users u WHERE NOT EXISTS (SELECT FROM events WHERE who = u.id AND at BETWEEN now() - interval '3 hours' AND now() OR seen > now())$$),
    ('correlated_having', $$SELECT id FROM users u WHERE EXISTS (SELECT FROM events WHERE who = u.id AND id > 0 HAVING min(at) < now() - interval '3 days')$$),
    ('recursive', $$WITH RECURSIVE r (id) AS (SELECT 0 UNION SELECT u.id FROM r JOIN users u ON u.id = r.id + 1 WHERE seen < now()) TABLE r$$),
    ('recursive_row', $$WITH RECURSIVE r (at) AS (SELECT seen FROM users UNION ALL SELECT at + interval '30 days' FROM r WHERE at < now()) TABLE r$$),
    ('nested', $$SELECT * FROM (SELECT who, min(at) FROM events WHERE at > now() GROUP BY 1) s WHERE min < now() + interval '3 hours' ORDER BY 1 LIMIT 3$$);
\set ECHO none
SELECT format('CREATE MATERIALIZED TABLE %I REFRESH_MODE = CONTINUOUS AS %s', name, query) FROM queries \gexec
\set ECHO all

-- Moves the clock. Returns the tables that were refreshed in full, or differ from their queries
-- with that time written in. Those use no index, which can miss local times that do not exist.
CREATE FUNCTION move_to(clock timestamptz) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    began timestamptz := clock_timestamp();
    name text;
    query text;
    differs boolean;
    faults text[];
BEGIN
    PERFORM set_config('distbucket.debug_clock', clock::text, false);
    FOR name, query IN TABLE queries LOOP
        CALL distbucket.catch_up(quote_ident(name));
        query := regexp_replace(query, 'now\(\)|current_timestamp', format('%L::timestamptz', clock), 'g');
        query := regexp_replace(query, 'localtimestamp(\(0\))?', format('%L::timestamp\1', clock), 'g');
        query := replace(query, 'current_date', format('%L::date', clock));
        SET enable_indexscan = off; SET enable_bitmapscan = off;
        EXECUTE format('SELECT EXISTS ((TABLE %1$I EXCEPT ALL (%2$s)) UNION ALL ((%2$s) EXCEPT ALL TABLE %1$I))', name, query) INTO differs;
        RESET enable_indexscan; RESET enable_bitmapscan;
        IF differs THEN
            faults := faults || name;
        END IF;
    END LOOP;
    faults := faults || ARRAY(SELECT table_name || ': ' || reason FROM distbucket.refresh_history WHERE started_at >= began AND kind <> 'incremental');
    RETURN coalesce(nullif(array_to_string(faults, ', '), ''), 'ok');
END $$;
SET jit = off;

-- Time passes, onto a row and over midnight; then through the hour that is skipped, and a day later.
SELECT clock, move_to(clock::timestamptz) FROM unnest(ARRAY['2030-03-28 12:50+00', '2030-03-28 23:00+00', '2030-03-31 00:45+00',
    '2030-03-31 01:10+00', '2030-03-31 01:55+00', '2030-04-01 00:40+00', '2030-04-01 01:05+00']) clock;

-- Rows change while they cross, and the clock is set back.
UPDATE events SET at = at + interval '1 day', local = local - interval '1 day', day = day + 1 WHERE id % 5 = 0;
DELETE FROM events WHERE id % 11 = 0;
UPDATE users SET seen = seen - interval '1 day' WHERE id % 2 = 0;
SELECT move_to('2030-03-29 07:00+00');

-- A pause of months, and the hour that comes twice, in which the local time goes back.
SELECT clock, move_to(clock::timestamptz) FROM unnest(ARRAY['2030-10-27 00:50+00', '2030-10-27 01:10+00', '2030-10-28 01:30+00']) clock;

-- A refresh that is rolled back leaves the table's clock where it was.
BEGIN;
SELECT move_to('2030-10-24 00:00+00');
ROLLBACK;
SELECT move_to('2030-10-25 00:00+00');

-- What a change costs.
SELECT distbucket.explain_refresh('having');
SELECT distbucket.explain_refresh('two_days');
SELECT distbucket.explain_refresh('two_inputs');

-- Only a superuser can move the clock.
CREATE ROLE regress_clock_user;
SET ROLE regress_clock_user;
SET distbucket.debug_clock = '2000-01-01';
RESET ROLE;
DROP ROLE regress_clock_user;

-- Otherwise it is the time of the refresh's snapshot, even in a transaction that began earlier.
RESET distbucket.debug_clock;
CREATE TABLE alarms (at timestamptz);
CREATE MATERIALIZED TABLE rung REFRESH_MODE = CONTINUOUS AS SELECT count(*) FROM alarms WHERE at <= now();
BEGIN;
INSERT INTO alarms VALUES (clock_timestamp()), (now() + interval '1 day');
CALL distbucket.catch_up('rung');
COMMIT;
TABLE rung;

-- A FULL table on the clock is not skipped for having unchanged sources.
CREATE MATERIALIZED TABLE rung_in_full REFRESH_MODE = FULL AS SELECT count(*) FROM alarms WHERE at <= now();
CALL distbucket.catch_up('rung_in_full');
CALL distbucket.catch_up('rung_in_full');
SELECT DISTINCT kind FROM distbucket.refresh_history WHERE table_name = 'rung_in_full'::regclass;

-- Outside a condition, the clock would change every row at every refresh.
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT now() - at AS age FROM alarms;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT max(current_date - at::date) FROM alarms;
CREATE MATERIALIZED TABLE refused REFRESH_MODE = CONTINUOUS AS SELECT at FROM alarms WHERE at < clock_timestamp();

-- A date formatter keeps the days that the query no longer yields, unless the mode says otherwise.
CREATE MATERIALIZED TABLE daily PARTITIONED BY (ds) WITH ('partition.fields.ds.date-formatter' = 'yyyy-MM-dd')
    FRESHNESS = INTERVAL '1' MINUTE AS SELECT at::date AS ds, count(*) FROM alarms WHERE at >= current_date GROUP BY 1;
SELECT refresh_mode, mode_reason FROM distbucket.materialized_tables WHERE table_name = 'daily'::regclass;
