# Changes of layout beside other sessions, and across cancels and crashes.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('main', conf => "wal_level = minimal\nmax_wal_senders = 0\nautovacuum = off");
my ($one, $two) = map { session($node) } 1 .. 2;

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub wait_until_blocked
{
	my ($session) = @_;

	return wait_for($node, "SELECT pg_blocking_pids(@{[ $session->pid ]}) <> '{}'", name => 'it waits');
}

sub buckets
{
	my ($table) = @_;

	return sql("SELECT count(*) FROM distbucket.buckets WHERE table_name = '$table'::regclass");
}

my @changes = (
	'ADD DISTRIBUTION BY (k) INTO 3',
	'MODIFY DISTRIBUTION BY RANGE (k)',
	'REBUILD',
	'MODIFY DISTRIBUTION INTO 2 BUCKETS',
	'DROP DISTRIBUTION');
my $digest = q{SELECT count(*), md5(string_agg(t::text, ',' ORDER BY k)) FROM t};

sql(<<'SQL');
CREATE EXTENSION amcheck;
CREATE ROLE reader;
CREATE TABLE t (k int PRIMARY KEY, v int, body text);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL, CLUSTER ON t_pkey;
INSERT INTO t SELECT i, 0, repeat(md5(i::text), 100) FROM generate_series(1, 100) i;
SQL

# An older snapshot reads what it would have read, and cannot overwrite what changed since.
my $round = 0;
for my $change (@changes)
{
	my ($updated, $deleted, $untouched) = map { $_ + 3 * $round } 1 .. 3;
	my $before = sql($digest);

	$one->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	sql("UPDATE t SET v = v + 1, body = body || 'x' WHERE k = $updated") for 1 .. 2;
	sql("DELETE FROM t WHERE k = $deleted; INSERT INTO t VALUES (1000 + $deleted)");
	my $after = sql($digest);
	sql(<<~"SQL");
		BEGIN;
		SAVEPOINT s; ALTER TABLE t $change; SAVEPOINT inner_s; TRUNCATE t; ROLLBACK TO s;
		ALTER TABLE t $change;
		SET LOCAL enable_seqscan = off;
		SELECT sum(v) FROM t WHERE k > 0;
		COMMIT;
		VACUUM t;
		SQL

	is($one->query($digest), $before, "$change: the old snapshot sees the old rows");
	is(sql($digest), $after, "$change: a new one sees the new rows");
	is($one->query("SET LOCAL enable_seqscan = off; SELECT v FROM t WHERE k IN ($updated, $deleted)"),
		"0\n0", "$change: also by index");
	for my $k ($updated, $deleted)
	{
		like($one->try("SAVEPOINT s; UPDATE t SET v = 9 WHERE k = $k"),
			qr/could not serialize/, "$change: row $k conflicts");
		$one->query('ROLLBACK TO s');
	}
	is($one->query("UPDATE t SET v = 5 WHERE k = $untouched RETURNING v; COMMIT"), 5, "$change: others do not");
	$round++;
}

# A writer that waited for the change writes to the new layout.
$two->query('PREPARE bump AS UPDATE t SET v = v + 1 WHERE k = 50 RETURNING v');
$round = 0;
for my $change (@changes)
{
	$one->query("BEGIN; ALTER TABLE t $change");
	wait_until_blocked($two->send('EXECUTE bump'));
	$one->query('COMMIT');
	is($two->finish, ++$round, "$change: a waiting update finds its row");
}

