# CONTINUOUS tables through dumps, database copies and replication, on either side of it.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

my $conf = 'distbucket.full_refresh_fallback = off';
my $node = start_node('origin', init => { allows_streaming => 'logical' }, conf => $conf);
my $directory = $node->basedir;
my $fast = q{FRESHNESS = INTERVAL '0.5' SECOND REFRESH_MODE = CONTINUOUS};
my $setup = <<~"SQL";
	\\i test/lib/verify.sql
	CREATE TABLE source (gone int, id int PRIMARY KEY, kind int);
	ALTER TABLE source DROP gone;
	CREATE TABLE kinds (kind int, name text) DISTRIBUTED BY (kind) INTO 2;
	ALTER TABLE kinds REPLICA IDENTITY FULL;
	CREATE MATERIALIZED TABLE named DISTRIBUTED INTO 2 BUCKETS $fast AS SELECT id, name FROM source LEFT JOIN kinds USING (kind);
	CREATE MATERIALIZED TABLE counted $fast AS SELECT name, count(*), max(id) FROM named GROUP BY name;
	SQL
my $next_id = 1000;

sub run
{
	my @command = @_;

	return $node->command_ok(\@command, "@command" =~ s/\Q$directory\E//r);
}

sub change
{
	my ($server, $database) = @_;

	$next_id++;
	return $server->safe_psql($database, <<~"SQL");
		INSERT INTO source VALUES ($next_id, 1);
		DELETE FROM source WHERE id = $next_id - 1000;
		UPDATE kinds SET name = 'name $next_id' WHERE kind = 1;
		SQL
}

# Workers bring a first change with no manual step, and a second one incrementally.
sub resumes
{
	my ($name, $server, $database) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	change($server, $database);
	wait_for($server, 'TABLE lagging', '', dbname => $database, name => "$name: a change arrives");
	my $since = $server->safe_psql($database, 'SELECT now()');
	change($server, $database);
	wait_for($server, 'TABLE lagging', '', dbname => $database, name => "$name: so does the next");
	return is($server->safe_psql($database, <<~"SQL"), 'incremental|2', "$name: incrementally");
		SELECT kind, count(DISTINCT table_name) FROM distbucket.refresh_history WHERE started_at > '$since' GROUP BY kind
		SQL
}

$node->safe_psql('postgres', $setup . <<~'SQL');
	INSERT INTO source SELECT i, i % 3 FROM generate_series(1, 100) i;
	INSERT INTO kinds VALUES (0, 'zero'), (1, 'one'), (1, 'one');
	CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root);
	CREATE PUBLICATION sources FOR TABLE source, kinds WITH (publish_via_partition_root);
	SQL

# The dumps are taken while changes are pending.
my $holder = session($node);
$holder->query(q{BEGIN; CALL distbucket.catch_up('counted')});
change($node, 'postgres');
run('pg_dump', '-f', "$directory/plain", 'postgres');
run('pg_dump', '-f', "$directory/schema", '--schema-only', 'postgres');
run('pg_dump', '-f', "$directory/custom", '-Fc', 'postgres');
$holder->close;
unlike(slurp_file("$directory/plain"), qr/distbucket_\d/, 'no log or state is dumped');

$node->safe_psql('postgres', "CREATE DATABASE \"$_\"") for qw(plain schema parallel);
run('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$directory/$_", $_) for qw(plain schema);
run('pg_restore', '-e', '-j', '3', '-d', 'parallel', "$directory/custom");
resumes("$_ restore", $node, $_) for qw(plain schema parallel);

run('pg_restore', '-e', '--clean', '--if-exists', '-d', 'plain', "$directory/custom");
resumes('restore with --clean', $node, 'plain');
is($node->safe_psql('plain', 'SELECT count(*) FROM helpers'),
	$node->safe_psql('postgres', 'SELECT count(*) FROM helpers'), 'which leaves no old log behind');

change($node, 'parallel');
$node->safe_psql('postgres', 'CREATE DATABASE copied TEMPLATE parallel');
resumes('a copy of the database', $node, 'copied');
$node->safe_psql('postgres', "DROP DATABASE \"$_\"") for qw(plain schema parallel copied);

# One subscriber takes every table and has no distbucket. The other keeps its own materialized tables.
my $subscriber = start_node('subscriber', conf => $conf);
my $connection = $node->connstr . ' dbname=postgres';

$subscriber->safe_psql('postgres', "CREATE DATABASE stock; $setup");
$subscriber->safe_psql('postgres', "CREATE SUBSCRIPTION sources CONNECTION '$connection' PUBLICATION sources");
$subscriber->safe_psql('stock', <<~"SQL");
	CREATE TABLE source (id int PRIMARY KEY, kind int);
	CREATE TABLE kinds (kind int, name text);
	CREATE TABLE named (id int, name text);
	CREATE TABLE counted (name text, count bigint, max int);
	CREATE SUBSCRIPTION everything CONNECTION '$connection' PUBLICATION everything;
	SQL

sub subscribers_follow
{
	my ($name) = @_;
	my $contents = 'SELECT * FROM counted ORDER BY 1; SELECT * FROM named ORDER BY 1, 2';

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	wait_for($node, 'TABLE lagging', '', name => "$name: the publisher refreshes");
	my $expected = $node->safe_psql('postgres', $contents);
	wait_for($subscriber, $contents, $expected, dbname => 'stock', name => "$name: its tables are replicated");
	return wait_for($subscriber, $contents, $expected, name => "$name: a subscriber's own tables follow");
}

subscribers_follow('first copy');
my $since = $subscriber->safe_psql('postgres', 'SELECT now()');
change($node, 'postgres');
subscribers_follow('changes');
is($subscriber->safe_psql('postgres', "SELECT DISTINCT kind FROM distbucket.refresh_history WHERE started_at > '$since'"),
	'incremental', 'incrementally');

change($node, 'postgres');
$node->safe_psql('postgres', <<~'SQL');
	ALTER TABLE source ADD DISTRIBUTION BY (id) INTO 2;
	ALTER TABLE kinds MODIFY DISTRIBUTION INTO 3 BUCKETS;
	ALTER MATERIALIZED TABLE named MODIFY DISTRIBUTION BY (id) INTO 3 BUCKETS;
	SQL
change($node, 'postgres');
subscribers_follow('redistribution');
$node->safe_psql('postgres', 'TRUNCATE kinds');
subscribers_follow('TRUNCATE');
$subscriber->safe_psql('postgres', 'DROP SUBSCRIPTION sources');
$subscriber->safe_psql('stock', 'DROP SUBSCRIPTION everything');

# Transaction ids mean something else on another server.
run('pg_dump', '-f', "$directory/moved", '--no-publications', 'postgres');
$subscriber->safe_psql('postgres', 'CREATE DATABASE moved');
$subscriber->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$directory/moved", 'moved' ], 'restore elsewhere');
resumes('another server', $subscriber, 'moved');

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
change($node, 'postgres');
$node->wait_for_catchup($standby, 'replay', $node->lsn('insert'));
$standby->promote;
resumes('a promoted standby', $standby, 'postgres');

done_testing();
