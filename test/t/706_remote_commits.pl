# A transaction commits on all of its servers or on none, and READ COMMITTED holds there.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Servers;
use Test::More;
use Transfers;

my $nodes = start_bank();
my ($main, $east, $west) = @$nodes{qw(main east west)};

crash_in($nodes, @$_)
  for [qw(writing west)], [qw(preparing west)], [qw(preparing east)], [qw(preparing main)], [qw(prepared main)],
  [qw(prepared east)], [qw(decided main)], [qw(telling west)];

my $load = start_load($nodes, '-t', 100);
like(stop_load($nodes, $load), qr{processed: 400/400.*failed transactions: 0 }s, 'writers of busy rows wait, and none fails');
check_total($nodes, 'after the load');
wait_for($main, 'SELECT count(*) FROM distbucket.commit_decisions', 0, name => 'decisions are forgotten', timeout => 90);

# While a server is down, the view shows what it is owed. Without workers, a new connection settles that.
$main->safe_psql('postgres', 'ALTER SYSTEM SET distbucket.max_workers = 0; SELECT pg_reload_conf()');
$main->restart;
my $on_west = 'SELECT balance FROM accounts WHERE id = 2';
my $before = $main->safe_psql('postgres', $on_west);
my ($client, $pids, $release) = hold_transfer($nodes, 'decided');
is($main->safe_psql('postgres', 'SELECT count(*) FROM distbucket.in_doubt'), 0, 'a commit that is under way is not in doubt');
$west->stop('immediate');
is($release->('west'), '', 'a commit does not fail once it is decided');
like($client->messages, qr/has committed, but server "west" has not confirmed it/, 'but warns');
$client->close;
my $in_doubt = 'SELECT server, outcome, prepared_at IS NOT NULL, problem FROM distbucket.in_doubt';
is($main->safe_psql('postgres', $in_doubt), 'west|commit|f|could not connect to server "west"', 'the view shows it');
$west->start;
is($main->safe_psql('postgres', $in_doubt), 'west|commit|t|', 'also once the server is back');
is($main->safe_psql('postgres', $on_west), $before + 1, 'the first reader sees the commit');
is($main->safe_psql('postgres', $in_doubt), '', 'and nothing is left in doubt');
$main->safe_psql('postgres', 'ALTER SYSTEM RESET distbucket.max_workers; SELECT pg_reload_conf()');

my ($db, $other) = map { session($main) } 1, 2;
my $add = sub { join ' ', map { "UPDATE accounts SET balance = balance + 1 WHERE id = $_;" } @_ };

# Counts the transactions that the SQL has other servers prepare.
sub prepares
{
	my ($sql) = @_;
	my @offsets = map { -s $_->logfile } $east, $west;

	$db->query($sql);
	return scalar(() = (slurp_file($east->logfile, $offsets[0]) . slurp_file($west->logfile, $offsets[1])) =~ /statement: PREPARE TRANSACTION/g);
}

$_->safe_psql('postgres', 'ALTER SYSTEM SET log_statement = "all"; SELECT pg_reload_conf()') for $east, $west;
$db->query('CREATE SEQUENCE ids START 100 INCREMENT 3; CREATE TABLE notes (n int UNIQUE DEFERRABLE INITIALLY DEFERRED)');
is(prepares("BEGIN; $_->[0]; COMMIT"), $_->[1], "$_->[1] prepared: $_->[0]")
  for [ $add->(1, 4), 0 ], [ $add->(1) . 'SELECT count(*) FROM accounts', 0 ],
  [ 'UPDATE accounts SET balance = 0 WHERE balance = -123456', 0 ], [ q{INSERT INTO accounts VALUES (nextval('ids'), 0)}, 0 ],
  [ $add->(1, 2), 2 ], [ $add->(0, 1), 1 ], [ $add->(1) . 'INSERT INTO notes VALUES (1)', 1 ],
  [ $add->(1) . 'SELECT FROM accounts WHERE id = 2 FOR UPDATE', 2 ], [ 'CREATE INDEX ON accounts (balance)', 2 ];

