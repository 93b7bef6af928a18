# No worker looks at a quiet table, and every kind of commit ends the quiet before it is visible.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('quiet', init => { allows_streaming => 'logical' }, conf => "autovacuum = off\nmax_prepared_transactions = 2");
my $fast = q{FRESHNESS = INTERVAL '0.1' SECOND REFRESH_MODE = CONTINUOUS};
my $status = 'distbucket.materialized_tables';
my $session = session($node);

sub sql { return $session->query(shift) }

# Only a quiet table is as of a time later than the start of the statement that asks.
sub become_quiet
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return wait_for($node, "SELECT bool_and(data_timestamp >= statement_timestamp()) FROM $status",
		name => "quiet $name");
}

# Commits the change. From then on, the end of the chain must have it or admit to being older.
sub arrives
{
	my ($change, $expected, $commit) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	($commit // \&sql)->($change);
	my $now = sql('SELECT clock_timestamp()');
	my $claims = "SELECT data_timestamp >= '$now' FROM $status WHERE table_name = 'chained'::regclass";
	my $at_once = sql("$claims; TABLE chained");
	ok($at_once =~ /^f/ || $at_once eq "t\n$expected", "not shown fresher than it is: $change");
	become_quiet('again');
	return is(sql('TABLE chained'), $expected, 'with the change');
}

sql(<<~"SQL");
	CREATE TABLE source (n int PRIMARY KEY) PARTITION BY RANGE (n);
	CREATE TABLE low PARTITION OF source FOR VALUES FROM (0) TO (100);
	CREATE TABLE high AS SELECT 100 AS n;
	ALTER TABLE high ADD PRIMARY KEY (n);
	CREATE FUNCTION scaled(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n;
	CREATE MATERIALIZED TABLE total $fast AS SELECT coalesce(sum(scaled(n)), 0) AS n FROM source;
	CREATE MATERIALIZED TABLE chained $fast AS TABLE total;
	CREATE TABLE other (n int);
	CREATE MATERIALIZED TABLE apart $fast AS TABLE other;
	SQL
become_quiet('at first');

# Each look reads the state of all tables, and a busy worker reports its counts every second.
my $looks = q{SELECT seq_scan + idx_scan AS looks FROM pg_stat_all_tables WHERE relid = 'distbucket.refresh_state'::regclass};
sql('SELECT pg_stat_force_next_flush()');
wait_for($node, <<~"SQL", name => 'a second passes in which no worker reads the state', timeout => 30);
	($looks) \\gset before_
	DO 'BEGIN PERFORM pg_sleep(1.1); END';
	SELECT looks = :before_looks FROM ($looks) l
	SQL

is(sql(<<~"SQL"), 't', "a write to another table's source leaves a table quiet");
	INSERT INTO other VALUES (1);
	SELECT data_timestamp >= statement_timestamp() FROM $status WHERE table_name = 'chained'::regclass
	SQL

arrives('INSERT INTO source VALUES (1)', 1);
arrives('BEGIN; SAVEPOINT s; INSERT INTO source VALUES (9); ROLLBACK TO s; INSERT INTO source VALUES (2); COMMIT', 3);
arrives('TRUNCATE low', 0);
arrives('ALTER TABLE source ATTACH PARTITION high FOR VALUES FROM (100) TO (200)', 100);
arrives('CREATE OR REPLACE FUNCTION scaled(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN 2 * n', 200);

my $writer = session($node);
$writer->query('BEGIN; INSERT INTO source VALUES (1)');
sql('CREATE TABLE unrelated ()');
become_quiet('beside an open write');
arrives('COMMIT', 202, sub { $writer->query(shift) });

# Waits until a worker has seen that there is nothing to apply yet.
sub is_looked_at
{
	my $now = sql('SELECT clock_timestamp()');

	return wait_for($node, "SELECT bool_and(data_timestamp > '$now') FROM $status", name => 'a prepared transaction holds nothing up');
}

sql(q{BEGIN; INSERT INTO source VALUES (2); PREPARE TRANSACTION 'rows'});
is_looked_at();
arrives(q{COMMIT PREPARED 'rows'}, 206);
sql(q{BEGIN; CREATE OR REPLACE FUNCTION scaled(n int) RETURNS int IMMUTABLE LANGUAGE sql RETURN n; PREPARE TRANSACTION 'ddl'});
is_looked_at();
arrives(q{COMMIT PREPARED 'ddl'}, 103);

# This one is prepared without our callback.
$_->close for $session, $writer;
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
$node->safe_psql('postgres', q{BEGIN; INSERT INTO source VALUES (3); PREPARE TRANSACTION 'old'});
$node->append_conf('postgresql.conf', "shared_preload_libraries = 'distbucket'");
$node->restart;
$session = session($node);
is_looked_at();
arrives(q{COMMIT PREPARED 'old'}, 106);

sql('CREATE DATABASE origin');
$node->safe_psql('origin', <<~'SQL');
	CREATE TABLE source (n int PRIMARY KEY);
	CREATE PUBLICATION everything FOR TABLE source;
	SELECT pg_create_logical_replication_slot('feed', 'pgoutput');
	SQL
my $origin = $node->connstr('origin') =~ s/'/''/gr;
sql("CREATE SUBSCRIPTION feed CONNECTION '$origin' PUBLICATION everything WITH (create_slot = off, copy_data = off)");
become_quiet('as a subscriber');
arrives('INSERT INTO source VALUES (4)', 110,
	sub { $node->safe_psql('origin', shift); wait_for($node, 'SELECT count(*) FROM source WHERE n = 4', 1) });

done_testing();
