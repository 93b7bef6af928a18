# FULL refresh after 2,000 changes: REFRESH MATERIALIZED VIEW CONCURRENTLY -> distbucket.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

# Name, the unique key that only the baseline needs, and query.
my @QUERIES = (
	[
		'V1', 'day, region',
		'SELECT day, region, count(*), sum(amount) FROM orders o JOIN customers c ON c.id = customer_id GROUP BY 1, 2'
	],
	[
		'V2', 'customer_id',
		'SELECT customer_id, count(*), sum(amount), min(amount), max(amount) FROM orders GROUP BY 1'
	],
	[
		'V3', 'id',
		"SELECT o.id, day, amount, region, segment FROM orders o JOIN customers c ON c.id = customer_id WHERE status = 'status 1'"
	]);

sub change_orders
{
	my $scattered = '(SELECT array_agg(1 + floor(random() * 2000000)::bigint) FROM generate_series(1, 667))';

	sql(<<~"SQL");
		INSERT INTO orders
		SELECT (SELECT max(id) FROM orders) + row_number() OVER (), customer_id, day, amount, status
		FROM orders WHERE id = ANY (${scattered}::bigint[]);
		UPDATE orders SET amount = amount + 1 WHERE id = ANY (${scattered}::bigint[]);
		DELETE FROM orders WHERE id = ANY (${scattered}::bigint[]);
		SQL
	return;
}

# Seconds, and MB of WAL. Reading the sources first keeps their pruning out of both.
sub measure
{
	my ($refresh) = @_;

	sql('SELECT count(amount) FROM orders');
	my $start = sql('SELECT pg_current_wal_insert_lsn()');
	my $seconds = timed($refresh);
	return ($seconds, sql("SELECT (pg_current_wal_insert_lsn() - '$start') / 1048576"));
}

load_orders(2_000_000);
for my $entry (@QUERIES)
{
	my ($name, $key, $query) = @$entry;

	sql(<<~"SQL");
		CREATE MATERIALIZED VIEW theirs WITH (autovacuum_enabled = off) AS $query;
		CREATE MATERIALIZED TABLE ours WITH (autovacuum_enabled = off)
		    FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = FULL AS $query;
		CREATE UNIQUE INDEX ON theirs ($key);
		CREATE UNIQUE INDEX ON ours ($key);
		VACUUM ANALYZE theirs, ours;
		SQL
	my @medians = compare(
		sub { change_orders(); measure('REFRESH MATERIALIZED VIEW CONCURRENTLY theirs') },
		sub { measure('ALTER MATERIALIZED TABLE ours REFRESH') });
	report "$name, time", 's', @medians[ 0, 1 ];
	report "$name, WAL", 'MB', @medians[ 2, 3 ];
	sql('DROP MATERIALIZED VIEW theirs; DROP MATERIALIZED TABLE ours');
}