# A commit that fails anywhere changes nothing.
my $rows = contents($db, 'accounts');
fails($db, 'BEGIN;' . $add->(1, 2) . 'INSERT INTO notes VALUES (1); COMMIT', qr/duplicate key/);
$db->query('BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE notes');
$other->query('BEGIN ISOLATION LEVEL SERIALIZABLE; TABLE notes; INSERT INTO notes VALUES (2)');
$db->query('INSERT INTO notes VALUES (3);' . $add->(1, 2));
$other->query('COMMIT');
fails($db, 'COMMIT', qr/could not serialize access/);
my $gate = session($west);
$gate->query('SELECT pg_advisory_lock(1)');
$db->send('BEGIN;' . $add->(1, 2) . 'COMMIT');
wait_for($west, 'SELECT count(*) FROM pg_locks WHERE NOT granted', 1);
$other->query("SELECT pg_cancel_backend(@{[ $db->pid ]})");
wait_for($east, 'SELECT count(*) FROM pg_prepared_xacts', 0, name => 'a cancel rolls back what has been prepared');
$gate->close;
like($db->try_finish, qr/canceling statement/, 'and fails the commit');
wait_for($west, 'SELECT count(*) FROM pg_prepared_xacts', 0);
is(contents($db, 'accounts'), $rows, 'none of that changed a row');
fails($db, 'BEGIN;' . $add->(1) . q{PREPARE TRANSACTION 'own'}, qr/cannot PREPARE.*COMMIT it/s);

# postgres_fdw may close its connections before the local commit.
my $balances = q{SELECT string_agg(balance::text, ' ' ORDER BY id) FROM accounts WHERE id IN (1, 2)};
$db->query(q{UPDATE accounts SET balance = 0; ALTER SERVER east OPTIONS (keep_connections 'off', parallel_commit 'on')});
my $watcher = session($east);
$db->query('BEGIN;' . $add->(1, 2) . 'COMMIT');
is($watcher->query('SELECT count(*) FROM pg_prepared_xacts') . $db->messages, 0, 'a commit ends without kept connections');
$watcher->close;
is($db->query($balances), '1 1', 'and is whole');
$db->query('ALTER SERVER east OPTIONS (DROP keep_connections)');

# Savepoints
is($db->query(<<"SQL"), '2 3', 'savepoints roll back their own part');
BEGIN; SAVEPOINT a; SAVEPOINT b; SELECT FROM accounts WHERE id = 1 \\g /dev/null
@{[ $add->(1, 2) ]} ROLLBACK TO b; @{[ $add->(2) ]} RELEASE a;
SAVEPOINT c; @{[ $add->(1) ]} ROLLBACK TO c; @{[ $add->(1, 2) ]} COMMIT; $balances
SQL

fails($db, 'BEGIN;' . $add->(1) . <<'SQL', qr/division by zero.*cannot commit, as the transaction has failed on server "east"/s);
DECLARE c CURSOR FOR SELECT FROM accounts WHERE id = 1 AND 1 / (balance - 3) > 0;
SAVEPOINT a; FETCH c; ROLLBACK TO a; COMMIT
SQL

# Each statement sees what was committed before it began.
my $read = 'SELECT balance FROM accounts WHERE id = 1';
$db->query("CREATE FUNCTION read() RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN ($read); END'; PREPARE read AS $read");
for my $first ($read, "EXPLAIN $read", $add->(4), 'DECLARE c CURSOR FOR TABLE accounts; FETCH c', 'SAVEPOINT a; SELECT read()')
{
	for my $then ($read, 'SELECT read()', 'EXECUTE read')
	{
		$db->query("BEGIN; $first");
		is($other->query($add->(1) . $read), $db->query("$then; ROLLBACK"), "READ COMMITTED: $first, then $then");
	}
}
is($db->try("SELECT count(*), query_to_xml('$read', true, true, '') FROM accounts"), '', 'a query can run inside another');
my $script = $main->basedir . '/portals.sql';
append_to_file($script, "BEGIN;\n$read;\n" . $add->(1) . "\n$read;\nCOMMIT;\n");
$main->command_ok([ qw(pgbench -n -t3 -Mprepared -f), $script, 'postgres' ], 'so can a driver\'s statements after another');
my $seen = $db->query("BEGIN ISOLATION LEVEL REPEATABLE READ; $read");
$other->query($add->(1));
is($db->query($read), $seen, 'REPEATABLE READ keeps its snapshot');
fails($db, $add->(1), qr/could not serialize access due to concurrent update/);
$db->query('ROLLBACK');

