# A backend's peak private memory in an incremental refresh of a tenth of the orders, with both
# work_mem settings at 1 MB: a tenth of the standard tables -> all of them.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

my $SETTINGS = "SET work_mem = '1MB'; SET maintenance_work_mem = '1MB'; SET distbucket.full_refresh_fallback = off;";

my %peaks;
for my $orders ($ORDERS / 10, $ORDERS)
{
	load_orders($orders);
	create_table($_, 'CONTINUOUS', $_) for query_names();
	change_orders($orders / 10);
	push @{ $peaks{$_} }, peak_memory("$SETTINGS CALL distbucket.catch_up('$_')") for query_names();
}
report $_, 'MB', @{ $peaks{$_} } for query_names();
sql('DROP TABLE orders, customers CASCADE');
