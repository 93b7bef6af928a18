# Incremental refresh of 2,000 changes: the standard tables -> ten times the orders and customers.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

# A refresh takes tens of milliseconds, so five turns leave the ratio uncertain by a fifth.
$RUNS = $ENV{BENCH_RUNS} // 21;
my %orders = (small => $ORDERS, large => 10 * $ORDERS);

sub measure
{
	my ($schema) = @_;

	in_schema($schema, sub { change_orders(2000) });
	return timed_increment("$schema.ours");
}

sql('CREATE SCHEMA small; CREATE SCHEMA large');
in_schema($_, sub { load_orders($orders{$_}) }) for sort keys %orders;
for my $name (query_names())
{
	in_schema($_, sub { create_table('ours', 'CONTINUOUS', $name) }) for sort keys %orders;
	sql('CHECKPOINT');
	measure($_) for sort keys %orders;
	report $name, 's', compare(sub { measure('small') }, sub { measure('large') }), 'at most 2';
	sql('DROP MATERIALIZED TABLE small.ours, large.ours');
}
sql('DROP SCHEMA small, large CASCADE');
