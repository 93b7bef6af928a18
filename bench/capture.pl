# Thousands of one-row inserts a second: into a table that nothing reads -> one that is captured.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;
use IPC::Run;

# Many short runs, as the differences are smaller than a shared machine's drift.
my $SECONDS = $ENV{BENCH_SECONDS} // 1;
$RUNS = $ENV{BENCH_RUNS} // 25;

my %readers = (plain => [], one => ['V1'], five => [qw(V1 V2 V3 V4 V5)]);
my $INSERT = <<~"SQL";
	\\set customer random(1, $ORDERS / 20)
	\\set day random(0, 364)
	INSERT INTO orders VALUES (nextval('new_orders'), :customer, date '2030-01-01' + :day::int, 1, 'status 1');
	SQL

sub rate
{
	my ($schema, $clients, $seconds) = @_;
	my @pgbench = (qw(pgbench --no-vacuum --protocol=prepared --file=-), "--client=$clients", "--time=$seconds");
	my ($output, $errors);

	in_schema($schema, sub { IPC::Run::run(\@pgbench, \$INSERT, \$output, \$errors) }) or die "pgbench failed: $errors\n";
	return ($output =~ /^tps = ([\d.]+)/m)[0] / 1000;
}

# The backlog is applied before the run, and what the run leaves is kept from the baseline's.
sub rate_while_refreshing
{
	my ($clients) = @_;

	sql(q{CALL distbucket.catch_up('one.V1'); ALTER MATERIALIZED TABLE one.V1 RESUME});
	my $rate = rate('one', $clients, 2 * $SECONDS);
	sql('ALTER MATERIALIZED TABLE one.V1 SUSPEND');
	return $rate;
}

for my $schema (sort keys %readers)
{
	sql("CREATE SCHEMA $schema");
	in_schema(
		$schema,
		sub {
			load_orders($ORDERS);
			sql("CREATE SEQUENCE new_orders START @{[ $ORDERS + 1 ]}");
			create_table($_, 'CONTINUOUS', $_) for @{ $readers{$schema} };
		});
}
sql('CHECKPOINT');
rate($_, 1, $SECONDS) for sort keys %readers;

for my $clients (1, 4)
{
	my @medians = compare(
		sub { (rate('plain', $clients, $SECONDS)) x 2 },
		sub { map { rate($_, $clients, $SECONDS) } qw(one five) });

	report "$clients at a time, one suspended reader", 'k', @medians[ 0, 1 ], 'at least 0.85';
	report "$clients at a time, five suspended readers", 'k', @medians[ 2, 3 ], 'at least 0.85';
}
for my $clients (1, 4)
{
	report "$clients at a time, V1 refreshing at a freshness of 1 second", 'k',
	  compare(sub { rate('plain', $clients, $SECONDS) }, sub { rate_while_refreshing($clients) }),
	  'at least 0.75';
}
sql('DROP SCHEMA plain, one, five CASCADE');
