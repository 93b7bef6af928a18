# Beside pgaudit and pg_cron, in both load orders: each does its job, and so do we.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

my ($libraries) = run_command([ 'pg_config', '--pkglibdir' ]);
plan skip_all => 'pgaudit or pg_cron is not installed' if grep { !-e "$libraries/$_.so" } qw(pgaudit pg_cron);

my @libraries = qw(distbucket pg_stat_statements pgaudit pg_cron);
my @nodes = map { start_beside(@$_) } [ 'first', @libraries ], [ 'last', reverse @libraries ];

sub start_beside
{
	my ($name, @order) = @_;
	my $node = start_node($name, conf => <<~"CONF");
		shared_preload_libraries = '@{[ join ',', @order ]}'
		pg_stat_statements.track = all
		pgaudit.log = 'all, -misc'
		pgaudit.log_relation = on
		cron.use_background_workers = on
		CONF

	# A job for @reboot runs at once after a restart, where any other would wait for a new minute.
	$node->safe_psql('postgres', <<~'SQL');
		CREATE EXTENSION pg_stat_statements;
		CREATE EXTENSION pgaudit;
		CREATE EXTENSION pg_cron;
		CREATE TABLE t (id long PRIMARY KEY, note string) DISTRIBUTED INTO 2 BUCKETS;
		CREATE MATERIALIZED TABLE kept FRESHNESS = INTERVAL '1' SECOND AS SELECT count(*), max(id) FROM t;
		CREATE MATERIALIZED TABLE by_cron FRESHNESS = INTERVAL '1' DAY AS SELECT sum(id) FROM t;
		INSERT INTO t VALUES (1), (2);
		ALTER TABLE t MODIFY DISTRIBUTION BY RANGE (id);
		ALTER TABLE t MODIFY DISTRIBUTION BY HASH (id) INTO 3 CONCURRENTLY;
		SHOW CREATE TABLE t;
		CREATE DATABASE IF NOT EXISTS made;
		CREATE DATABASE IF NOT EXISTS made;
		CREATE TABLE sized_at_commit (id bigint CHECK (id > 0)) DISTRIBUTED BY RANGE (id) INTO 2;
		INSERT INTO sized_at_commit SELECT generate_series(1, 3000);
		CREATE MATERIALIZED TABLE parted PARTITIONED BY (id) FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL AS TABLE t;
		SELECT cron.schedule('@reboot', 'ALTER MATERIALIZED TABLE by_cron REFRESH');
		SQL
	$node->restart;
	return $node;
}

for my $node (@nodes)
{
	my $order = 'loaded ' . $node->name;

	wait_for($node, 'SELECT status FROM cron.job_run_details', 'succeeded', name => "$order: a job runs our statement");
	is($node->safe_psql('postgres', 'TABLE by_cron'), 3, "$order: which takes effect");
	$node->safe_psql('postgres', 'INSERT INTO t VALUES (3)');
	wait_for($node, 'TABLE kept', '3|3', name => "$order: workers refresh");
	wait_for($node, 'SELECT count(DISTINCT tableoid) FROM parted', '3', name => "$order: and add partitions");
	is($node->safe_psql('postgres', 'SELECT count(error) FROM distbucket.refresh_history'), 0, "$order: with no failure");
	is($node->safe_psql('postgres', 'PREPARE lookup AS SELECT id FROM t WHERE id = $1;' . 'EXECUTE lookup(2);' x 9),
		join("\n", (2) x 9), "$order: a prepared lookup finds its row");
	$node->safe_psql('postgres', 'ALTER MATERIALIZED TABLE kept SUSPEND; DROP MATERIALIZED TABLE kept');
	$node->stop;

	my $log = slurp_file($node->logfile);
	ok($log =~ /AUDIT: SESSION,\d+,\d+,DDL,.*\Q$_\E/, "$order: audited: $_")
	  for 'CREATE TABLE t (id long', 'CREATE MATERIALIZED TABLE kept',
	  'MODIFY DISTRIBUTION BY RANGE', 'INTO 3 CONCURRENTLY', 'by_cron REFRESH', 'kept SUSPEND',
	  'DROP MATERIALIZED TABLE kept', 'CREATE DATABASE IF NOT EXISTS made';
	ok($log =~ /AUDIT: SESSION,\d+,\d+,READ,.*SHOW CREATE TABLE t/, "$order: and so is SHOW");
	is(scalar(() = $log =~ /AUDIT: SESSION,\d+,\d+,READ,SELECT,TABLE,public\.t,PREPARE lookup/g),
		9, "$order: and each lookup, as a read of the table");
	is(join("\n", $log =~ /(?:WARNING|ERROR|PANIC): .*/g), '', "$order: nobody complains");
}

done_testing();
