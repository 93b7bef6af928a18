# Waiting for a materialized table, who may refresh it, and what a monitoring role sees.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('operations', conf => "autovacuum = off\ndistbucket.max_workers = 1");
my $slow = q{FRESHNESS = INTERVAL '1' DAY REFRESH_MODE =};
my $status = 'distbucket.materialized_tables';
my $session = session($node);

sub sql { return $session->query(shift) }

sql(<<~"SQL");
	CREATE ROLE reader LOGIN;
	CREATE ROLE monitor LOGIN IN ROLE pg_monitor;
	CREATE TABLE source (k text, n int) PARTITIONED BY (k) DISTRIBUTED BY (n) INTO 2 AS SELECT 'secret' AS k, 1 AS n;
	CREATE VIEW over_source AS TABLE source;
	CREATE MATERIALIZED TABLE sums $slow CONTINUOUS AS SELECT k, avg(n), sum(n) AS n FROM over_source GROUP BY k;
	CREATE MATERIALIZED TABLE middle $slow FULL AS SELECT k, n FROM sums;
	CREATE MATERIALIZED TABLE total $slow CONTINUOUS AS SELECT sum(n) AS n FROM middle;
	GRANT SELECT ON total TO reader;
	SQL
my $reader = session($node, user => 'reader');
my $monitor = session($node, user => 'monitor');
my $wait = q{SELECT distbucket.wait_for('total', '2 minutes')};
my $add = q{INSERT INTO source VALUES ('secret', 1)};

for my $expected (2 .. 6)
{
	sql($add);
	is($reader->query("BEGIN READ ONLY; $wait; TABLE total; SELECT pg_current_xact_id_if_assigned() IS NULL; COMMIT"),
		"t\n$expected\nt", 'a reader gets the write through the chain, and writes nothing');
}
my $refreshes = "SELECT total_refreshes FROM $status WHERE table_name = 'sums'::regclass";
is(sql($refreshes), 6, 'each wait took one refresh');
is(sql("SELECT distbucket.wait_for('sums', '2 minutes'); $refreshes"), "t\n6", 'an idle table needs none');

like($reader->try(q{SELECT distbucket.wait_for('sums')}), qr/permission denied for table sums/, 'it takes SELECT');
like($session->try(q{SELECT distbucket.wait_for('source')}), qr/not a materialized table/, 'and a materialized table');
like($session->try(q{SELECT distbucket.wait_for('total', '-1 s')}), qr/must not be negative/, 'and a timeout');
like(($node->psql('postgres', "BEGIN ISOLATION LEVEL REPEATABLE READ; $wait"))[2], qr/would not see the refresh/, 'and READ COMMITTED');

sql("ALTER MATERIALIZED TABLE sums SUSPEND; $add; $add");
is($reader->query(q{SELECT distbucket.wait_for('total', '0.2 s'); TABLE total}), "f\n6", 'a suspended table upstream makes it time out');
is($monitor->query("SELECT table_name, pending_changes FROM $status ORDER BY table_name"),
	"sums|2\nmiddle|\ntotal|0", 'pg_monitor sees every table, and the changes that wait');

my $asleep = "SELECT wait_event = 'Extension' FROM pg_stat_activity WHERE pid = " . $reader->pid;
$reader->send("$wait; TABLE total");
wait_for($node, $asleep, name => 'the reader waits');
is(sql("SELECT count(*) FROM pg_locks WHERE relation = 'total'::regclass AND pid = " . $reader->pid), 0, 'without a lock');
sql('ALTER MATERIALIZED TABLE sums RESUME');
is($reader->finish, "t\n8", 'and goes on once the chain can be refreshed');

is($monitor->query('TABLE distbucket.dependencies ORDER BY 1'), "sums|source\nmiddle|sums\ntotal|middle", 'sources, through views');
is($reader->query('TABLE distbucket.dependencies'), 'total|middle', 'others see those of their own tables');
is($reader->query(q{SELECT distbucket.pending_changes('sums'), distbucket.state_bytes('sums')}), '|', 'and no figure of another');
is( $monitor->query("SELECT state_bytes, state_bytes > 0 FROM $status WHERE table_name = 'sums'::regclass"),
	sql(q{SELECT sum(pg_total_relation_size(oid)), true FROM pg_class WHERE relname ~ ('^distbucket_' || 'sums'::regclass::oid || '_\d+$')}),
	'state_bytes is the size of the stores');
is($monitor->query('SELECT table_name, buckets FROM distbucket.tables'), 'source|2', 'pg_monitor sees layouts');
is($monitor->query('SELECT count(*) > 0, count(partition), count(bounds) FROM distbucket.buckets'), 't|0|0', 'without their values');

sql(<<~"SQL");
	CREATE SCHEMA closed;
	CREATE MATERIALIZED TABLE closed.frozen FROZEN WHERE (n < 0) AS SELECT 1 AS n;
	CREATE MATERIALIZED TABLE closed.ticking PARTITIONED BY (ds)
	    WITH ('partition.fields.ds.date-formatter' = 'yyyy-MM-dd') $slow FULL AS SELECT '2020-01-01' AS ds;
	CREATE MATERIALIZED TABLE closed.following WITH ('source.follow-names' = 'yes') AS SELECT 1 AS n;
	BEGIN;
	LOCK closed.frozen;
	SQL
