# DDL on a source and its readers, side by side with a refresh or with other DDL.

setup
{
	CREATE TABLE source (k int, other int) PARTITION BY LIST (k);
	CREATE TABLE part PARTITION OF source FOR VALUES IN (1);
	CREATE TABLE wanted (k int);
	INSERT INTO source VALUES (1, 1);
	CREATE MATERIALIZED TABLE joined REFRESH_MODE = CONTINUOUS AS SELECT k FROM source JOIN wanted USING (k);
	CREATE MATERIALIZED TABLE copied REFRESH_MODE = CONTINUOUS AS TABLE wanted;
	INSERT INTO wanted VALUES (1);
}
teardown { SET client_min_messages = warning; DROP TABLE IF EXISTS joined, copied, source, part, wanted; }

session one
step begin_snapshot { BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT count(*) FROM wanted; }
step begin_read { BEGIN; SELECT count(*) FROM source; }
step begin_drop { BEGIN; DROP MATERIALIZED TABLE joined; }
step catch_up { CALL distbucket.catch_up('joined'); }
step cancel { SELECT count(pg_cancel_backend(pid)) FROM pg_stat_activity WHERE datname = current_database() AND wait_event_type = 'Lock'; }
step commit { COMMIT; }
step read { TABLE joined; }

session two
step rewrite { ALTER TABLE source ALTER other TYPE bigint; }
step drop { DROP MATERIALIZED TABLE copied; }
step detach { ALTER TABLE source DETACH PARTITION part CONCURRENTLY; }
step drop_part { DROP TABLE part; }
step want_again { INSERT INTO wanted VALUES (1); }
step refresh { CALL distbucket.catch_up('joined'); }
step write_part { INSERT INTO part VALUES (1, 2); }
step logs { SELECT count(*) FROM pg_class WHERE relname ~ '^distbucket_[0-9]+$'; }

# The old snapshot would see the source as empty.
permutation begin_snapshot rewrite catch_up commit catch_up read

# It would find no match for the new row, and keep that of the old one.
permutation refresh want_again begin_snapshot drop_part catch_up commit catch_up read

# The log goes with the last reader, also if two leave at once.
permutation begin_drop drop commit logs

# A partition that is half detached no longer counts.
permutation begin_read detach cancel(detach) commit catch_up write_part catch_up read
