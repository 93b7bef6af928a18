# Failing refreshes are recorded and back off, and a shortage of workers is survived and explained.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('failures', conf => 'max_logical_replication_workers = 0');
my $fast = q{FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL};

sub sql { return $node->safe_psql('postgres', shift) }

sub status_of
{
	my ($table, $columns) = @_;

	return "SELECT $columns FROM distbucket.materialized_tables WHERE table_name = '$table'::regclass";
}

# Each wait between two failed runs must have been at least twice the one before, from half a second.
sub backs_off
{
	my ($table) = @_;
	my $failures = "FROM distbucket.refresh_history WHERE table_name = '$table'::regclass AND error IS NOT NULL";

	wait_for($node, "SELECT count(*) >= 4 $failures", name => "$table is tried again");
	return is(sql(<<~"SQL"), '{t,t,t}', 'at doubling intervals');
		SELECT array_agg(pause >= 2 ^ (run - 1) * interval '0.5 seconds')
		FROM (SELECT row_number() OVER runs AS run, lead(started_at) OVER runs - started_at - duration AS pause
		      $failures WINDOW runs AS (ORDER BY started_at)) pauses
		WHERE run <= 3
		SQL
}

sql(<<~"SQL");
	CREATE TABLE source AS SELECT 1 AS n;
	CREATE FUNCTION survive(n int) RETURNS int LANGUAGE sql
		RETURN CASE WHEN n > 0 THEN n WHEN pg_terminate_backend(pg_backend_pid()) THEN length(pg_sleep(600)::text) END;
	CREATE MATERIALIZED TABLE erring $fast AS SELECT 12 / n AS n FROM source;
	CREATE MATERIALIZED TABLE dying $fast AS SELECT survive(n) AS n FROM source;
	CREATE MATERIALIZED TABLE bystander $fast AS TABLE source;
	UPDATE source SET n = 0;
	SQL
wait_for($node, status_of('dying', "status, last_error ~ '^terminating .* administrator command'"),
	'FAILING|t', name => 'an error that ends the worker shows in the status view', timeout => 20);
wait_for($node, 'TABLE bystander', '0');
backs_off($_) for qw(erring dying);

sql(<<~"SQL");
	CREATE FUNCTION unqualified(n int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN survive(n + 1); END';
	CREATE MATERIALIZED TABLE lost $fast AS SELECT unqualified(n) FROM source WITH NO DATA;
	SQL
wait_for($node, status_of('lost', "last_error ~ 'does not exist. A refresh runs with search_path'"),
	't', name => 'a name that only the search path would find has its hint in the status view');
sql('DROP MATERIALIZED TABLE lost');

# When the next try is due, given so many failures in a row.
sub wait_after
{
	my ($failures, $freshness) = @_;

	return sql(<<~"SQL");
		BEGIN;
		ALTER MATERIALIZED TABLE erring SET FRESHNESS = INTERVAL '$freshness';
		UPDATE pg_class SET relkind = 'r', relhasrules = false WHERE oid = 'distbucket.refresh_state'::regclass;
		UPDATE distbucket.refresh_state SET failures = $failures, attempted_at = now() WHERE table_id = 'erring'::regclass;
		@{[ status_of('erring', 'next_refresh - now()') ]};
		ROLLBACK;
		SQL
}
is(wait_after(1, '1 second'), '00:00:00.5', 'the first wait');
is(wait_after(5, '1 second'), '00:00:08', 'the fifth');
is(wait_after(6, '1 second'), '00:00:10', 'waits grow to 10 seconds,');
is(wait_after(9, '1 minute'), '00:01:00', 'or to the freshness,');
is(wait_after(2147483647, '1 day'), '00:05:00', 'but not past 5 minutes');

sql('UPDATE source SET n = 2');
wait_for($node, status_of($_, 'status, last_error'), 'ACTIVE|', name => "$_ recovers") for qw(erring dying);

# A refresh that is stopped for a database command, or by a shutdown, has not failed.
sql("CREATE MATERIALIZED TABLE slow $fast AS SELECT n, pg_sleep(CASE n WHEN 3 THEN 600 ELSE 0 END)::text FROM source");
sql('UPDATE source SET n = 3');
my $sleeping = "FROM pg_stat_activity WHERE wait_event = 'PgSleep' AND query LIKE '%.slow'";
wait_for($node, "SELECT count(*) $sleeping", '1', name => 'a refresh is running');
my $first = sql("SELECT pid $sleeping");
$node->safe_psql('template1', 'ALTER DATABASE postgres ALLOW_CONNECTIONS true');
wait_for($node, "SELECT pid <> $first $sleeping", name => 'another worker starts it again');
$node->restart;
wait_for($node, "SELECT count(*) $sleeping", '1', name => 'and so does one after a restart');
is(sql(status_of('slow', 'status')), 'ACTIVE', 'making way is no failure');
sql('DROP TABLE slow');

# The launcher takes the only process.
$node->append_conf('postgresql.conf', 'max_worker_processes = 1');
$node->restart;
sql('UPDATE source SET n = 4');
$node->wait_for_log(qr/distbucket cannot start a background worker\n.*Raise max_worker_processes/);
is( sql(status_of('erring', 'status, fresh, reason')),
	'ACTIVE|f|it waits for a free worker, or for a lock',
	'with no process to be had, the status view says so');
is(sql("CALL distbucket.catch_up('erring'); TABLE erring"), 3, 'and a manual refresh works');
wait_for($node, status_of('erring', "staleness > '3 seconds'"), name => 'more refreshes fall due');
my $complaints = () = PostgreSQL::Test::Utils::slurp_file($node->logfile) =~ /distbucket cannot start a background worker/g;
is($complaints, 1, 'and the log has said so only once');

# One process is enough for any number of tables and databases.
$node->safe_psql('template1', 'CREATE DATABASE other TEMPLATE postgres');
$node->append_conf('postgresql.conf', 'max_worker_processes = 2');
$node->restart;
for my $n (6, 12)
{
	$node->safe_psql($_, "UPDATE source SET n = $n") for qw(postgres other);
	wait_for($node, 'SELECT erring.n * dying.n, bystander.n FROM erring, dying, bystander',
		"12|$n", dbname => $_, name => "$_ gets its turn")
	  for qw(postgres other);
}

done_testing();
