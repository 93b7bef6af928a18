# CONCURRENTLY beside other sessions: old snapshots, long transactions, DDL, dumps and refreshes.
use strict;
use warnings;

use Distbucket;
use IPC::Run;
use Test::More;

my $node = start_node('main', conf => "autovacuum = off\nmax_prepared_transactions = 1\ndistbucket.max_workers = 0");
my ($changer, $holder, $other, @old) = map { session($node) } 1 .. 6;

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub wait_until_blocked
{
	my ($session, $by) = @_;

	return wait_for($node, "SELECT @{[ $by->pid ]} = ANY (pg_blocking_pids(@{[ $session->pid ]}))", name => 'it waits');
}

sub phase
{
	return sql('SELECT phase FROM distbucket.progress');
}

sub buckets
{
	return sql(q{SELECT count(*) FROM distbucket.buckets WHERE table_name = 't'::regclass});
}

sub digest
{
	my ($table) = @_;

	return "SELECT count(*), md5(string_agg(x::text, ',' ORDER BY k)) FROM $table x WHERE k > 0";
}

# Whatever is done to "t" is done to "mirror", which stays plain, in the same transaction.
sub on_both
{
	my ($sql) = @_;

	return join ';', map { $sql =~ s/@/$_/gr } qw(t mirror);
}

my $next = 0;

sub write_some
{
	my $k = ++$next * 10;

	return sql('BEGIN;' . on_both(<<~"SQL") . '; COMMIT');
		UPDATE @ SET v = v + 1, body = body || 'x' WHERE k IN (1, $k);
		UPDATE @ SET v = v WHERE k IN (1, 2);
		UPDATE @ SET k = k + 1000 WHERE k = $k + 1;
		DELETE FROM @ WHERE k = $k + 2;
		INSERT INTO @ VALUES ($k + 2, -1, 'again'), ($k + 2000, 0, repeat('new', 1000));
		SAVEPOINT s; DELETE FROM @ WHERE k = $k + 3; ROLLBACK TO s;
		SAVEPOINT s; DELETE FROM @ WHERE k = $k + 4; RELEASE s;
		SELECT FROM @ WHERE k = $k + 5 FOR SHARE
		SQL
}

sql(<<'SQL');
CREATE EXTENSION amcheck;
CREATE TABLE t (k int PRIMARY KEY, v int, body text);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
INSERT INTO t SELECT i, 0, repeat(md5(i::text), i % 2 * 100) FROM generate_series(1, 500) i;
CREATE TABLE mirror AS TABLE t;
CREATE INDEX ON t (abs(v)) WHERE v <> 0;
CREATE MATERIALIZED TABLE sums FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = CONTINUOUS
    AS SELECT v, count(*), sum(k) FROM t GROUP BY v;
SQL

sub sums_follow
{
	my ($name) = @_;

	sql(q{SET distbucket.full_refresh_fallback = off; CALL distbucket.catch_up('sums')});
	is( sql('TABLE sums ORDER BY v; SELECT kind FROM distbucket.refresh_history ORDER BY started_at DESC LIMIT 1'),
		sql(q{SELECT v, count(*), sum(k) FROM mirror GROUP BY v ORDER BY v; SELECT 'incremental'}),
		"$name: a CONTINUOUS table follows incrementally");
	return;
}

# Snapshots from before the change and from during it first look at the table afterwards.
for my $change ('ADD DISTRIBUTION BY (k) INTO 3', 'MODIFY DISTRIBUTION BY RANGE (k)', 'DROP DISTRIBUTION')
{
	my $snapshot = 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1';

	$old[0]->query($snapshot);
	write_some();
	$holder->query('BEGIN; SELECT FROM t LIMIT 0');
	wait_until_blocked($changer->send("ALTER TABLE t $change CONCURRENTLY"), $holder);
	is(phase(), 'waiting to switch', "$change: a long transaction holds up the switch");
	is(sql('SELECT count(*) FROM pg_locks WHERE relation IS NOT NULL AND NOT granted'), 0, "$change: and nobody else");

	write_some();
	$old[1]->query($snapshot);
	write_some();
	sums_follow("$change, meanwhile");

	# A late commit, by a writer that the change then has to wait for in turn.
	$other->query('BEGIN;' . on_both('UPDATE @ SET v = v + 100 WHERE k = 3'));
	write_some();
	$holder->query('COMMIT');
	wait_until_blocked($changer, $other);
	$old[2]->query($snapshot);
	write_some();
	$other->query('COMMIT');
	is($changer->try_finish, '', "$change: succeeds");

	sql('VACUUM t');
	for my $session (@old, $other)
	{
		is( $session->query("SET enable_seqscan = $_;" . digest('t')),
			$session->query(digest('mirror')),
			"$change: a snapshot sees what it should, with enable_seqscan $_") for qw(on off);
	}
	like($_->try('UPDATE t SET v = 9 WHERE k = 1'), qr/could not serialize/, "$change: no lost update") for @old;
	$_->query('ROLLBACK') for @old;
	sums_follow($change);
	$node->command_ok([ qw(pg_amcheck --heapallindexed --parent-check -s public), 'postgres' ], "$change: pg_amcheck");
}

