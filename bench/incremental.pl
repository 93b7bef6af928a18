# Incremental refresh of 2,000 changes, and of a tenth of new rows: distbucket -> REFRESH MATERIALIZED VIEW.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

# A refresh takes milliseconds, so a shared machine's bursts of load can spoil a few runs in a row.
$RUNS = $ENV{BENCH_RUNS} // 11;

load_orders($ORDERS);
sql('CHECKPOINT');
for my $name (query_names())
{
	sql("CREATE MATERIALIZED VIEW theirs WITH (autovacuum_enabled = off) AS @{[ query($name) ]} WITH NO DATA");
	create_table('ours', 'CONTINUOUS', $name);
	change_orders(2000);
	timed_increment('ours');

	# Ours goes first, so it is the one to set hint bits on the changed rows.
	report "$name, times faster", 's', compare(
		sub { change_orders(2000); timed_increment('ours') },
		sub { timed_warm('REFRESH MATERIALIZED VIEW theirs') }),
	  $name lt 'V4' ? 'at least 50' : 'at least 40';

	if ($name eq 'V1')
	{
		my $highest = sql('SELECT max(id) FROM orders');

		# Each batch is taken out again, so that all are a tenth of the same table.
		report "$name, 10% new rows, times faster", 's', compare(
			sub {
				sql(<<~"SQL");
					DELETE FROM orders WHERE id > $highest;
					CALL distbucket.catch_up('ours');
					VACUUM ANALYZE orders;
					INSERT INTO orders SELECT $highest + id, customer_id, day, amount, status
					FROM orders WHERE id <= $ORDERS / 10;
					SQL
				timed_increment('ours');
			},
			sub { timed_warm('REFRESH MATERIALIZED VIEW theirs') }),
		  'at least 4';
		sql("DELETE FROM orders WHERE id > $highest; CALL distbucket.catch_up('ours')");
		sql('VACUUM ANALYZE orders; REFRESH MATERIALIZED VIEW theirs');
	}

	my ($ours, $theirs) = map { sql("SELECT count(*), sum(hashtext(t::text)) FROM $_ t") } qw(ours theirs);
	$ours eq $theirs or die "$name does not equal its query\n";
	sql('DROP MATERIALIZED VIEW theirs; DROP MATERIALIZED TABLE ours');
}