# The index's function stops the change after the rows have moved.
sql(<<'SQL');
CREATE FUNCTION gate(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS
    'BEGIN PERFORM pg_advisory_xact_lock_shared(1); RETURN $1; END';
CREATE INDEX gated ON t (gate(k));
SQL
my $rows = sql($digest);
for my $change (@changes[ 0, 1, 4 ])
{
	my $buckets = buckets('t');

	$two->query('SELECT pg_advisory_lock(1)');
	wait_until_blocked($one->send("ALTER TABLE t $change"));
	is(sql('SELECT pid, table_name, phase FROM distbucket.progress'),
		$one->pid . '|t|building indexes', "$change: progress");
	is(sql('SET ROLE reader; TABLE distbucket.progress'), '', "$change: not for others to see");
	sql('SELECT pg_cancel_backend(' . $one->pid . ')');
	like($one->try_finish, qr/canceling statement/, "$change: cancelled");
	$two->query('SELECT pg_advisory_unlock(1)');
	is(join(' ', $one->query($digest), buckets('t'), sql('TABLE distbucket.progress')),
		"$rows $buckets ", "$change: all is as it was");
	$one->query("ALTER TABLE t $change");
}
sql('DROP INDEX gated');

# A REVOKE that meets a change reaches the new buckets.
sql('ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 2; GRANT SELECT ON t TO reader');
$one->query('BEGIN; ALTER TABLE t MODIFY DISTRIBUTION INTO 3 BUCKETS');
wait_until_blocked($two->send('REVOKE SELECT ON t FROM reader'));
$one->query('COMMIT');
is($two->try_finish, '', 'REVOKE beside a change succeeds');
is(sql(q{SELECT bool_or(has_table_privilege('reader', relation, 'SELECT')) FROM distbucket.buckets}),
	'f', 'no bucket keeps the grant');

# A bucket that is half detached belongs to neither layout.
sql('CREATE TABLE half (k int) DISTRIBUTED BY (k) INTO 2');
$one->query('BEGIN; TABLE half');
wait_until_blocked($two->send('ALTER TABLE half DETACH PARTITION half_b0 CONCURRENTLY'));
sql('SELECT pg_cancel_backend(' . $two->pid . ')');
$two->try_finish;
$one->query('COMMIT');
like($one->try('BEGIN; ALTER TABLE half DROP DISTRIBUTION'), qr/half_b0 is being detached/, 'a pending detach');
$one->query('ROLLBACK');

# The first load waits for nobody and fails nobody.
my $load = 'INSERT INTO loaded SELECT generate_series(1, 500)';
my $advice = q{SELECT advice FROM distbucket.tables WHERE table_name = 'loaded'::regclass};
sql('CREATE TABLE loaded (k int) DISTRIBUTED BY RANGE (k) INTO 4');
$_->query("BEGIN; $load") for $one, $two;
$_->send('COMMIT') for $one, $two;
is($one->try_finish . $two->try_finish, '', 'two loaders both commit');
is(sql('SELECT count(*) FROM loaded'), 1000, 'with all their rows');

sql('DROP TABLE loaded; CREATE TABLE loaded (k int) DISTRIBUTED BY RANGE (k) INTO 4');
$one->query('BEGIN; TABLE loaded');
$two->query($load);
like($two->messages, qr/keeps its provisional layout/, 'an open reader leaves the layout as it is');
$one->query('COMMIT');
like(sql($advice), qr/REBUILD/, 'and the advice says so');

sql('TRUNCATE loaded');
$one->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql($load);
is(buckets('loaded'), 4, 'a snapshot alone is no obstacle');
is($one->query('SELECT count(*) FROM loaded; COMMIT'), 0, 'and does not see the load');

sql('CREATE TABLE turns (v int) DISTRIBUTED BY ROUND ROBIN INTO 6');
sql('INSERT INTO turns VALUES (1)') for 1 .. 12;
is(sql('SELECT DISTINCT count(*) FROM turns GROUP BY tableoid'), 2, 'connections of one row each take turns');
$_->close for $one, $two;

# Committed changes survive a crash, and an open one is undone.
for my $level ('minimal', 'replica')
{
	my @tables = map { "${level}_$_" } 0 .. $#changes;

	$node->append_conf('postgresql.conf', "wal_level = $level\nwal_skip_threshold = 0");
	$node->restart;
	for my $i (0 .. $#changes)
	{
		my $table = $tables[$i];
		my $steps = join '', map { "ALTER TABLE $table $_;" } @changes[ 0 .. $i ];
		my $create = "CREATE TABLE $table (LIKE t INCLUDING ALL); INSERT INTO $table TABLE t;";

		sql($i % 2 ? "BEGIN; $create SAVEPOINT s; $steps ROLLBACK TO s; $steps COMMIT" : "$create $steps");
	}

	# The file that TRUNCATE made skips WAL, and must still be synced when the change is rolled back.
	sql(<<~"SQL");
		CREATE TABLE ${level}_refilled (LIKE t INCLUDING ALL);
		BEGIN;
		TRUNCATE ${level}_refilled;
		INSERT INTO ${level}_refilled TABLE t;
		SAVEPOINT s; ALTER TABLE ${level}_refilled $changes[0]; ROLLBACK TO s;
		COMMIT;
		SQL

	my $open = session($node);
	$open->query("BEGIN; ALTER TABLE $tables[0] DROP DISTRIBUTION; ALTER TABLE $tables[-1] $changes[0]");
	sql('CREATE TABLE flush (); DROP TABLE flush');
	$node->stop('immediate');
	$open->close;
	$node->start;
	is(sql($digest =~ s/FROM t/FROM $_ t/r), $rows, "$_ has its rows after a crash") for @tables, "${level}_refilled";
	is(join(' ', map { buckets($_) } @tables), '3 3 3 2 0', "$level: and their layouts");
	$node->command_ok([ 'pg_amcheck', '--heapallindexed', '-s', 'public', 'postgres' ], "$level: pg_amcheck");
}

sql('CREATE TABLE listed (id int) DISTRIBUTED BY (id) INTO 2');
my $lister = session($node);
$lister->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql('ALTER TABLE listed MODIFY DISTRIBUTION INTO 1 BUCKETS');
is( $lister->query(q{SELECT bounds FROM distbucket.buckets WHERE table_name = 'listed'::regclass}),
	'FOR VALUES WITH (modulus 1, remainder 0)', 'a bucket that is newer than the snapshot is listed with its bounds');
$lister->close;

# From version 18 on, PostgreSQL has no unlogged partitioned tables.
sql('CREATE UNLOGGED TABLE u1 (LIKE t INCLUDING ALL); CREATE UNLOGGED TABLE u2 (LIKE t INCLUDING ALL)');
sql("INSERT INTO $_ TABLE t") for qw(u1 u2);
my (undef, undef, $error) = $node->psql('postgres', "ALTER TABLE u1 $changes[0]");
if (sql('SHOW server_version_num') >= 180000)
{
	like($error, qr/it is unlogged/, 'an unlogged table is refused');
}
else
{
	sql("ALTER TABLE u2 $_") for @changes;
	is(sql($digest =~ s/FROM t/FROM $_ t/r), $rows, "unlogged $_ keeps its rows") for qw(u1 u2);
	$node->stop('immediate');
	$node->start;
	is(sql("INSERT INTO $_ VALUES (1); SELECT count(*) FROM $_"), 1, "a crash empties $_") for qw(u1 u2);
}

done_testing();
