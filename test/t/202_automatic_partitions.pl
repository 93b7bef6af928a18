# The worker gives waiting rows their partitions, unseen by readers and within the lock table.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('main', conf => "max_connections = 20\nmax_locks_per_transaction = 32");
my $settled = 'SELECT count(*) = 0 FROM t JOIN distbucket.buckets ON relation = t.tableoid '
  . "WHERE partition ~ 'DEFAULT' AND at IS NOT NULL";

$node->safe_psql(
	'postgres', q{
	CREATE TABLE t (kind text, at date, id int, UNIQUE (kind, at, id))
	PARTITIONED BY (kind, month(at)) DISTRIBUTED BY (id) INTO 2;
	CREATE TABLE notes (kind text, at date, id int, FOREIGN KEY (kind, at, id) REFERENCES t (kind, at, id) ON DELETE CASCADE);
	INSERT INTO t VALUES ('a', NULL, 0)});

my $old = session($node);
my $reader = session($node);
$old->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$reader->query('PREPARE counted AS SELECT count(*) FROM t');
for my $month (1 .. 3)
{
	$node->safe_psql(
		'postgres', qq{
		WITH added AS (INSERT INTO t SELECT 'a', '2024-$month-09', generate_series(1, 10) RETURNING *)
		INSERT INTO notes TABLE added});
	my %seen;
	my $deadline = time + 60;
	my $done;
	until ($done || time > $deadline)
	{
		$done = $reader->query($settled) eq 't';
		$seen{ $reader->query('EXECUTE counted') } = 1;
	}
	ok($done, "month $month gets its partition");
	is_deeply([ keys %seen ], [ 1 + 10 * $month ], 'a reader sees every row meanwhile');
}
is($old->query('SELECT count(*) FROM t; COMMIT'), 1, 'an older snapshot sees only its own row');
is($reader->query('DELETE FROM t WHERE id = 1; SELECT count(*) FROM notes'), 27, 'the foreign key still cascades');
$reader->query('DROP TABLE t, notes');

$reader->query('CREATE TABLE t (at int) PARTITIONED BY (at) DISTRIBUTED BY (at) INTO 20');
$reader->query('INSERT INTO t SELECT generate_series(1, 12)');
wait_for($node, "SELECT advice ~ 'max_locks_per_transaction' FROM distbucket.tables");
like($reader->try('ALTER TABLE t ADD PARTITION (12)'), qr/max_locks_per_transaction/, 'ADD is refused too');
$reader->query('ALTER TABLE t DROP PARTITION (12); TRUNCATE t PARTITION (11)');
is($reader->query('SELECT count(*), max(at) FROM t'), '10|10', 'rows past the limit stay, and can be dropped');
$_->close for $old, $reader;

$node->append_conf('postgresql.conf', 'max_locks_per_transaction = 128');
$node->restart;
wait_for($node, $settled, name => 'a larger lock table lets the rest have partitions');

done_testing();
