# DDL that has waited for another transaction's does what it would have done after it.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('behind', conf => 'distbucket.max_workers = 0');
my $first = session($node);
my $second = session($node);

my $create = <<'SQL';
SET client_min_messages = warning;
DROP SCHEMA IF EXISTS public, other CASCADE;
CREATE SCHEMA public;
CREATE SCHEMA other;
CREATE TABLE t (k int, v int, CONSTRAINT sorted PRIMARY KEY (k));
ALTER TABLE t CLUSTER ON sorted;
ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 2 BUCKETS;
INSERT INTO t SELECT generate_series(1, 20);
CREATE TABLE spare (k int, v int) DISTRIBUTED BY (v) INTO 3 BUCKETS;
CREATE TABLE plain (k int, distribution int) WITH (fillfactor = 50);
SQL
my $describe = <<'SQL';
SELECT format('%s %s %s %s', oid::regclass, relowner::regrole, relrowsecurity, reloptions) FROM pg_class
WHERE relnamespace::regnamespace::text IN ('public', 'other') ORDER BY 1;
SELECT format('SHOW CREATE TABLE %s', table_name) FROM distbucket.tables ORDER BY 1 \gexec
SQL
my $modify = 'ALTER TABLE t MODIFY DISTRIBUTION BY RANGE (k) INTO 5 BUCKETS';
my $swap = 'DROP TABLE t; ALTER TABLE spare RENAME TO t';
my $add = 'ALTER TABLE plain ADD DISTRIBUTION BY (k) INTO 2 BUCKETS';
my $materialize = 'DROP TABLE plain; CREATE MATERIALIZED TABLE plain REFRESH_MODE = FULL AS TABLE spare';

sub run_behind
{
	my ($ahead, $behind) = @_;

	$first->query("BEGIN; $ahead");
	$second->send($behind);
	wait_for($node, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	$first->query('COMMIT');
	return $second->try_finish;
}

$node->safe_psql('postgres', 'CREATE ROLE heir');
for my $case (
	map({ ([ $_, 'ALTER INDEX sorted RENAME TO renamed' ], [ $_, 'ALTER TABLE t RENAME CONSTRAINT sorted TO renamed' ]) }
		$modify, "ALTER TABLE t SET ('a' = 'b')"),
	[ $swap, 'ALTER TABLE t RENAME TO renamed' ],
	[ $swap, 'ALTER TABLE t SET SCHEMA other' ],
	[ $swap, 'ALTER TABLE t OWNER TO heir' ],
	[ $swap, 'ALTER TABLE t ENABLE ROW LEVEL SECURITY' ],
	[ $add, 'ALTER TABLE plain RESET (fillfactor)' ],
	[ 'DROP TABLE t', 'ALTER TABLE IF EXISTS t SET (fillfactor = 50)' ])
{
	my ($ahead, $behind) = @$case;
	my $expected = $node->safe_psql('postgres', "$create $ahead; $behind; $describe");

	$node->safe_psql('postgres', $create);
	is(run_behind($ahead, $behind) . $node->safe_psql('postgres', $describe), $expected, "$behind, behind $ahead");
}

is( $node->safe_psql('postgres', <<"SQL"), 0, 'RESET reaches the buckets beside another step too');
$create $add;
ALTER TABLE plain RESET (fillfactor), OWNER TO heir;
SELECT count(reloptions) FROM pg_class WHERE relname LIKE 'plain%'
SQL

# From version 18, PostgreSQL refuses the first itself.
for my $case (
	[ $add, 'ALTER TABLE plain SET UNLOGGED', qr/are logged|SET UNLOGGED cannot be performed/ ],
	[ $add, 'ALTER TABLE plain DROP DISTRIBUTION', qr/both a distribution and a column/ ],
	[ $materialize, 'ALTER TABLE plain SET UNLOGGED', qr/cannot be unlogged/ ],
	[ $materialize, 'CREATE TABLE child () INHERITS (plain)', qr/inheritance/ ],
	map({ [ $materialize, "ALTER TABLE plain $_", qr/cannot change the columns/ ] }
		'ADD w int', 'DROP v', 'ALTER v TYPE bigint'))
{
	my ($ahead, $behind, $refusal) = @$case;

	$node->safe_psql('postgres', $create);
	like(run_behind($ahead, $behind), $refusal, "$behind is refused behind $ahead");
}

# PostgreSQL would drop such a table along with its operator class.
my $direct = 'DISTRIBUTION BY DIRECT HASH (k) INTO 2 BUCKETS';
my $uninstall = 'DROP EXTENSION distbucket CASCADE';
my $create_kept = <<'SQL';
CREATE EXTENSION IF NOT EXISTS distbucket;
DROP SCHEMA public CASCADE;
CREATE SCHEMA public;
CREATE TABLE kept (k int PRIMARY KEY);
INSERT INTO kept VALUES (0), (1);
SQL
my $count_kept = 'SELECT count(*) FROM ONLY kept';

$node->safe_psql('postgres', $create_kept);
is(run_behind("ALTER TABLE kept ADD $direct", $uninstall) . ($node->psql('postgres', $count_kept))[1],
	2, 'DROP EXTENSION keeps a table that was distributed while it waited');

$node->safe_psql('postgres', $create_kept);
like(run_behind($uninstall, "ALTER TABLE kept ADD $direct"), qr/needs the extension/, 'none is distributed behind it');

my $reader = session($node);
$node->safe_psql('postgres', $create_kept);
$reader->query('BEGIN; TABLE kept');
$first->send("ALTER TABLE kept ADD $direct CONCURRENTLY");
wait_for($node, "SELECT count(*) > 0 FROM distbucket.progress WHERE phase = 'waiting to switch'");
$second->send($uninstall);
wait_for($node, "SELECT count(*) FROM pg_stat_activity WHERE query LIKE 'DROP EXT%' AND wait_event_type = 'Lock'", 1);
$reader->query('COMMIT');
is($first->try_finish . $second->try_finish . ($node->psql('postgres', $count_kept))[1],
	2, 'DROP EXTENSION waits for the end of an online change');

$_->close for $first, $second, $reader;
done_testing();
