# Under steady writes, readers, a subscriber and a standby see only whole refreshes.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node(
	'primary',
	init => { allows_streaming => 'logical' },
	conf => 'max_prepared_transactions = 1');

# Two paths lead from "ledger" to "balance". The entries of "by_batch" always sum to zero,
# but each transaction spreads its own over a partition that exists and one that is new.
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE ledger (batch int, amount int);
	CREATE SEQUENCE writes;
	CREATE MATERIALIZED TABLE credits REFRESH_MODE = FULL
	    AS SELECT coalesce(sum(amount), 0) AS total FROM ledger WHERE amount > 0;
	CREATE MATERIALIZED TABLE balance FRESHNESS = INTERVAL '0.1' SECOND REFRESH_MODE = FULL
	    AS SELECT total, total + (SELECT coalesce(sum(amount), 0) FROM ledger WHERE amount < 0) AS gap
	       FROM credits;
	INSERT INTO ledger VALUES (0, 0);
	CREATE MATERIALIZED TABLE by_batch PARTITIONED BY (batch)
	    FRESHNESS = INTERVAL '0.1' SECOND REFRESH_MODE = FULL
	    AS SELECT batch, sum(amount) AS total FROM ledger GROUP BY batch;
	CREATE PUBLICATION everything FOR ALL TABLES WITH (publish_via_partition_root);
	SQL

my $subscriber = start_node('subscriber', extension => 0);
$subscriber->safe_psql('postgres', <<~"SQL");
	CREATE TABLE ledger (batch int, amount int);
	CREATE TABLE credits (total bigint);
	CREATE TABLE balance (total bigint, gap bigint);
	CREATE TABLE by_batch (batch int, total bigint);
	CREATE SUBSCRIPTION everything CONNECTION '@{[ $node->connstr ]} dbname=postgres' PUBLICATION everything;
	SQL

# A reader that sees a gap divides by zero, which fails the run.
$node->pgbench(
	'--no-vacuum --client=2 --transactions=600 --rate=300 --protocol=prepared',
	0, [qr{processed: 1200/1200}], [qr/^$/],
	'no reader sees two instants',
	{
		'ledger.sql' => <<~'SQL' });
		INSERT INTO ledger VALUES (0, -1), (1 + nextval('writes') / 60, 1);
		SELECT 1 / (gap = 0)::int FROM balance;
		SELECT 1 / (sum(total) = 0)::int FROM by_batch;
		SQL
wait_for($node, 'TABLE balance', '1200|0', name => 'the last write arrives');
is( $node->safe_psql('postgres', <<~'SQL'), 't', 'workers refreshed while that ran');
	SELECT count(DISTINCT table_name) = 3 AND count(*) > 6
	FROM distbucket.refresh_history WHERE rows_inserted > 0
	SQL

my $batches = 'SELECT batch, total FROM by_batch ORDER BY 1';
my $expected = $node->safe_psql('postgres', 'SELECT batch, sum(amount) FROM ledger GROUP BY 1 ORDER BY 1');
wait_for($node, $batches, $expected, name => 'the partitioned table equals its query');
wait_for($subscriber, $batches, $expected, name => 'and so does its copy on a subscriber');
$subscriber->safe_psql('postgres', 'DROP SUBSCRIPTION everything');

# A transaction that has the table locked already does not look for changes before it reuses a plan.
my $reader = session($node);
$reader->query('PREPARE total AS SELECT sum(total) FROM by_batch; BEGIN; EXECUTE total');
$node->safe_psql('postgres', 'INSERT INTO ledger VALUES (0, -1), (1000, 1)');
wait_for($node, 'SELECT total FROM by_batch WHERE batch = 1000', '1');
is($reader->query('EXECUTE total'), '0', "a cached plan finds a worker's new partition");
$node->safe_psql('postgres', <<~'SQL');
	BEGIN;
	INSERT INTO ledger VALUES (0, -1), (1001, 1);
	ALTER MATERIALIZED TABLE by_batch REFRESH;
	COMMIT;
	SQL
is($reader->query('EXECUTE total'), '0', 'and that of a manual refresh');
$reader->query(<<~'SQL');
	SET LOCAL parallel_setup_cost = 0;
	SET LOCAL parallel_tuple_cost = 0;
	SET LOCAL min_parallel_table_scan_size = 0;
	SET LOCAL parallel_leader_participation = off;
	PREPARE in_parallel AS SELECT sum(total) FROM by_batch
	SQL
like($reader->query('EXPLAIN EXECUTE in_parallel'), qr/Gather/, 'a parallel plan is cached');
$node->safe_psql('postgres', 'INSERT INTO ledger VALUES (0, -1), (999, 1)');
wait_for($node, 'SELECT total FROM by_batch WHERE batch = 999', '1');
is($reader->query('EXECUTE in_parallel'), '0', 'and finds a new partition too');
$reader->close;

# Writes that were open when the table was created arrive once, whenever they commit.
my $writer = session($node);
$node->safe_psql('postgres', "CREATE TABLE late (id int); BEGIN; INSERT INTO late VALUES (1); PREPARE TRANSACTION 'p'");
$writer->query('BEGIN; INSERT INTO late VALUES (2)');
my @levels = ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE');
$node->safe_psql('postgres', <<~"SQL") for 0 .. $#levels;
	BEGIN ISOLATION LEVEL $levels[$_];
	CREATE MATERIALIZED TABLE raced_$_ FRESHNESS = INTERVAL '0.5' SECOND REFRESH_MODE = FULL AS TABLE late;
	COMMIT;
	SQL
$writer->query('COMMIT');
$writer->close;
$node->safe_psql('postgres', "COMMIT PREPARED 'p'");
wait_for($node, "SELECT id FROM raced_$_ ORDER BY 1", "1\n2", name => "created under $levels[$_]")
  for 0 .. $#levels;

$node->backup('base');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'base', has_streaming => 1);
$standby->start;
$node->safe_psql('postgres', 'INSERT INTO late VALUES (3)');
wait_for($standby, 'SELECT count(*) FROM raced_0', '3', name => 'a standby gets the refreshes');
is($standby->safe_psql('postgres', "SELECT count(*) FROM pg_stat_activity WHERE backend_type ~ 'distbucket'"),
	'0', 'and runs none');

$reader = session($standby);
$reader->query('PREPARE total AS SELECT sum(total) FROM by_batch; BEGIN; EXECUTE total');
$node->safe_psql('postgres', 'INSERT INTO ledger VALUES (0, -1), (1002, 1)');
wait_for($standby, 'SELECT total FROM by_batch WHERE batch = 1002', '1');
is($reader->query('EXECUTE total'), '0', 'a cached plan on a standby finds a new partition');
$reader->close;

$standby->promote;
$standby->safe_psql('postgres', 'INSERT INTO late VALUES (4)');
wait_for($standby, 'SELECT count(*) FROM raced_0', '4', name => 'until it is promoted');

done_testing();
