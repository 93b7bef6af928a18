# A query sees all of a refresh that adds partitions, however old its plan. The rows of "parted"
# always sum to zero, but each refresh changes a partition that exists and fills one that is new.

setup
{
	CREATE TABLE source AS SELECT 0 AS a, 0 AS b, 0 AS n;
	CREATE MATERIALIZED TABLE parted PARTITIONED BY (a, b) REFRESH_MODE = FULL AS TABLE source;
	CREATE MATERIALIZED TABLE empty PARTITIONED BY (a) REFRESH_MODE = FULL
		AS SELECT * FROM source WHERE n > 0;

	CREATE FUNCTION pause() RETURNS int LANGUAGE sql AS 'SELECT 0 FROM pg_advisory_xact_lock_shared(1)';
	-- The planner calls the one before it lists the partitions, and the other afterwards.
	CREATE FUNCTION when_folded() RETURNS int IMMUTABLE LANGUAGE plpgsql AS 'BEGIN RETURN pause(); END';
	CREATE FUNCTION when_costed() RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN pause(); END';
	CREATE FUNCTION in_sql(int) RETURNS text LANGUAGE sql
		AS $$ SELECT count(*) || ' rows, sum ' || sum(n) FROM parted WHERE a >= $1 $$;
	CREATE FUNCTION in_plpgsql() RETURNS text LANGUAGE plpgsql
		AS $$ BEGIN RETURN (SELECT count(*) || ' rows, sum ' || sum(n) FROM parted); END $$;
	CREATE FUNCTION inlined() RETURNS SETOF parted STABLE LANGUAGE sql AS 'TABLE parted';
	CREATE FUNCTION part() RETURNS text LANGUAGE sql
		AS $$ SELECT relid::text FROM pg_partition_tree('parted') WHERE level = 1 $$;
}
teardown
{
	DROP FUNCTION pause, when_folded, when_costed, in_sql, in_plpgsql, inlined, part;
	DROP TABLE parted, empty, source;
}

session reader
step planned { SELECT count(*), sum(n) FROM parted WHERE n >= when_costed() - 1; }
step planned_empty { SELECT count(*), sum(n) FROM empty WHERE n >= when_folded(); }
step planned_inline { SELECT count(*), sum(n) FROM inlined() WHERE n >= when_costed() - 1; }
step planned_subquery { SELECT (SELECT sum(n) FROM parted WHERE n >= when_costed() - 1); }
step planned_part
{
	DO $$
	DECLARE
		total int;
	BEGIN
		EXECUTE format('SELECT sum(n) FROM %s WHERE n >= when_costed() - 1', part()) INTO total;
		RAISE NOTICE 'sum %', total;
	END $$;
}
step rerun { SELECT in_sql(CASE i WHEN 2 THEN pause() ELSE 0 END), in_plpgsql() FROM generate_series(1, 3) i; }
step prepare { BEGIN; PREPARE total AS SELECT count(*), sum(n) FROM parted; EXECUTE total; }
step execute { EXECUTE total; }
step commit { DEALLOCATE total; COMMIT; }

session writer
step hold { SELECT FROM pg_advisory_lock(1); }
step release { SELECT FROM pg_advisory_unlock(1); }
step new_top { INSERT INTO source VALUES (0, 0, -1), (1, 0, 1); }
step new_lower { INSERT INTO source VALUES (0, 0, -1), (0, 1, 1); }
step refresh { ALTER MATERIALIZED TABLE parted REFRESH; ALTER MATERIALIZED TABLE empty REFRESH; }
step refresh_prepared { BEGIN; ALTER MATERIALIZED TABLE parted REFRESH; PREPARE TRANSACTION 'refresh'; }
step commit_prepared { COMMIT PREPARED 'refresh'; }

# The refresh commits between a query's planning and its snapshot.
permutation hold planned new_top refresh release
permutation hold planned new_lower refresh release
permutation hold planned_empty new_top refresh release
permutation hold planned_inline new_top refresh release
permutation hold planned_subquery new_top refresh release
permutation hold planned_part new_lower refresh release

# Functions run their plans again, under new snapshots.
permutation hold rerun new_top refresh release

# A transaction that has its locks reads no invalidations.
permutation prepare new_top refresh_prepared execute commit_prepared execute commit