is( $monitor->query("SELECT table_name, keeps_history, follows_names FROM $status WHERE table_name::text ~ 'closed' ORDER BY table_name::text"),
	"closed.following|f|t\nclosed.frozen|t|f\nclosed.ticking|t|f", 'what tools must know takes no lock, and no right to the schema');
sql('COMMIT; SET client_min_messages = warning; DROP SCHEMA closed CASCADE; RESET client_min_messages');
is($reader->query(q{SELECT distbucket.keeps_history('sums'), distbucket.follows_names('sums')}), '|', 'but a right to the table');

sql(<<~"SQL");
	CREATE TABLE texts (t text);
	CREATE MATERIALIZED TABLE numbers $slow FULL AS SELECT t::int FROM texts;
	INSERT INTO texts VALUES ('secret');
	SQL
$session->send(q{SELECT distbucket.wait_for('numbers', '2 minutes')});
wait_for($node, "SELECT total_failures > 0 FROM $status WHERE table_name = 'numbers'::regclass", name => 'a failure is counted');
is($monitor->query("SELECT last_error FROM $status WHERE status = 'FAILING'"), 'SQLSTATE 22P02', 'pg_monitor gets its code');
unlike($monitor->query("TABLE $status; TABLE distbucket.refresh_history"), qr/secret/, 'and no value');
$node->safe_psql('postgres', 'DROP TABLE numbers');
like($session->try_finish, qr/dropped during the wait/, 'a waiter does not block a DROP');
is( $monitor->query(<<~"SQL"), 't', 'the totals are those of the history');
	SELECT bool_and((total_refreshes + total_failures, total_refresh_time) =
	                (SELECT count(*), sum(duration) FROM distbucket.refresh_history h WHERE h.table_name = m.table_name))
	FROM $status m
	SQL

like($reader->try($_), qr/must be owner/, "SELECT does not allow $_")
  for 'ALTER MATERIALIZED TABLE total REFRESH', q{CALL distbucket.catch_up('total')};
SKIP:
{
	skip 'MAINTAIN came with version 17', 4 if sql('SHOW server_version_num') < 170000;
	sql("GRANT MAINTAIN ON total TO reader; $add");
	is($reader->query(q{CALL distbucket.catch_up('total'); TABLE total}), 9, 'MAINTAIN allows catch_up');
	is($reader->try('ALTER MATERIALIZED TABLE total REFRESH'), '', 'and REFRESH');
	like($reader->try('ALTER MATERIALIZED TABLE total SUSPEND'), qr/must be owner/, 'and no more');
	sql("CREATE MATERIALIZED TABLE numbers $slow FULL AS SELECT t::int FROM texts WITH NO DATA; GRANT MAINTAIN ON numbers TO reader");
	like($reader->try('ALTER MATERIALIZED TABLE numbers REFRESH'), qr/^(?!.*secret).*SQLSTATE 22P02/s, 'an error shows it no value');
}

# Returns for how many tables the worker remembers an idle check. The one that stays keeps the worker alive.
sub remembered
{
	my $offset = -s $node->logfile;

	sql(q{SELECT distbucket.wait_for('stays', '2 minutes')});
	sql(q{SELECT pg_log_backend_memory_contexts(pid) FROM pg_stat_activity WHERE backend_type = 'distbucket worker'});
	$node->wait_for_log(qr/Grand total/, $offset);
	return scalar(() = slurp_file($node->logfile, $offset) =~ /; idle table:/g);
}

sql('DROP TABLE source, texts CASCADE; CREATE TABLE still (n int)');
sql("CREATE MATERIALIZED TABLE $_ FRESHNESS = INTERVAL '1' SECOND AS TABLE still; SELECT distbucket.wait_for('$_', '2 minutes')")
  for qw(stays goes);
is(remembered(), 2, 'a worker remembers idle tables');
sql('DROP TABLE goes');
is(remembered(), 1, 'until they are dropped');

$node->safe_psql('postgres', "CREATE DATABASE $_") for qw(dumped restored);
$node->safe_psql('dumped', <<~'SQL');
	CREATE EXTENSION distbucket;
	CREATE TABLE source AS SELECT 1 AS n;
	CREATE MATERIALIZED VIEW counts AS SELECT n, count(*) FROM source GROUP BY n;
	CREATE VIEW over_counts AS TABLE counts;
	ALTER MATERIALIZED VIEW counts SET FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = CONTINUOUS;
	ALTER MATERIALIZED TABLE counts ADD CONSTRAINT pk PRIMARY KEY (n) NOT ENFORCED;
	ALTER MATERIALIZED TABLE counts MODIFY n int COMMENT 'a number';
	COMMENT ON MATERIALIZED TABLE counts IS 'was a view';
	SQL
my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, $node->connstr('dumped') ], 'a former materialized view is dumped');
$node->command_ok([ 'pg_restore', '-e', '-d', $node->connstr('restored'), $dump ], 'and restored');
my $show = 'SHOW CREATE OR ALTER MATERIALIZED TABLE counts';
is($node->safe_psql('restored', $show), $node->safe_psql('dumped', $show), 'with its key and comments');
is($node->safe_psql('restored', q{INSERT INTO source VALUES (1); SELECT distbucket.wait_for('counts', '2 minutes'); TABLE over_counts}),
	"t\n1|2", 'and is kept fresh');

done_testing();
