# After any kind of restore into a running server, refresh resumes and no row is doubled.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('dump', conf => 'wal_level = logical');
my $directory = $node->basedir;
my $fast = q{FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL};

sub run
{
	my @command = @_;

	return $node->command_ok(\@command, "@command" =~ s/\Q$directory\E//r);
}

$node->safe_psql('postgres', <<~"SQL");
	CREATE TABLE source AS SELECT i AS id, i % 2 AS kind FROM generate_series(1, 100) i;
	CREATE MATERIALIZED TABLE copied PARTITIONED BY (kind) DISTRIBUTED INTO 2 BUCKETS $fast AS TABLE source;
	CREATE MATERIALIZED TABLE counted $fast AS SELECT count(*) FROM copied;
	CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root);
	SQL
run('pg_dump', '-f', "$directory/plain", 'postgres');
run('pg_dump', '-f', "$directory/schema", '--schema-only', 'postgres');
run('pg_dump', '-f', "$directory/custom", '-Fc', 'postgres');

$node->safe_psql('postgres', "CREATE DATABASE \"$_\"") for qw(plain schema custom parallel);
run('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', "$directory/$_", $_) for qw(plain schema);
run('pg_restore', '-e', '-d', 'custom', "$directory/custom");
run('pg_restore', '-e', '-j', '3', '-d', 'parallel', "$directory/custom");

for my $database (qw(plain schema custom parallel))
{
	$node->safe_psql($database, 'INSERT INTO source VALUES (0, 0), (0, 7)');
	wait_for($node, 'TABLE counted', $database eq 'schema' ? '2' : '102', dbname => $database, timeout => 30);
	like(($node->psql($database, 'DELETE FROM copied'))[2], qr/cannot change materialized table/);
}

$node->safe_psql('plain', 'DROP TABLE counted, copied');
is($node->safe_psql('plain', q{SELECT count(*) FROM pg_views WHERE schemaname = 'public'}),
	0, 'the views go with their tables');

run('pg_restore', '--clean', '--if-exists', '-d', 'postgres', "$directory/custom");
$node->safe_psql('postgres', 'INSERT INTO source VALUES (0, 0)');
wait_for($node, 'TABLE counted', '101', timeout => 30);

done_testing();