# An update waits for a busy row, whether it is sent whole or row by row.
for my $value ('balance + 1', 'balance + 1 + (random() * 0)::int')
{
	$seen = $other->query('BEGIN;' . $add->(1) . $read);
	$db->send("UPDATE accounts SET balance = $value WHERE id = 1 RETURNING balance");
	wait_for($east, 'SELECT count(*) FROM pg_locks WHERE NOT granted', 1, name => 'an update waits');
	$other->query('COMMIT');
	is($db->finish, $seen + 1, "and then computes $value from the new row");
}

# A query has one snapshot for the buckets of one server. Its first bucket makes it wait.
$db->query(<<'SQL');
CREATE TABLE pair (id int, n int) DISTRIBUTED BY DIRECT HASH (id) INTO 2;
INSERT INTO pair VALUES (0, 0), (1, 0);
CALL distbucket.spread('pair', '{east}');
SQL
$other->query('SELECT pg_advisory_lock(0)');
$db->send(q{SET enable_async_append = off; BEGIN; SELECT sum(n) FROM pair WHERE pg_advisory_xact_lock(id) IS NOT NULL; COMMIT});
wait_for($main, 'SELECT count(*) FROM pg_locks WHERE NOT granted', 1, name => 'a query is between two buckets');
$other->query('UPDATE pair SET n = n + 1 - 2 * id; SELECT pg_advisory_unlock(0)');
is($db->finish, 0, 'and does not see half of a transaction');

# Another mapping is another transaction there, which would miss this one's writes.
$db->query(<<'SQL');
CREATE ROLE viewer;
CREATE USER MAPPING FOR viewer SERVER east OPTIONS (user 'shard', password 'secret');
GRANT SELECT ON accounts TO viewer;
CREATE VIEW first AS SELECT * FROM accounts WHERE id = 1;
ALTER VIEW first OWNER TO viewer;
SQL
fails($db, "BEGIN; $_; TABLE first; ROLLBACK", qr/another user mapping in one transaction.*FOR PUBLIC/s)
  for $add->(1), 'TRUNCATE accounts';
$db->query('DROP VIEW first');

# A server that cannot prepare takes writes by itself, and no others.
$_->close for $db, $other;
$west->append_conf('postgresql.conf', 'max_prepared_transactions = 0');
$west->restart;
$db = session($main);
my $hint = qr/Set max_prepared_transactions on server "west"/;
$db->query("CALL distbucket.move_bucket('pair', 1, 'west')");
like($db->messages, qr/"west" has prepared transactions disabled.*$hint/s, 'a move says so');
is($db->try($add->(2)), '', 'a write to it alone commits');
$rows = contents($db, 'accounts');
fails($db, $_, qr/cannot commit a transaction that has written on several servers.*$hint/s)
  for 'BEGIN;' . $add->(1, 2) . 'COMMIT', 'BEGIN;' . $add->(0, 2) . 'COMMIT', 'TRUNCATE accounts', 'ALTER TABLE accounts ADD x int';
is(contents($db, 'accounts'), $rows, 'and they change nothing');
$db->close;

# What is in doubt on a server is settled also when its last bucket has been dropped.
$west->append_conf('postgresql.conf', 'max_prepared_transactions = 5');
$west->restart;
($client, $pids, $release) = hold_transfer($nodes, 'decided');
$west->stop('immediate');
$release->('west');
$client->query('DROP TABLE accounts, pair');
$client->close;
$west->start;
wait_for($west, 'SELECT count(*) FROM pg_prepared_xacts', 0, name => 'a worker needs no bucket to reach a server');
$main->safe_psql('postgres', 'CALL distbucket.drop_leftovers()');
is(tables_on($east, $west), '0 0', 'and then the leftovers can be dropped');

done_testing();
