-- An operator gives up after an earlier one has updated its store. The full refresh that follows
-- starts from that store, and so does the next incremental one.
\i test/lib/verify.sql
RESET distbucket.full_refresh_fallback;
CREATE TABLE rates AS SELECT region, 1 AS rate FROM generate_series(0, 2) region;
CREATE TABLE visits AS SELECT n, n % 3 AS region FROM generate_series(1, 12000) n;
ANALYZE rates, visits;
CREATE MATERIALIZED TABLE priced REFRESH_MODE = CONTINUOUS
    AS SELECT n, total
       FROM visits JOIN (SELECT region, sum(rate) AS total FROM rates GROUP BY region) totals USING (region);
SELECT verify();
UPDATE rates SET rate = 2;
SELECT verify();
INSERT INTO rates VALUES (0, 5);
SELECT verify();
