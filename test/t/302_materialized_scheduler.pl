# The workers keep tables fresh, recover by themselves, and stay out of the way.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('scheduler', conf => "distbucket.max_workers = 2\nrestart_after_crash = on");
my $fast = q{FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL};

sub sql
{
	my ($sql, $database) = @_;

	return $node->safe_psql($database // 'postgres', $sql);
}

sub status
{
	my ($table) = @_;

	return "SELECT status, last_error FROM distbucket.materialized_tables WHERE table_name = '$table'::regclass";
}

sql(<<~"SQL");
	CREATE TABLE source AS SELECT 1 AS n;
	CREATE MATERIALIZED TABLE lazy REFRESH_MODE = FULL AS TABLE source;
	CREATE MATERIALIZED TABLE parted PARTITIONED BY (n) $fast AS TABLE source WITH NO DATA;
	CREATE MATERIALIZED TABLE diamond $fast AS SELECT lazy.n AS a, parted.n AS b FROM lazy, parted;
	CREATE MATERIALIZED TABLE chained $fast AS SELECT 12 / n AS n FROM lazy;
	UPDATE source SET n = 2;
	SQL
wait_for($node, 'TABLE chained', '6', name => 'a table pulls its upstream table along');
wait_for($node, 'TABLE diamond', '2|2');
wait_for($node, "SELECT count(*) FROM pg_partition_tree('parted') WHERE isleaf", '1');
is(sql(q{SELECT count(*) FROM diamond WHERE a <> b}), 0, 'both paths are as of one instant');

sql('UPDATE source SET n = 0');
wait_for($node, status('chained'), 'FAILING|division by zero');
wait_for($node, 'TABLE diamond', '0|0', name => 'other tables carry on');
sql('UPDATE source SET n = 3');
wait_for($node, status('chained'), 'ACTIVE|');

# A refresh of this table lasts for as long as the test holds an advisory lock.
my $holder = session($node);
my $stuck = q{FROM pg_stat_activity WHERE wait_event = 'advisory' AND query = 'distbucket: refreshing public.slow'};
sql(<<~"SQL");
	CREATE FUNCTION gate() RETURNS text LANGUAGE sql SET lock_timeout = 0 RETURN pg_advisory_xact_lock_shared(1)::text;
	CREATE MATERIALIZED TABLE slow $fast AS SELECT n, gate() FROM source;
	SQL
$holder->query('SELECT pg_advisory_lock(1)');
wait_for($node, "SELECT count(*) $stuck", '1');
wait_for($node, "SELECT phase FROM distbucket.progress WHERE table_name = 'slow'::regclass", 'running the query');
sql('UPDATE source SET n = 4');
wait_for($node, 'TABLE chained', '3', name => 'a slow refresh does not hold up the others');
sql("SELECT pg_cancel_backend(pid) $stuck");
wait_for($node, "SELECT count(*) > 0 FROM distbucket.refresh_history WHERE error LIKE 'canceling%'");
wait_for($node, "SELECT count(*) $stuck", '1');
sql("SET lock_timeout = '8s'; ALTER MATERIALIZED TABLE slow SUSPEND");
sql('ALTER MATERIALIZED TABLE slow RESUME');
wait_for($node, "SELECT count(*) $stuck", '1');
is(sql('SELECT n FROM slow'), 3, 'interrupted refreshes leave the old contents');

kill 'KILL', sql("SELECT pid $stuck") || die 'no worker to kill';
wait_for($node, 'SELECT n FROM slow', '4', name => 'refresh resumes after a crash');
$holder = session($node);
$holder->query('SELECT pg_advisory_lock(1)');
wait_for($node, "SELECT count(*) $stuck", '1');
sql("SET lock_timeout = '8s'; DROP MATERIALIZED TABLE slow");
$holder->close;

# More databases than workers, and commands that need a database to themselves.
sql('CREATE DATABASE one TEMPLATE postgres', 'template1');
sql("CREATE DATABASE $_ TEMPLATE one") for qw(two three);
sql('ALTER DATABASE one RENAME TO renamed');
$node->restart;
my @databases = qw(postgres renamed two three);
sql('UPDATE source SET n = 6', $_) for @databases;
wait_for($node, 'TABLE chained', '2', dbname => $_, name => "$_ is served") for @databases;
sql('DROP DATABASE two');
is(sql('DROP EXTENSION distbucket CASCADE; DELETE FROM chained RETURNING n', 'three'),
	2, 'DROP EXTENSION leaves plain tables');
$node->stop('fast');
unlike(PostgreSQL::Test::Utils::slurp_file($node->logfile), qr/WARNING: +distbucket/, 'no complaints');

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->start;
is(sql("UPDATE source SET n = 12; CALL distbucket.catch_up('chained'); TABLE chained"),
	1, 'manual refresh needs no preloading');

done_testing();
