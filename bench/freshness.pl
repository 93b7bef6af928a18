# From a commit to its arrival in a FULL table over a million rows: the freshness -> the longest wait.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

load_orders(1_000_000);
report 'Longest wait of some 400 commits', 's', 2, sql(<<~'SQL'), 'at most 1';
	CREATE MATERIALIZED TABLE daily FRESHNESS = INTERVAL '2' SECOND REFRESH_MODE = FULL
	    AS SELECT day, count(*), sum(amount), max(id) FROM orders GROUP BY day;
	CREATE TEMP TABLE waits (id bigint, committed timestamptz, seen timestamptz);
	DO $$
	BEGIN
	    FOR step IN 1 .. 4500 LOOP
	        IF step % 10 = 0 AND step <= 4000 THEN
	            INSERT INTO orders VALUES (2000000 + step, 1, '2030-01-01', 1, 'new');
	            INSERT INTO waits VALUES (2000000 + step, clock_timestamp());
	        END IF;
	        COMMIT;
	        UPDATE waits SET seen = clock_timestamp() WHERE seen IS NULL AND id <= (SELECT max(max) FROM daily);
	        PERFORM pg_sleep(0.005);
	    END LOOP;
	END $$;
	SELECT extract(epoch FROM max(coalesce(seen, clock_timestamp()) - committed)) FROM waits;
	DROP MATERIALIZED TABLE daily;
	SQL
