# ATTACH PARTITION locks out neither readers nor writers of a source, and so need not its refresh.

setup
{
	CREATE FUNCTION pause() RETURNS int LANGUAGE sql AS 'SELECT 0 FROM pg_advisory_xact_lock_shared(1)';
	CREATE TABLE source (k int) PARTITION BY LIST (k);
	CREATE TABLE part PARTITION OF source FOR VALUES IN (1);
	CREATE TABLE newcomer (k int);
	CREATE TABLE wanted AS SELECT 2 AS k;
	CREATE MATERIALIZED TABLE paused REFRESH_MODE = FULL AS SELECT k + pause() AS k FROM wanted;
	CREATE MATERIALIZED TABLE joined REFRESH_MODE = CONTINUOUS AS SELECT k FROM source JOIN paused USING (k);
	INSERT INTO wanted VALUES (3);

	CREATE TABLE parent (k int);
	CREATE VIEW both_counts AS SELECT count(k) + (SELECT count(*) FROM parent) AS n FROM (SELECT) one LEFT JOIN source ON true;
	CREATE MATERIALIZED TABLE early REFRESH_MODE = FULL AS SELECT n + pause() AS n FROM both_counts;
	CREATE MATERIALIZED TABLE late REFRESH_MODE = FULL AS SELECT early.n AS early, now.n AS late FROM early, both_counts now;
}
teardown
{
	SET client_min_messages = warning;
	DROP TABLE wanted, newcomer, source, parent CASCADE;
	DROP FUNCTION pause;
}

session one
step catch_up { CALL distbucket.catch_up('joined'); }
step read
{
	SELECT array(SELECT k FROM joined ORDER BY k) AS joined, kind
	FROM distbucket.refresh_history WHERE table_name = 'joined'::regclass ORDER BY started_at DESC LIMIT 1;
}
step two_paths { CALL distbucket.catch_up('late'); }
step compare { TABLE late; }

session two
step hold { SELECT FROM pg_advisory_lock(1); }
step fill { INSERT INTO newcomer VALUES (2), (3); }
step attach { ALTER TABLE source ATTACH PARTITION newcomer FOR VALUES IN (2, 3); }
step inherit { ALTER TABLE newcomer INHERIT parent; }
step release { SELECT FROM pg_advisory_unlock(1); }
step begin_write { BEGIN; INSERT INTO source VALUES (1); }
step commit { COMMIT; }

# The rows are older than the refresh's snapshot, and the partition is newer. They wait for the next.
permutation fill hold catch_up attach release read catch_up read
permutation fill hold two_paths attach release compare two_paths compare
permutation fill hold two_paths inherit release compare two_paths compare

# So do rows that are newer too, and those need no full refresh.
permutation hold catch_up attach fill release read catch_up read

# The refresh after an ATTACH waits for no writer, and is a full one only if that brought rows.
permutation fill attach begin_write catch_up commit read
permutation attach fill begin_write catch_up commit read
