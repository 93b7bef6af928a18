# Incremental refresh blocks neither readers nor writers, and takes each commit once, however late.

setup
{
	CREATE TABLE source AS SELECT 1 AS n;
	CREATE MATERIALIZED TABLE copied REFRESH_MODE = CONTINUOUS AS TABLE source;
	CREATE MATERIALIZED TABLE paired REFRESH_MODE = CONTINUOUS
		AS SELECT count(*), max(a.n + b.n) FROM source a, source b;
}
teardown { DROP TABLE copied, paired, source; }

session late
step begin_write { BEGIN; INSERT INTO source VALUES (2); }
step savepoints
{
	SAVEPOINT a; INSERT INTO source VALUES (3); RELEASE a;
	SAVEPOINT b; INSERT INTO source VALUES (4); ROLLBACK TO b; DELETE FROM source WHERE n = 1;
}
step prepare { PREPARE TRANSACTION 'late'; }
step commit_prepared { COMMIT PREPARED 'late'; }
step commit_write { COMMIT; }
step abort_write { ROLLBACK; }
step catch_up_own { SET distbucket.full_refresh_fallback = off; CALL distbucket.catch_up('copied'); }

session prompt
step write { INSERT INTO source VALUES (5); }

session one
setup { SET distbucket.full_refresh_fallback = off; }
step begin { BEGIN; }
step begin_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM copied; }
step catch_up { DO $$ BEGIN CALL distbucket.catch_up('copied'); CALL distbucket.catch_up('paired'); END $$; }
step commit { COMMIT; }
step abort { ROLLBACK; }

session two
setup { SET distbucket.full_refresh_fallback = off; }
step catch_up_too { CALL distbucket.catch_up('copied'); }
step read
{
	SELECT array(SELECT n FROM copied ORDER BY n) AS copied, count, max,
		(SELECT count(*) FROM distbucket.refresh_history WHERE kind <> 'incremental') AS fills
	FROM paired;
}

# A later transaction commits first, and is applied before the earlier one ends.
permutation begin_write write catch_up read commit_write catch_up catch_up read
permutation begin_write savepoints write catch_up commit_write catch_up read
permutation begin_write savepoints prepare write catch_up read commit_prepared catch_up read
permutation begin_write write catch_up abort_write catch_up read

# Writes and reads go on during a refresh, and refreshes of one table take turns.
permutation write begin catch_up begin_write commit_write read catch_up_too commit catch_up read
permutation write begin catch_up catch_up_too abort catch_up read

# One table has applied a change, in the writer's own transaction, that the other has not seen.
permutation begin_write catch_up_own savepoints write commit_write catch_up read

# A refresh from an old snapshot loses nothing that committed since.
permutation begin_snapshot write catch_up commit catch_up read
