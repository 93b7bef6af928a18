# CONCURRENTLY under steady writers. Each does to a plain mirror what it does to the table, in one
# transaction, so the two must be equal under every snapshot, also on a standby and a subscriber.
use strict;
use warnings;

use Distbucket;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', init => { allows_streaming => 'logical' }, conf => 'autovacuum_naptime = 1');
my $directory = PostgreSQL::Test::Utils::tempdir;

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sql(<<'SQL');
CREATE EXTENSION amcheck;
CREATE TABLE kinds AS SELECT generate_series(0, 9) AS kind;
ALTER TABLE kinds ADD PRIMARY KEY (kind);
CREATE TABLE t (k int PRIMARY KEY, kind int REFERENCES kinds, v int, body text);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
INSERT INTO t SELECT i, i % 10, 0, repeat('b', (i % 50 = 0)::int * 3000) FROM generate_series(1, 3000) i;
CREATE INDEX ON t (kind);
CREATE TABLE child (k int REFERENCES t ON DELETE CASCADE ON UPDATE CASCADE);
CREATE INDEX ON child (k);
CREATE TABLE mirror AS TABLE t;
ALTER TABLE mirror ADD PRIMARY KEY (k);
CREATE MATERIALIZED TABLE sums FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = CONTINUOUS
    AS SELECT kind, count(*), sum(v) FROM t GROUP BY kind;
CREATE SEQUENCE writes;
CREATE PUBLICATION changes FOR TABLE t WITH (publish_via_partition_root);
SQL

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
my $subscriber = start_node('subscriber', extension => 0);
$subscriber->safe_psql('postgres', <<~"SQL");
	CREATE TABLE t (k int PRIMARY KEY, kind int, v int, body text);
	CREATE SUBSCRIPTION changes CONNECTION '@{[ $node->connstr ]} dbname=postgres' PUBLICATION changes;
	SQL
wait_for($subscriber, 'SELECT srsubstate FROM pg_subscription_rel', 'r');

sub digest
{
	my ($table) = @_;

	return "SELECT count(*) || ':' || sum(hashtext(x::text)) FROM $table x";
}

# A client keeps to keys of its own, so that no transaction has a reason to fail.
sub writer
{
	my ($sql, $more) = @_;

	return "\\set k 4 * random(1, 200) + :client_id\nBEGIN;\n"
	  . join('', map { "$sql;\n" =~ s/@/$_/gr } qw(t mirror))
	  . ($more // '')
	  . "SELECT nextval('writes');\nCOMMIT;\n";
}

my %scripts = (
	'update@8' => writer('UPDATE @ SET v = v + 1 WHERE k = :k', "INSERT INTO child SELECT k FROM t WHERE k = :k;\n"),
	'upsert@4' => writer(q{INSERT INTO @ VALUES (:k, 1, 0, repeat('u', 3000)) ON CONFLICT (k) DO UPDATE SET kind = (@.kind + 1) % 10}),
	'delete@2' => writer('DELETE FROM @ WHERE k = :k'),
	'rekey@2' => writer('DELETE FROM @ WHERE k = :k + 10000; UPDATE @ SET k = k + 10000 WHERE k = :k'),
	'undo@2' => writer('SAVEPOINT s; DELETE FROM @ WHERE k = :k; ROLLBACK TO s'),
	'read@1' => <<~"SQL");
		BEGIN ISOLATION LEVEL REPEATABLE READ;
		SELECT 1;
		\\sleep 20 ms
		SELECT 1 / ((@{[ digest('t') ]}) = (@{[ digest('mirror') ]}))::int;
		COMMIT;
		SQL
append_to_file("$directory/" . s/@.*//r, $scripts{$_}) for keys %scripts;

my $pgbench = IPC::Run::start(
	[ qw(pgbench --no-vacuum --client=4 --time=600), (map { "--file=$directory/$_" } keys %scripts), $node->connstr('postgres') . ' application_name=load' ],
	'>&', \my $output);
my $old = session($node);

for my $change (
	'ADD DISTRIBUTION BY (k) INTO 4',
	'MODIFY DISTRIBUTION INTO 7 BUCKETS',
	'MODIFY DISTRIBUTION BY RANGE (k) INTO 3',
	'MODIFY DISTRIBUTION BY DIRECT HASH (k)',
	'DROP DISTRIBUTION')
{
	my $writes = sql(q{SELECT nextval('writes') + 100});

	$old->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	wait_for($node, "SELECT last_value > $writes FROM writes", name => 'the writers are at work');
	sql("ALTER TABLE t $change CONCURRENTLY");
	is($old->query(digest('t')), $old->query(digest('mirror')), "$change: an old snapshot");
	$old->query('COMMIT');
	is(sql("SELECT (@{[ digest('t') ]}) = (@{[ digest('mirror') ]})"), 't', "$change: a new snapshot");
}
is(sql(q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'load'}), 4, 'all clients are there');
$pgbench->kill_kill;
unlike($output, qr/error/i, 'no client has had an error');
unlike(slurp_file($node->logfile), qr/could not serialize|deadlock detected/, 'nor a failed transaction');
wait_for($node, q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'load'}, 0);
$old->close;

is(sql('SELECT count(*) FROM child WHERE k NOT IN (SELECT k FROM t)'), 0, 'no child has lost its parent');
$node->command_ok([ qw(pg_amcheck --heapallindexed --parent-check -s public), 'postgres' ], 'pg_amcheck');
wait_for($node, 'TABLE sums ORDER BY kind', sql('SELECT kind, count(*), sum(v) FROM mirror GROUP BY 1 ORDER BY 1'));
wait_for($_, digest('t'), sql(digest('mirror')), name => $_->name . ' has the same rows') for $standby, $subscriber;

done_testing();
