# Locks that commands take because they may have to move rows. No worker moves any here.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('main', conf => "distbucket.max_workers = 0\nautovacuum = off");
my ($one, $two) = map { session($node) } 1 .. 2;

sub wait_until_blocked
{
	my ($session) = @_;

	return wait_for($node, "SELECT pg_blocking_pids(@{[ $session->pid ]}) <> '{}'", name => 'it waits');
}

# Truncating rows that have no partition yet locks the whole table, so two must not both be under way.
$one->query(<<'SQL');
CREATE TABLE t (k int) PARTITIONED BY (k);
ALTER TABLE t ADD PARTITION (1);
INSERT INTO t SELECT generate_series(1, 4);
SQL
$one->query('BEGIN; TRUNCATE t PARTITION (1)');
wait_until_blocked($two->send('TRUNCATE t PARTITION (2)'));
is($one->try('TRUNCATE t PARTITION (3); COMMIT'), '', 'the first of two TRUNCATE PARTITION succeeds');
is($two->try_finish, '', 'and so does the second');
is($one->query('TABLE t'), 4, 'each removed its own rows');

# VACUUM could remove the TOAST values of deleted rows while they are being moved.
# The index's function stops each move before the old storage is dropped.
$one->query(<<'SQL');
DROP TABLE t;
CREATE FUNCTION gate(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
    'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN $1; END';
CREATE TABLE plain (k int, body text);
CREATE TABLE spread (k int, body text) DISTRIBUTED BY (k) INTO 2;
CREATE TABLE waiting (k int, body text) PARTITIONED BY (k);
SQL
for my $case (
	[ plain => 'ADD DISTRIBUTION BY (k) INTO 2' ],
	[ spread => 'MODIFY DISTRIBUTION INTO 3 BUCKETS' ],
	[ waiting => 'ADD PARTITION (1)' ])
{
	my ($table, $change) = @$case;

	$one->query("CREATE INDEX ON $table (gate(k)); INSERT INTO $table VALUES (1, 'x')");
	my $toast = $one->query("SELECT reltoastrelid::regclass FROM $table t JOIN pg_class c ON c.oid = t.tableoid");

	$two->query('SELECT pg_advisory_lock(1)');
	wait_until_blocked($one->send("ALTER TABLE $table $change"));
	$two->query("VACUUM (SKIP_LOCKED) $toast");
	like($two->messages, qr/skipping vacuum .* lock not available/, "$change keeps VACUUM off the TOAST table");
	$two->query('SELECT pg_advisory_unlock(1)');
	$one->finish;
}
$_->close for $one, $two;

done_testing();
