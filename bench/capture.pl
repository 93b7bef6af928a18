# Thousands of one-row inserts, or of copied rows, a second: into a table that nothing reads -> one that
# is captured. Then the pages that a one-row refresh reads: alone -> beside a reader that lags.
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

sub copy_rate
{
	my ($schema) = @_;
	my $rows = $ORDERS / 10;
	my $first = sql("SELECT setval('$schema.new_orders', nextval('$schema.new_orders') + $rows) - $rows");
	my $data = join '', map { sprintf "%d\t%d\t2030-01-01\t%d.50\tstatus 1\n", $first + $_, 1 + rand $ORDERS / 20, rand 1000 } 1 .. $rows;

	return $rows / 1000 / timed("COPY $schema.orders FROM STDIN;\n$data\\.\n");
}

# The pages of all relations, catalogs included, in a warm session.
sub one_row_pages
{
	my $refresh = q{INSERT INTO lag.source VALUES (1, 1); CALL distbucket.catch_up('lag.fast');};
	my $pages = 'SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) FROM pg_class';
	my @counts = split ' ', sql("$refresh $refresh $refresh BEGIN; $pages; $pages; $refresh $pages; COMMIT");

	return $counts[2] - $counts[1] - ($counts[1] - $counts[0]);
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
{
	local $RUNS = $ENV{BENCH_RUNS} // 5;
	report 'COPY, one suspended reader', 'k', compare(sub { copy_rate('plain') }, sub { copy_rate('one') }), 'at least 0.7';
}

sql(<<~'SQL');
	CREATE SCHEMA lag;
	CREATE TABLE lag.source (k int, v int);
	CREATE MATERIALIZED TABLE lag.fast REFRESH_MODE = CONTINUOUS AS SELECT k, sum(v) FROM lag.source GROUP BY k;
	CREATE MATERIALIZED TABLE lag.slow REFRESH_MODE = CONTINUOUS AS SELECT count(v) FROM lag.source;
	ALTER MATERIALIZED TABLE lag.fast SUSPEND;
	ALTER MATERIALIZED TABLE lag.slow SUSPEND;
	INSERT INTO lag.source SELECT i % 10, 1 FROM generate_series(1, 1000) i;
	SQL
my $alone = one_row_pages();
sql('INSERT INTO lag.source SELECT i % 10, 1 FROM generate_series(1, 300000) i');
report 'Pages for one row, beside a reader 300,000 changes behind', '', $alone, one_row_pages(), 'at most 2';
sql('DROP SCHEMA plain, one, five, lag CASCADE');
