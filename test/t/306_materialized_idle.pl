# CONTINUOUS tables that have no change to apply stay fresh without anything being written.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('idle', conf => 'autovacuum = off');
my $continuous = q{FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = CONTINUOUS};
my $status = 'distbucket.materialized_tables';

sub sql { return $node->safe_psql('postgres', shift) }

# Waits until the tables that meet the condition are known to have all that is committed now.
sub wait_for_all
{
	my ($condition, $name) = @_;
	my $now = sql('SELECT now()');

	return wait_for($node, "SELECT bool_and(data_timestamp > '$now' AND fresh) FROM $status WHERE $condition",
		name => $name);
}

sql(<<~"SQL");
	CREATE TABLE source AS SELECT 1 AS n;
	CREATE TABLE other AS SELECT 1 AS n;
	CREATE MATERIALIZED TABLE lazy FRESHNESS = INTERVAL '1' HOUR REFRESH_MODE = CONTINUOUS AS TABLE source;
	CREATE MATERIALIZED TABLE chained $continuous AS TABLE lazy;
	CREATE MATERIALIZED TABLE direct $continuous AS TABLE source;
	CREATE MATERIALIZED TABLE apart $continuous AS TABLE other;
	SQL

# A new log has an entry, whose trimming takes a transaction ID some seconds later. So the span, which
# is longer than the freshness, may be tried again. A refresh would show in the history for good.
my $runs = 'SELECT count(*) FROM distbucket.refresh_history';
wait_for_all('true', 'idle tables move on');
my $before = sql($runs);
wait_for($node, <<~"SQL", name => 'and on, with no transaction ID');
	SELECT pg_snapshot_xmax(pg_current_snapshot()) AS xmax, now() \\gset
	DO 'BEGIN PERFORM pg_sleep(1.5); END';
	SELECT pg_snapshot_xmax(pg_current_snapshot()) = :'xmax' AND bool_and(data_timestamp > :'now') FROM $status
	SQL
is(sql($runs), $before, 'and no history');

# The change is pending only upstream of "chained", which has nothing to apply itself.
my $runs_of_apart = "SELECT count(*) FROM distbucket.refresh_history WHERE table_name = 'apart'::regclass";
$before = sql($runs_of_apart);
for my $n (2 .. 4)
{
	sql("UPDATE source SET n = $n");
	wait_for_all('true', "change $n is said to have arrived");
	is(sql('SELECT lazy.n, chained.n, direct.n FROM lazy, chained, direct'), "$n|$n|$n", 'and has');
}
is(sql($runs_of_apart), $before, 'a table that it does not concern is not refreshed');

# A write that is open while the tables are seen to be idle.
my $writer = session($node);
$writer->query('BEGIN; UPDATE source SET n = 5');
wait_for_all('true', 'an open write holds nothing up');
$writer->query('COMMIT');
wait_for_all('true', 'it is said to have arrived');
is(sql('TABLE chained'), 5, 'and has');

$writer->query('BEGIN; LOCK source');
wait_for_all("table_name = 'apart'::regclass", "nor does a lock on another table's source");
$writer->close;

sql('ALTER MATERIALIZED TABLE lazy SUSPEND');
my $changed_at = sql('UPDATE source SET n = 6; SELECT now()');
wait_for($node, "SELECT fresh, reason FROM $status WHERE table_name = 'chained'::regclass",
	'f|upstream table public.lazy is suspended');
is(sql("SELECT data_timestamp < '$changed_at' FROM $status WHERE table_name = 'chained'::regclass"),
	't', 'an idle table is no fresher than its upstream table');

sql('ALTER MATERIALIZED TABLE lazy RESUME; ALTER MATERIALIZED TABLE lazy SET REFRESH_MODE = FULL');
sql('UPDATE source SET n = 7');
wait_for_all('true', 'a FULL table is taken along');
is(sql('TABLE chained'), 7, 'by an idle one');

# The worker has kept the definitions, and must notice a new source.
sql('ALTER MATERIALIZED TABLE apart AS TABLE lazy; DROP TABLE chained; UPDATE source SET n = 8');
wait_for_all('true', 'a table gets an upstream table');
is(sql('TABLE apart'), 8, 'and waits for it');

sql('DROP TABLE apart, lazy');
wait_for_all('true', 'one table is left');
$before = sql('SELECT count(*) FROM distbucket.refresh_history');
$node->restart;
wait_for_all('true', 'it is fresh again after a restart');
is(sql('SELECT count(*) FROM distbucket.refresh_history'), $before, 'without a refresh');

done_testing();
