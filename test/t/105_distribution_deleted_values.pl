# A move copies deleted rows that some snapshot might see, and so has to do with their TOAST values.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('main', conf => "autovacuum = off\ndistbucket.max_workers = 0");
my ($main, $early, $long) = map { session($node) } 1 .. 3;

sub toast_values
{
	my $toast = $main->query(q{SELECT reltoastrelid::regclass FROM pg_class WHERE relname = 't_b0'});

	return $main->query("SELECT count(DISTINCT chunk_id) FROM $toast");
}

for my $form ('', 'CONCURRENTLY')
{
	$main->query(<<~'SQL');
		DROP TABLE IF EXISTS t;
		CREATE TABLE t (k int PRIMARY KEY, body text);
		ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
		INSERT INTO t SELECT i, repeat('x', 5000) FROM generate_series(1, 2) i
		SQL

	# VACUUM removes the row's last version and its value, but not the version that a younger transaction ended.
	$_->query('BEGIN; SELECT pg_current_xact_id()') for $early, $long;
	$main->query('UPDATE t SET k = 10 WHERE k = 1');
	$early->query('DELETE FROM t WHERE k = 10; COMMIT');
	$main->query('VACUUM t');
	is($main->try("ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 1 BUCKETS $form"), '', "a deleted row has lost its value $form");
	$long->query('COMMIT');

	$main->query('DROP TABLE t; CREATE TABLE t (k int PRIMARY KEY, body text); ALTER TABLE t ALTER body SET STORAGE EXTERNAL');
	$main->query(q{INSERT INTO t VALUES (1, repeat('x', 5000))});
	$long->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	$main->query('UPDATE t SET k = k + 1') for 1 .. 5;
	$main->query("ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 1 BUCKETS $form; VACUUM t");
	is($long->query(q{SELECT k, body = repeat('x', 5000) FROM t; COMMIT}), '1|t', "an old snapshot keeps its value $form");
	is(toast_values(), 1, "deleted rows leave no value behind $form");
}

$_->close for $main, $early, $long;
done_testing();