my $log_size = "SELECT count(*) FROM information_schema.distbucket_" . sql(q{SELECT 't'::regclass::oid});
my $entries = sql($log_size);
sql('UPDATE t SET v = v');
is(sql($log_size), $entries, 'updates that change nothing are no longer logged');

# A writer from before the start is waited for, prepared or not, and holds up no other.
sql('BEGIN;' . on_both('DELETE FROM @ WHERE k = 499') . q{; PREPARE TRANSACTION 'early'});
$changer->send('ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 2 CONCURRENTLY');
wait_for($node, 'SELECT phase FROM distbucket.progress', 'waiting for writers');
write_some();
sql(q{COMMIT PREPARED 'early'});
$changer->finish;
is(sql(digest('t')), sql(digest('mirror')), 'an early writer is not missed');

# DDL waits for the change, and then applies to the new layout.
for my $ddl ('CREATE INDEX ON t (v)', 'ALTER TABLE t_b0 DISABLE TRIGGER ALL', on_both('ALTER TABLE @ ADD extra int DEFAULT 1'))
{
	my $count = buckets() + 1;

	$holder->query('BEGIN; SELECT FROM t LIMIT 0');
	wait_until_blocked($changer->send("ALTER TABLE t MODIFY DISTRIBUTION INTO $count BUCKETS CONCURRENTLY"), $holder);
	wait_until_blocked($other->send($ddl), $changer);
	$holder->query('COMMIT');
	is($changer->try_finish . $other->try_finish . buckets(), $count, "$ddl: both succeed");
}
is(sql(digest('t')), sql(digest('mirror')), 'with the right rows');

# DDL by a transaction that the change is waiting for is a deadlock, and not a wait without end.
$holder->query('BEGIN; SELECT FROM t LIMIT 0');
wait_until_blocked($changer->send('ALTER TABLE t DROP DISTRIBUTION CONCURRENTLY'), $holder);
my $errors = $holder->try('LOCK t IN SHARE MODE');
$holder->query('ROLLBACK');
like($errors . $changer->try_finish, qr/deadlock detected/, 'a deadlock is detected');

# An obstacle that needs no strong lock is found at the switch.
sql('DROP TABLE t CASCADE; CREATE TABLE t DISTRIBUTED BY (k) INTO 2 AS TABLE mirror; ALTER TABLE t ADD PRIMARY KEY (k)');
$holder->query('BEGIN; SELECT FROM t LIMIT 0');
wait_until_blocked($changer->send('ALTER TABLE t MODIFY DISTRIBUTION INTO 3 BUCKETS CONCURRENTLY'), $holder);
sql('CREATE VIEW peek AS TABLE t_b0');
$holder->query('COMMIT');
like($changer->try_finish, qr/view public.peek depends on its part/, 'a new obstacle is refused');
sql('DROP VIEW peek');

# A dump taken meanwhile has the old layout, and nothing else, if in another order.
sub dump_text
{
	IPC::Run::run([ 'pg_dump', '-d', $node->connstr('postgres') ], '>', \my $dump) or die "pg_dump failed\n";
	return join "\n", sort grep { !/^\\(un)?restrict / } split /\n/, $dump;
}
sql('CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root)');
my $published = 'SELECT tablename FROM pg_publication_tables ORDER BY 1';
my $before = dump_text() . sql($published);
$holder->query('BEGIN; SELECT FROM t LIMIT 0');
wait_until_blocked($changer->send('ALTER TABLE t MODIFY DISTRIBUTION INTO 3 BUCKETS CONCURRENTLY'), $holder);
is(dump_text() . sql($published), $before, 'dumps and publications see nothing of a running change');
$holder->query('COMMIT');
$changer->finish;

# A dump that has listed the tables, but has yet to lock this one, fails rather than lose rows.
for my $change ('MODIFY DISTRIBUTION INTO 6 BUCKETS', 'DROP DISTRIBUTION', 'ADD DISTRIBUTION INTO 2 BUCKETS')
{
	$holder->query('BEGIN; LOCK mirror');
	my $dump = IPC::Run::start([ 'pg_dump', '--inserts', '-d', $node->connstr('postgres') ], '>', \my $out, '2>', \my $err);
	wait_for($node, q{SELECT count(*) FROM pg_locks WHERE relation = 'mirror'::regclass AND NOT granted}, 1);
	sql("ALTER TABLE t $change CONCURRENTLY");
	$holder->query('COMMIT');
	$dump->finish;
	like($err, qr/has changed since this transaction began|"public.t_b0" does not exist/, "$change: an overtaken dump fails");
}

$_->close for $changer, $holder, $other, @old;
done_testing();
