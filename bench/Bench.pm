# What the benchmarks share: running SQL, the standard tables, and interleaved timing.
#
# For a quicker look, the environment can set BENCH_RUNS (5, or more for some), and for the benchmarks
# of refresh BENCH_ORDERS (2000000), BENCH_QUERIES ("V1 V2 V3 V4 V5"), BENCH_PERCENTS ("2 5 12 30 100":
# batch sizes) and BENCH_SECONDS (1: one run of inserts).
package Bench;

use strict;
use warnings;
use feature 'state';

use Carp;
use Exporter 'import';
use IPC::Run;
use List::Util qw(max);
use Time::HiRes qw(sleep time);

our @EXPORT = qw(sql timed timed_warm timed_then_dropped by_hand compare report peak_memory
  $ORDERS $RUNS load_orders change_orders query_names query create_table timed_increment in_schema);

our $ORDERS = $ENV{BENCH_ORDERS} // 2_000_000;

our $RUNS = $ENV{BENCH_RUNS} // 5;
my $JOIN = 'orders o JOIN customers c ON c.id = customer_id';
my %QUERIES = (
	V1 => "SELECT day, region, count(*), sum(amount) FROM $JOIN GROUP BY 1, 2",
	V2 => 'SELECT customer_id, count(*), sum(amount), min(amount), max(amount) FROM orders GROUP BY 1',
	V3 => "SELECT o.id, day, amount, region, segment FROM $JOIN WHERE status = 'status 1'",
	V4 => 'SELECT c.id, count(o.id), sum(amount) FROM customers c LEFT JOIN orders o ON c.id = customer_id GROUP BY 1',
	V5 => 'SELECT * FROM (SELECT customer_id, id, amount, row_number() OVER '
	  . '(PARTITION BY customer_id ORDER BY amount DESC, id) AS place FROM orders) ranked WHERE place <= 3');
STDOUT->autoflush;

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

# As timed, but in a session that stays connected, as a worker does.
sub timed_warm
{
	my ($script) = @_;
	state($input, $output);
	state $psql = IPC::Run::start(\@PSQL, \$input, \$output);
	my $start = time;

	($input, $output) = ("$script;\n\\echo done\n", '');
	$psql->pump until $output =~ /^done$/m;
	return time - $start;
}

# Calls the function with the schema as the search path of sql, timed and pgbench.
sub in_schema
{
	my ($schema, $function) = @_;
	local $ENV{PGOPTIONS} = "-c search_path=$schema";

	return $function->();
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

# Calls the two functions in turn. Each returns a list of measures. For each measure, this returns
# the two values of the turn whose ratio is the median: a machine's speed drifts less within a turn.
sub compare
{
	my ($baseline, $ours) = @_;
	my @turns = map { [ [ $baseline->() ], [ $ours->() ] ] } 1 .. $RUNS;
	my @medians;

	for my $measure (0 .. $#{ $turns[0][1] })
	{
		my @pairs = map { [ $_->[0][$measure], $_->[1][$measure] ] } @turns;

		push @medians, @{ (sort { $a->[1] / $a->[0] <=> $b->[1] / $b->[0] } @pairs)[ $#pairs / 2 ] };
	}
	return @medians;
}

# The target for the ratio, if there is one, is such as "at most 0.9" or "at least 25".
sub report
{
	my ($name, $unit, $baseline, $ours, $target) = @_;
	my $ratio = $ours / $baseline;
	my $verdict = '';

	if (defined $target)
	{
		my ($side, $limit) = $target =~ /^at (most|least) ([\d.]+)$/ or croak "bad target: $target";

		$verdict = "  ${target}x: " . (($side eq 'most' ? $ratio <= $limit : $ratio >= $limit) ? 'met' : 'MISSED');
	}
	printf "%-58s %9.3f %-2s -> %9.3f %-2s  %5.2fx%s\n", $name, $baseline, $unit, $ours, $unit, $ratio, $verdict;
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

# Inserts, updates and deletes scattered orders, in equal parts.
sub change_orders
{
	my ($changes) = @_;
	my $scattered = '(SELECT array_agg(1 + floor(random() * highest)::bigint) '
	  . "FROM (SELECT max(id) FROM orders) o (highest), generate_series(1, ($changes + 2) / 3))::bigint[]";

	sql(<<~"SQL");
		INSERT INTO orders
		SELECT (SELECT max(id) FROM orders) + row_number() OVER (), customer_id, day, amount, status
		FROM orders WHERE id = ANY ($scattered);
		UPDATE orders SET amount = amount + 1 WHERE id = ANY ($scattered);
		DELETE FROM orders WHERE id = ANY ($scattered);
		SQL
	return;
}

sub query_names
{
	return split ' ', $ENV{BENCH_QUERIES} // join ' ', sort keys %QUERIES;
}

sub query
{
	my ($name) = @_;

	return $QUERIES{$name} // croak "there is no query $name";
}

# Creates a materialized table that workers leave alone.
sub create_table
{
	my ($table, $mode, $name) = @_;

	sql(<<~"SQL");
		CREATE MATERIALIZED TABLE $table FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = $mode AS @{[ query($name) ]} \\;
		ALTER MATERIALIZED TABLE $table SUSPEND;
		VACUUM ANALYZE $table;
		SQL
	return;
}

# The seconds that catch_up takes, which must choose an incremental refresh.
sub timed_increment
{
	my ($table) = @_;
	my $seconds = timed_warm("CALL distbucket.catch_up('$table')");

	sql("SELECT kind FROM distbucket.refresh_history WHERE table_name = '$table'::regclass ORDER BY started_at DESC LIMIT 1")
	  eq 'incremental' or croak "$table was refreshed in full";
	return $seconds;
}

1;
