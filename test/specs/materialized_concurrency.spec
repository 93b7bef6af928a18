# A refresh blocks neither readers nor writers, and takes a late commit once.

setup
{
	CREATE TABLE source AS SELECT 1 AS n;
	CREATE MATERIALIZED TABLE copied REFRESH_MODE = FULL AS TABLE source;
}
teardown { DROP TABLE copied, source; }

session writer
step begin_write { BEGIN; INSERT INTO source VALUES (2); }
step commit_write { COMMIT; }

session one
step begin { BEGIN; }
step begin_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT sum(n) FROM copied; }
step refresh { ALTER MATERIALIZED TABLE copied REFRESH; }
step commit { COMMIT; }

session two
step refresh_too { ALTER MATERIALIZED TABLE copied REFRESH; }
step read { SELECT sum(n) FROM copied; }

permutation begin refresh begin_write commit read commit_write refresh read
permutation begin_write commit_write begin refresh read refresh_too commit read
permutation begin_snapshot begin_write commit_write refresh_too refresh commit read
