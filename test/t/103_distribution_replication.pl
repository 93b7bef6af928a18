# Subscribers and standbys stay equal through changes of layout.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $publisher = start_node('publisher', init => { allows_streaming => 'logical' });
my $subscriber = start_node('subscriber', conf => 'wal_retrieve_retry_interval = 100ms');
my $digest = q{SELECT count(*), md5(string_agg(t::text, ',' ORDER BY t::text)) FROM t};

$publisher->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($publisher, 'base', has_streaming => 1);
$standby->start;

sub publish
{
	my ($sql) = @_;

	return $publisher->safe_psql('postgres', $sql);
}

sub subscribe
{
	my ($sql) = @_;

	return $subscriber->safe_psql('postgres', $sql);
}

# With no key on the subscriber, a row that is sent twice shows.
$_->safe_psql('postgres', 'CREATE TABLE t (k int, v int, body text)') for $publisher, $subscriber;
publish(<<'SQL');
ALTER TABLE t REPLICA IDENTITY FULL, ALTER body SET STORAGE EXTERNAL;
CREATE CLUSTERED INDEX idx ON t (k);
INSERT INTO t SELECT i, 0, repeat(md5(i::text), 100) FROM generate_series(1, 100) i;
CREATE PUBLICATION p FOR ALL TABLES WITH (publish_via_partition_root);
SQL
subscribe("CREATE SUBSCRIPTION s CONNECTION '@{[ $publisher->connstr ]} dbname=postgres' PUBLICATION p");
wait_for($subscriber, q{SELECT bool_and(srsubstate = 'r') FROM pg_subscription_rel});

my $round = 0;

sub writes
{
	$round++;
	return "INSERT INTO t VALUES (1000 + $round, 0, 'new'); DELETE FROM t WHERE k = $round;"
	  . "UPDATE t SET k = k + 500, v = v + 1 WHERE k = 50 + $round;";
}

for my $change (
	'ADD DISTRIBUTION BY (k) INTO 3',
	'MODIFY DISTRIBUTION BY RANGE (k)',
	'REBUILD',
	'MODIFY DISTRIBUTION BY ROUND ROBIN',
	'DROP DISTRIBUTION')
{
	publish('BEGIN;' . writes() . "ALTER TABLE t $change;" . writes() . 'COMMIT;' . writes());
	wait_for($_, $digest, publish($digest), name => $_->name . " is equal after $change") for $subscriber, $standby;
}

for my $change ('ADD DISTRIBUTION BY (k) INTO 3', 'MODIFY DISTRIBUTION BY RANGE (k)')
{
	subscribe("ALTER TABLE t $change");
	publish(writes());
	wait_for($subscriber, $digest, publish($digest), name => "the subscriber's own $change");
}

# PostgreSQL looks for a row to change only in the bucket that it would route the row to.
subscribe('ALTER TABLE t MODIFY DISTRIBUTION BY ROUND ROBIN');
publish('INSERT INTO t SELECT generate_series(2000, 2010)');
wait_for($subscriber, $digest, publish($digest), name => 'ROUND ROBIN takes replicated inserts');
publish('DELETE FROM t WHERE k % 2 = 0');
wait_for($subscriber, 'SELECT apply_error_count > 0 FROM pg_stat_subscription_stats', timeout => 20);
like(slurp_file($subscriber->logfile), qr/cannot apply a replicated UPDATE or DELETE/, 'but refuses deletes');
subscribe('ALTER TABLE t MODIFY DISTRIBUTION BY (k)');
wait_for($subscriber, $digest, publish($digest), name => 'which are applied under another scheme', timeout => 20);

done_testing();
