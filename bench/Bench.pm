# What the benchmarks share: running SQL, the standard tables, and interleaved timing.
package Bench;

use strict;
use warnings;

use Carp;
use Exporter 'import';
use IPC::Run;
use List::Util qw(max);
use Time::HiRes qw(sleep time);

our @EXPORT = qw(sql timed timed_then_dropped by_hand compare report peak_memory load_orders);

my $RUNS = 5;
my @PSQL = qw(psql -XAtq -v ON_ERROR_STOP=1);

sub sql
{
	my ($script) = @_;
	my $input = "SET client_min_messages = warning;\n$script";

	IPC::Run::run(\@PSQL, \$input, \my $output, \my $errors) or croak "$script\nfailed";
	chomp $output;
	return $output;
}

sub timed
{
	my ($script) = @_;
	my $start = time;

	sql($script);
	return time - $start;
}

# The statements that hash-partition a table on "id".
sub by_hand
{
	my ($table, $columns, $buckets) = @_;

	return join '', "CREATE TABLE $table ($columns) PARTITION BY HASH (id);\n", map {
		"CREATE TABLE ${table}_$_ PARTITION OF $table FOR VALUES WITH (MODULUS $buckets, REMAINDER $_);\n"
	} 0 .. $buckets - 1;
}

sub timed_then_dropped
{
	my ($table, $script) = @_;

	sql('CHECKPOINT');
	my $seconds = timed($script);
	sql("DROP TABLE $table");
	return $seconds;
}

sub median
{
	my @values = @_;

	return (sort { $a <=> $b } @values)[ $#values / 2 ];
}

# Calls the two functions in turn. Each returns a list of measures; so does this, of their medians.
sub compare
{
	my ($baseline, $ours) = @_;
	my (@theirs, @ours);

	for (1 .. $RUNS)
	{
		push @theirs, [ $baseline->() ];
		push @ours, [ $ours->() ];
	}
	my @medians;
	for my $measure (0 .. $#{ $ours[0] })
	{
		push @medians, median(map { $_->[$measure] } @theirs), median(map { $_->[$measure] } @ours);
	}
	return @medians;
}

sub report
{
	my ($name, $unit, $baseline, $ours) = @_;

	printf "%-58s %9.3f %-2s -> %9.3f %-2s  %5.2fx\n", $name, $baseline, $unit, $ours, $unit,
	  $ours / $baseline;
	return;
}

sub private_kilobytes
{
	my ($pid) = @_;

	open my $status, '<', "/proc/$pid/status" or return 0;
	my ($kilobytes) = map { /^RssAnon:\s+(\d+)/ } <$status>;
	close $status;
	return $kilobytes // 0;
}

# The most private memory, in MB, that the backend has while it runs the script.
sub peak_memory
{
	my ($script) = @_;
	my $input = "SELECT pg_backend_pid();\n$script;\nSELECT 'done';\n";
	my ($output, $peak) = ('', 0);
	my $psql = IPC::Run::start(\@PSQL, \$input, \$output);

	while ($output !~ /done/ && $psql->pumpable)
	{
		$psql->pump_nb;
		$peak = max($peak, private_kilobytes($1)) if $output =~ /^(\d+)\n/;
		sleep 0.005;
	}
	$psql->finish or croak "$script\nfailed";
	return $peak / 1024;
}

# Creates "customers" and "orders", with twenty orders to a customer.
sub load_orders
{
	my ($orders) = @_;
	my $customers = $orders / 20;

	sql(<<~"SQL");
		CREATE EXTENSION IF NOT EXISTS distbucket;
		DROP TABLE IF EXISTS customers, orders CASCADE;
		SELECT setseed(0.5);
		CREATE TABLE customers AS
		SELECT id::bigint, id % 25 AS region, 'segment ' || id % 5 AS segment
		FROM generate_series(1, $customers) id;
		CREATE TABLE orders AS
		SELECT id::bigint, 1 + floor(random() * $customers)::bigint AS customer_id,
		       date '2030-01-01' + floor(random() * 365)::int AS day,
		       (random() * 1000)::numeric(12, 2) AS amount, 'status ' || id % 4 AS status
		FROM generate_series(1, $orders) id;
		ALTER TABLE customers ADD PRIMARY KEY (id);
		ALTER TABLE orders ADD PRIMARY KEY (id);
		CREATE INDEX ON orders (customer_id);
		VACUUM ANALYZE customers, orders;
		SQL
	return;
}

1;
