# FULL refresh after 2,000 changes: REFRESH MATERIALIZED VIEW CONCURRENTLY -> distbucket.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

# The unique keys, which only the baseline needs.
my %KEYS = (V1 => 'day, region', V2 => 'customer_id', V3 => 'id');

# Seconds, and MB of WAL. Reading the sources first keeps their pruning out of both.
sub measure
{
	my ($refresh) = @_;

	sql('SELECT count(amount) FROM orders');
	my $start = sql('SELECT pg_current_wal_insert_lsn()');
	my $seconds = timed($refresh);
	return ($seconds, sql("SELECT (pg_current_wal_insert_lsn() - '$start') / 1048576"));
}

load_orders($ORDERS);
for my $name (grep { $KEYS{$_} } query_names())
{
	my ($key, $query) = ($KEYS{$name}, query($name));

	sql(<<~"SQL");
		CREATE MATERIALIZED VIEW theirs WITH (autovacuum_enabled = off) AS $query;
		CREATE MATERIALIZED TABLE ours WITH (autovacuum_enabled = off)
		    FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = FULL AS $query;
		CREATE UNIQUE INDEX ON theirs ($key);
		CREATE UNIQUE INDEX ON ours ($key);
		VACUUM ANALYZE theirs, ours;
		SQL
	my @medians = compare(
		sub { change_orders(2000); measure('REFRESH MATERIALIZED VIEW CONCURRENTLY theirs') },
		sub { measure('ALTER MATERIALIZED TABLE ours REFRESH') });
	report "$name, time", 's', @medians[ 0, 1 ], $name eq 'V3' ? 'at most 0.5' : 'at most 1';
	report "$name, WAL", 'MB', @medians[ 2, 3 ], 'at most 1';
	sql('DROP MATERIALIZED VIEW theirs; DROP MATERIALIZED TABLE ours');
}
