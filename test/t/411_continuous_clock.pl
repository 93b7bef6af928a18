# Workers move rows into and out of a window on the real clock, and write nothing in between.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('clock', conf => 'autovacuum = off');
my $continuous = q{FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = CONTINUOUS};
my $status = 'distbucket.materialized_tables';
my $runs = 'SELECT count(*) FROM distbucket.refresh_history';

sub sql { return $node->safe_psql('postgres', shift) }

sub wait_until_as_of
{
	my ($time, $name) = @_;

	return wait_for($node, "SELECT bool_and(data_timestamp > '$time') FROM $status", name => $name);
}

sql(<<~"SQL");
	CREATE TABLE offers (id int, starts timestamptz, ends timestamptz);
	INSERT INTO offers VALUES (1, '-infinity', now() + interval '1 day');
	CREATE MATERIALIZED TABLE running $continuous AS SELECT id FROM offers WHERE now() BETWEEN starts AND ends;
	CREATE MATERIALIZED TABLE total $continuous AS SELECT sum(id) FROM running;
	SQL

# A new log has an entry, whose trimming takes a transaction ID. So the span may be tried again.
wait_until_as_of(sql('SELECT now()'), 'the tables move on');
my $before = sql($runs);
wait_for($node, <<~"SQL", name => 'and on, with no transaction ID while no row crosses');
	SELECT pg_snapshot_xmax(pg_current_snapshot()) AS xmax, now() \\gset
	DO 'BEGIN PERFORM pg_sleep(1.5); END';
	SELECT pg_snapshot_xmax(pg_current_snapshot()) = :'xmax' AND bool_and(data_timestamp > :'now') FROM $status
	SQL
is(sql($runs), $before, 'and no history');

# By the time of the crossing the write has long been applied, and no other follows it.
my $crossing = sql(q{SELECT now() + interval '3 seconds'});
sql("INSERT INTO offers VALUES (2, '-infinity', '$crossing'), (4, '$crossing', 'infinity')");
wait_until_as_of($crossing, 'the tables are said to be past a crossing');
is(sql('SELECT array_agg(id ORDER BY id), (TABLE total) FROM running'), '{1,4}|5', 'and they are, downstream too');

# The table's clock outlasts a crash, so the range that was missed is known.
sql('ALTER MATERIALIZED TABLE running SUSPEND');
$crossing = sql(q{SELECT now() + interval '1 second'});
sql("UPDATE offers SET ends = '$crossing' WHERE id = 1; CALL distbucket.catch_up('running')");
$node->stop('immediate');
$node->start;
sql('ALTER MATERIALIZED TABLE running RESUME');
wait_until_as_of($crossing, 'a suspended table is resumed after a crash');
is(sql('TABLE total'), 4, 'and has lost the row that ended');
is(sql("$runs WHERE kind <> 'incremental'"), 2, 'only the first refreshes were full ones');

done_testing();
