-- A cast takes a column of a domain as it is. The ranges on that column are those of its base type.
\i test/lib/verify.sql
SET TimeZone = 'Asia/Tokyo';
SET distbucket.debug_clock = '2030-01-02 12:00';
CREATE DOMAIN amount AS int CHECK (VALUE > 0);
CREATE DOMAIN instant AS timestamptz NOT NULL;
CREATE DOMAIN later_instant AS instant CHECK (VALUE > '2030-01-01');
CREATE DOMAIN local_time AS timestamp;
CREATE DOMAIN calendar_day AS date;
CREATE TABLE sales (amount amount, at later_instant, here local_time, day calendar_day);
INSERT INTO sales SELECT i, at, at, at
FROM generate_series(1, 30) i, LATERAL (SELECT '2030-01-01'::timestamptz + i * interval '5 hours') moment (at);

CREATE MATERIALIZED TABLE large REFRESH_MODE = CONTINUOUS AS SELECT amount FROM sales WHERE amount > (SELECT avg(amount) FROM sales);
CREATE MATERIALIZED TABLE today REFRESH_MODE = CONTINUOUS AS SELECT amount FROM sales WHERE at::date = current_date;
CREATE MATERIALIZED TABLE past REFRESH_MODE = CONTINUOUS AS SELECT amount FROM sales WHERE here::timestamptz < now() OR day::timestamp < localtimestamp;
CREATE MATERIALIZED TABLE by_date REFRESH_MODE = CONTINUOUS AS SELECT at::date, array_agg(amount ORDER BY amount) FROM sales GROUP BY 1;
CREATE MATERIALIZED TABLE by_week REFRESH_MODE = CONTINUOUS AS SELECT date_trunc('week', day), array_agg(amount ORDER BY amount) FROM sales GROUP BY 1;
DELETE FROM sales WHERE amount IN (1, 2, 3, 4, 11, 29);
SET distbucket.debug_clock = '2030-01-04 01:00';
CALL distbucket.catch_up('today');
CALL distbucket.catch_up('past');
SELECT ARRAY(TABLE today ORDER BY 1), ARRAY(SELECT amount FROM sales WHERE at::date = '2030-01-04' ORDER BY 1);
SELECT ARRAY(TABLE past ORDER BY 1), ARRAY(SELECT amount FROM sales WHERE day <= '2030-01-04' ORDER BY 1);
SELECT DISTINCT kind FROM distbucket.refresh_history WHERE rows_deleted > 0;
DROP TABLE today, past;
SELECT verify();
