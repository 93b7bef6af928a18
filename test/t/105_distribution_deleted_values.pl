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

# A deleted row lasts while a transaction runs that is older than its deleter, even if that is younger than the change.
$main->query('CREATE EXTENSION amcheck');
my $changer = session($node);

for my $form ('', 'CONCURRENTLY')
{
	$main->query(<<~'SQL');
		DROP TABLE t;
		CREATE TABLE t (k int PRIMARY KEY, body text);
		ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
		INSERT INTO t SELECT i, repeat('x', 5000) FROM generate_series(1, 3) i
		SQL
	my $change = "ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 1 BUCKETS $form";

	if ($form)
	{
		$early->query('BEGIN; LOCK t IN ACCESS SHARE MODE');
		$changer->send($change);
		wait_for($node, 'SELECT phase FROM distbucket.progress', 'waiting to switch');
	}
	else
	{
		$changer->query('BEGIN; SELECT pg_current_xact_id()');
	}
	$long->query('BEGIN; SELECT pg_current_xact_id()');
	$main->query('DELETE FROM t WHERE k = 1; UPDATE t SET k = k + 10 WHERE k = 2; DELETE FROM t WHERE k = 12');
	$form ? $early->query('COMMIT') : $changer->send("$change; COMMIT");
	$changer->finish;

	my $check = <<~'SQL';
		SELECT msg FROM pg_class, unnest(ARRAY[oid, reltoastrelid]) heap, verify_heapam(heap, check_toast => true)
		WHERE relname = 't_b0'
		SQL
	is($main->query("$check; VACUUM t; $check"), '', "VACUUM keeps a deleted row's value as long as the row $form");
	is($main->try('CREATE INDEX ON t (md5(body))'), '', "so that an index can be built $form");
	$long->query('COMMIT');
	is($main->query("VACUUM FREEZE t; $check"), '', "and then removes both $form");
	is($main->query(<<~'SQL'), 3, "with every chunk but those of the live row $form");
		SELECT reltuples FROM pg_class WHERE oid = (SELECT reltoastrelid FROM pg_class WHERE relname = 't_b0')
		SQL
}

$_->close for $changer, $main, $early, $long;
done_testing();
