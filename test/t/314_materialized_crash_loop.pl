# A refresh that kills its worker is blamed for it, and suspended after three crashes.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('crash_loop', conf => 'restart_after_crash = on');
my $fast = q{FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL};

sub sql { return $node->safe_psql('postgres', shift) }

sub crashes { return scalar(() = slurp_file($node->logfile) =~ /terminated by signal 9/g) }

# The program is a child of the worker, which it kills as the OOM killer would.
sql(<<~"SQL");
	CREATE TABLE source AS SELECT 1 AS n;
	CREATE FUNCTION survive(n int) RETURNS int LANGUAGE plpgsql AS \$\$
	BEGIN
	    IF n = 0 THEN
	        EXECUTE format('COPY (SELECT) TO PROGRAM %L', 'kill -9 ' || pg_backend_pid());
	    END IF;
	    RETURN n;
	END \$\$;
	CREATE MATERIALIZED TABLE deadly FRESHNESS = INTERVAL '1' HOUR REFRESH_MODE = FULL AS SELECT survive(n) FROM source;
	CREATE MATERIALIZED TABLE downstream $fast AS TABLE deadly;
	CREATE MATERIALIZED TABLE bystander $fast AS SELECT pg_sleep(600)::text WITH NO DATA;
	SQL
wait_for($node, q{SELECT count(*) FROM pg_stat_activity WHERE wait_event = 'PgSleep'}, 1);
$node->psql('postgres', 'UPDATE source SET n = 0');

my $status = q{SELECT status, reason FROM distbucket.materialized_tables WHERE table_name = 'deadly'::regclass};
wait_for($node, $status, 'SUSPENDED|it is suspended, after its refresh crashed the server');
is(crashes(), 3, 'after three crashes');
is(sql('SELECT table_name, count(*) FROM distbucket.refresh_history WHERE error IS NOT NULL GROUP BY 1'),
	'deadly|3', 'blamed neither on the table that took it along, nor on one that was running too');
is(sql(<<~'SQL'), '{t,t}', 'with growing pauses');
	SELECT array_agg(pause >= run * interval '0.5 seconds')
	FROM (SELECT row_number() OVER runs AS run, lead(started_at) OVER runs - started_at - duration AS pause
	      FROM distbucket.refresh_history WHERE error IS NOT NULL WINDOW runs AS (ORDER BY started_at)) pauses
	WHERE run <= 2
	SQL

sql('UPDATE source SET n = 2; ALTER MATERIALIZED TABLE deadly RESUME');
wait_for($node, 'TABLE downstream', 2, name => 'it can be resumed');
$node->stop('immediate');
is_deeply([ glob $node->data_dir . '/pg_stat_tmp/*' ], [], 'no file is left');

done_testing();
