# The 22 shapes of sql/continuous_tpch.sql, with as many rows as TPC-H has at scale 0.1, after 0.1% of
# the orders have been replaced: incremental refresh -> REFRESH MATERIALIZED VIEW. This is not TPC-H.
use strict;
use warnings;

use Carp;
use FindBin;
use lib $FindBin::Bin;
use Bench;

my $orders = int($ORDERS * 0.075);
my ($customers, $parts, $suppliers) = map { int($orders / $_) || 1 } 10, 7.5, 150;
my $batch = int($orders / 1000) || 1;
my $replaced = 0;

open my $file, '<', "$FindBin::Bin/../sql/continuous_tpch.sql" or croak "cannot read the queries: $!";
my $script = do { local $/ = undef; <$file> };
close $file;
my %queries = $script =~ /^CREATE MATERIALIZED TABLE (q\d+) REFRESH_MODE = CONTINUOUS AS\n(.*?);$/gms;

sub add_orders
{
	my ($first, $count) = @_;

	return sql(<<~"SQL");
		INSERT INTO orders SELECT i, roll($customers * 2 / 3), one_of('done', 'open'), roll(50000), day(),
			one_of('urgent', 'high', 'low'), one_of('none', 'special requests', 'call first')
		FROM generate_series($first, $first + $count - 1) i;
		INSERT INTO items SELECT i, i / 4, part, (part + roll(4) * 5) % $suppliers, 1 + roll(50), roll(100000) / 100.0,
			roll(10) / 100.0, roll(8) / 100.0, one_of('yes', 'no'), day(), day(), day(), one_of('air', 'mail', 'ship')
		FROM (SELECT i, roll($parts) FROM generate_series(4 * $first, 4 * ($first + $count) - 1) i) s (i, part)
		SQL
}

sub increment
{
	my $oldest = "BETWEEN $replaced AND $replaced + $batch - 1";

	sql("DELETE FROM items WHERE order_id $oldest; DELETE FROM orders WHERE id $oldest");
	add_orders($orders + $replaced, $batch);
	$replaced += $batch;
	return timed_increment('tpch.ours');
}

sub measure_all
{
	my @pairs;

	sql(join "\n", $script =~ /^(CREATE (?:TABLE|VIEW|INDEX|FUNCTION one_of|FUNCTION day) ?.*?;)$/gms);
	sql(<<~"SQL");
		INSERT INTO regions SELECT i, 'region ' || i FROM generate_series(0, 4) i;
		INSERT INTO nations SELECT i, 'nation ' || i, i % 5 FROM generate_series(0, 24) i;
		INSERT INTO suppliers SELECT i, 'supplier ' || i, roll(25), roll(9000), one_of('fine', 'good', 'some complaints')
		FROM generate_series(0, $suppliers - 1) i;
		INSERT INTO customers SELECT i, 'customer ' || i, roll(25), roll(9000) - 1000, 10 + roll(25) || '-555',
			one_of('cars', 'homes') FROM generate_series(0, $customers - 1) i;
		INSERT INTO parts SELECT i, one_of('green ', 'red ') || i, 'brand ' || roll(25),
			one_of('promo tin', 'plain tin', 'plain brass'), roll(50), one_of('bag', 'case') FROM generate_series(0, $parts - 1) i;
		INSERT INTO stock SELECT i, i / 4, (i / 4 + i % 4 * 5) % $suppliers, roll(100), 1 + roll(50)
		FROM generate_series(0, 4 * $parts - 1) i;
		CREATE INDEX ON stock (part, supplier);
		CREATE INDEX ON orders (customer)
		SQL
	add_orders(0, $orders);
	sql('VACUUM ANALYZE');
	for my $name (sort keys %queries)
	{
		sql(<<~"SQL");
			CREATE MATERIALIZED VIEW plain AS $queries{$name};
			CREATE MATERIALIZED TABLE ours FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = CONTINUOUS AS $queries{$name} \\;
			ALTER MATERIALIZED TABLE ours SUSPEND
			SQL
		increment();
		push @pairs, [ compare(\&increment, sub { timed_warm('REFRESH MATERIALIZED VIEW tpch.plain') }) ];
		report $name, 's', @{ $pairs[-1] }, 'at least 5';
		sql('DROP MATERIALIZED TABLE ours; DROP MATERIALIZED VIEW plain');
	}
	report 'the median shape', 's', @{ (sort { $a->[1] / $a->[0] <=> $b->[1] / $b->[0] } @pairs)[ $#pairs / 2 ] },
	  'at least 20';
	return;
}

sql('CREATE EXTENSION IF NOT EXISTS distbucket');
sql('CREATE SCHEMA tpch; CREATE FUNCTION tpch.roll(sides int) RETURNS int RETURN floor(random() * sides)');
in_schema('tpch', \&measure_all);
sql('DROP SCHEMA tpch CASCADE');
