# A refresh after batches of any size: FULL -> CONTINUOUS, which may fall back to a full refresh.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

my @names = query_names();

# Vacuuming first keeps pruning and hint bits out of both sides.
sub change
{
	my ($percent) = @_;

	if ($percent < 100)
	{
		change_orders(int($ORDERS * $percent / 100));
	}
	else
	{
		sql('UPDATE orders SET amount = amount + 1');
	}
	sql('VACUUM; CHECKPOINT');
	return;
}

sub refresh_all
{
	my ($mode) = @_;

	return map { timed_warm("CALL distbucket.catch_up('${mode}_$_')") } @names;
}

load_orders($ORDERS);
for my $mode (qw(FULL CONTINUOUS))
{
	create_table("${mode}_$_", $mode, $_) for @names;
}
for my $percent (split ' ', $ENV{BENCH_PERCENTS} // '2 10 30 100')
{
	my @medians = compare(sub { change($percent); refresh_all('FULL') }, sub { refresh_all('CONTINUOUS') });

	for my $name (@names)
	{
		my $kind = sql(<<~"SQL");
			SELECT kind FROM distbucket.refresh_history
			WHERE table_name = 'CONTINUOUS_$name'::regclass ORDER BY started_at DESC LIMIT 1
			SQL
		report "$name, $percent% of the orders (last run: $kind)", 's', splice @medians, 0, 2;
	}
}
sql('DROP TABLE orders, customers CASCADE');
