# A backend's peak private memory with both work_mem settings at 1 MB: 200,000 rows -> 2,000,000.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

my $SETTINGS = "SET work_mem = '1MB'; SET maintenance_work_mem = '1MB';";
my @STEPS = (
	[
		'First fill of a materialized table',
		'CREATE MATERIALIZED TABLE copied REFRESH_MODE = FULL AS TABLE orders'
	],
	[
		'FULL refresh that changes half the rows', 'ALTER MATERIALIZED TABLE copied REFRESH',
		'UPDATE orders SET amount = amount + 1 WHERE id % 2 = 0'
	],
	[ 'Plain to 16 HASH buckets', 'ALTER TABLE orders ADD DISTRIBUTION BY (id) INTO 16' ],
	[ 'HASH to 16 RANGE buckets', 'ALTER TABLE orders MODIFY DISTRIBUTION BY RANGE (id)' ],
	[ 'RANGE to plain', 'ALTER TABLE orders DROP DISTRIBUTION' ],
	[ 'Plain to 16 HASH buckets, CONCURRENTLY', 'ALTER TABLE orders ADD DISTRIBUTION BY (id) INTO 16 CONCURRENTLY' ]);

my %peaks;
for my $rows (200_000, 2_000_000)
{
	load_orders($rows);
	for my $step (@STEPS)
	{
		my ($name, $statement, $preparation) = @$step;

		sql($preparation) if defined $preparation;
		push @{ $peaks{$name} }, peak_memory("$SETTINGS $statement");
	}
}
report $_->[0], 'MB', @{ $peaks{ $_->[0] } }, 'at most 1.25' for @STEPS;
sql('DROP MATERIALIZED TABLE copied');
