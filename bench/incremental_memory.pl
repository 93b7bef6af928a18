# A backend's peak private memory in an incremental refresh of a tenth of the orders: a tenth of the
# standard tables -> all of them. work_mem is so low that the smaller batch fills it too.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

my $SETTINGS = "SET work_mem = '256kB'; SET maintenance_work_mem = '1MB'; SET distbucket.full_refresh_fallback = off;";

my %peaks;
for my $orders ($ORDERS / 10, $ORDERS)
{
	load_orders($orders);
	create_table($_, 'CONTINUOUS', $_) for query_names();
	change_orders($orders / 10);
	push @{ $peaks{$_} }, peak_memory("$SETTINGS CALL distbucket.catch_up('$_')") for query_names();
}
report $_, 'MB', @{ $peaks{$_} }, 'at most 1.25' for query_names();
sql('DROP TABLE orders, customers CASCADE');
