-- Runs each query that raised an internal error again, on a server without distbucket. Those that
-- do not raise the same error here go to out/ours.txt.
CREATE TEMP TABLE log (entry json);
\copy log FROM out/queries.json (FORMAT csv, QUOTE E'\x01', DELIMITER E'\x02')

CREATE FUNCTION pg_temp.error_of(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE query;
    RAISE 'none';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;

CREATE TEMP TABLE errors AS
SELECT entry ->> 'state_code' AS state, entry ->> 'message' AS message, entry ->> 'statement' AS query
FROM log WHERE entry ->> 'error_severity' = 'ERROR';
CREATE TEMP TABLE internal AS
SELECT *, translate(message, '0123456789', '') IS NOT DISTINCT FROM
          translate(pg_temp.error_of(query), '0123456789', '') AS is_stock
FROM errors WHERE state LIKE 'XX%';

SELECT format('%s succeeded, %s ran past sqlsmith''s one second, %s had an internal error',
              :queries - count(*), count(*) FILTER (WHERE state = '57014'), count(*) FILTER (WHERE state LIKE 'XX%'))
FROM errors;
SELECT format('PostgreSQL''s own, %s times: %s', count(*), min(message))
FROM internal WHERE is_stock GROUP BY translate(message, '0123456789', '');
SELECT format(E'%s\n%s\n', message, query) FROM internal WHERE NOT is_stock ORDER BY length(query) \g out/ours.txt
