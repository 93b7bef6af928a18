# A refresh after batches of any size, which may fall back to a full one. It is compared with REFRESH
# of a second CONTINUOUS table, and with a FULL table, which has no stores and no index to keep.
# The tables are a quarter of the standard size. The fallback sets in where a table's costs say.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

my @names = query_names();
my $orders = $ORDERS / 4;

# Vacuuming first keeps pruning and hint bits out of both sides.
sub change
{
	my ($percent, $table) = @_;

	if ($table eq 'customers')
	{
		sql("UPDATE customers SET region = (region + 1) % 25 WHERE id % 100 < $percent");
	}
	elsif ($percent < 100)
	{
		change_orders(int($orders * $percent / 100));
	}
	else
	{
		sql('UPDATE orders SET amount = amount + 1');
	}
	sql('VACUUM; CHECKPOINT');
	return;
}

# Returns the times of the baselines, and appends to the array those of the refreshes right after them.
sub baselines
{
	my ($batch, $ours) = @_;
	my (@twin, @full);

	change(@$batch);
	for my $name (@names)
	{
		push @full, timed_warm("CALL distbucket.catch_up('full_$name')");
		push @twin, timed_warm("ALTER MATERIALIZED TABLE twin_$name REFRESH");
		push @$ours, timed_warm("CALL distbucket.catch_up('ours_$name')");
	}
	return (@twin, @full);
}

load_orders($orders);
for my $name (@names)
{
	create_table("${_}_$name", $_ eq 'full' ? 'FULL' : 'CONTINUOUS', $name) for qw(ours twin full);
}
for my $batch ((map { [ $_, 'orders' ] } split ' ', $ENV{BENCH_PERCENTS} // '2 5 12 30 100'), map { [ $_, 'customers' ] } 4, 40)
{
	my ($percent, $table) = @$batch;
	my @ours;
	my @medians = compare(sub { baselines($batch, \@ours) }, sub { (splice @ours) x 2 });

	for my $baseline ('its REFRESH', 'FULL mode')
	{
		for my $name (@names)
		{
			my $kind = sql(<<~"SQL");
				SELECT kind FROM distbucket.refresh_history
				WHERE table_name = 'ours_$name'::regclass ORDER BY started_at DESC LIMIT 1
				SQL
			report "$name, $percent% of the $table ($kind), against $baseline", 's', splice(@medians, 0, 2),
			  $baseline eq 'its REFRESH' ? 'at most 1.2' : undef;
		}
	}
}
sql('DROP TABLE orders, customers CASCADE');
