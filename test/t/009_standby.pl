# A streaming standby shows tables of every kind, runs no worker, and takes over when promoted.
use strict;
use warnings;

use Distbucket;
use EveryKind;
use PostgreSQL::Test::Utils;
use Test::More;

my $primary = start_node('primary', init => { allows_streaming => 1 }, conf => 'distbucket.full_refresh_fallback = off');
$primary->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($primary, 'base', has_streaming => 1);
$standby->start;

sub replay { return $primary->wait_for_catchup($standby, 'replay', $primary->lsn('flush')) }

fill($primary);
replay();
is_deeply(picture($standby), picture($primary), 'the standby has every definition and row');

for my $query (
	'SHOW MATERIALIZED TABLES',
	'SHOW CREATE TABLE usql',
	'DESCRIBE MATERIALIZED TABLE chained',
	'SELECT table_name, scheme, keys, buckets, skew FROM distbucket.tables ORDER BY 1',
	'SELECT table_name, refresh_mode, status FROM distbucket.materialized_tables ORDER BY 1',
	'SELECT DISTINCT table_name FROM distbucket.refresh_history ORDER BY 1',
	q{SELECT distbucket.explain_refresh('chained')},
	'SELECT * FROM hashed WHERE id = 112')
{
	is($standby->safe_psql('postgres', $query), $primary->safe_psql('postgres', $query), $query);
}
for my $statement (
	'CREATE TABLE t (id int) DISTRIBUTED BY (id) INTO 2',
	'ALTER TABLE hashed MODIFY DISTRIBUTION INTO 3 BUCKETS',
	'ALTER TABLE hashed MODIFY DISTRIBUTION INTO 3 BUCKETS CONCURRENTLY',
	'ALTER TABLE usql DROP PARTITION (0)',
	'ALTER MATERIALIZED TABLE chained REFRESH',
	'DROP MATERIALIZED TABLE chained',
	q{CALL distbucket.catch_up('chained')},
	q{CALL distbucket.execute('ALTER MATERIALIZED TABLE chained SUSPEND')},
	q{CALL distbucket.spread('hashed', NULL)},
	'CALL distbucket.drop_leftovers()',
	q{SELECT distbucket.create_iceberg_table('public', 't', distbucket.iceberg_metadata('iceberg'))})
{
	like(($standby->psql('postgres', "\\set VERBOSITY sqlstate\n$statement"))[2], qr/ERROR:  25006$/, "read-only: $statement");
}

# The primary is lost with changes that it has not applied.
$primary->append_conf('postgresql.conf', 'distbucket.max_workers = 0');
$primary->restart;
$primary->safe_psql('postgres', 'CALL write()');
replay();
$primary->stop('immediate');
is($standby->safe_psql('postgres', 'SELECT count(*) FROM lagging'), 3, 'the standby applies no change itself');
is($standby->safe_psql('postgres', q{SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'distbucket'}),
	0, 'and has no worker');

my $since = $standby->safe_psql('postgres', 'SELECT now()');
$standby->promote;
wait_for($standby, 'TABLE lagging', '', name => 'until it is promoted');
is($standby->safe_psql('postgres', <<~"SQL"), 'incremental', 'when it goes on where the primary stopped');
	SELECT DISTINCT kind FROM distbucket.refresh_history WHERE started_at > '$since' AND table_name <> 'recomputed'::regclass
	SQL
goes_on_working($standby, 'promoted');

done_testing();
