# The SQL in the README, the docs and the tour runs as printed, links lead somewhere, and the
# reference lacks nothing.
use strict;
use warnings;

use Distbucket;
use File::Basename;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('examples', extension => 0);

# Runs a page's SQL blocks in order, in a new database, which it returns.
sub run_page
{
	my ($page, $database) = @_;
	my $text = slurp_file($page);
	my $script = $page =~ /\.sql$/ ? $text : join '', $text =~ /^```sql\n(.*?)^```/msg;

	$script = "CREATE EXTENSION distbucket;\n$script" if $script !~ /CREATE EXTENSION/;
	$node->safe_psql('postgres', "CREATE DATABASE $database");
	my ($status, undef, $errors) = $node->psql($database, $script);
	is($status, 0, "$page runs") or diag $errors;
	return $database;
}

sub leads_somewhere
{
	my ($page, $link) = @_;
	my ($path, $anchor) = split /#/, $link;
	my $target = $path ? dirname($page) . "/$path" : $page;

	return -e $target if !$anchor || !-e $target;
	return grep { lc(s/[^\w -]//gr) =~ tr/ /-/r eq $anchor } slurp_file($target) =~ /^#+ (.*)$/mg;
}

for my $page ('README.md', glob 'docs/*.md')
{
	my @links = grep { /\.(md|sql)\b|^#/ } slurp_file($page) =~ /\]\(([^()\s]+)\)/g;

	is_deeply([ grep { !leads_somewhere($page, $_) } @links ], [], "the links of $page lead somewhere");
}

my $count = 0;
run_page($_, 'page_' . ++$count) for 'README.md', 'examples/tour.sql', glob 'docs/*.md';

my $reference = slurp_file('docs/reference.md');
my @names = split /\n/, $node->safe_psql('page_1', <<~'SQL');
	SELECT name FROM pg_settings WHERE name LIKE 'distbucket.%'
	UNION SELECT unnest(ARRAY['distbucket.' || table_name, column_name])
	      FROM information_schema.columns WHERE table_schema = 'distbucket'
	SQL
cmp_ok(scalar @names, '>', 40, 'there are settings, views and columns');
is_deeply([ grep { index($reference, "`$_`") < 0 } @names ], [], 'the reference has them all');

# The README's example again, this time checking what it promises.
my $rows = PostgreSQL::Test::Utils::tempdir() . '/orders.csv';
append_to_file($rows, join '', map { sprintf "%d,2029-01-%02d,%d\n", $_, 1 + $_ % 28, $_ % 10 } 1 .. 1_000_000);
$node->safe_psql('postgres', <<~"SQL");
	CREATE EXTENSION distbucket;
	CREATE TABLE orders (id bigint PRIMARY KEY, ds text, amount numeric)
	    DISTRIBUTED BY HASH (id) INTO 8 BUCKETS;
	\\copy orders FROM '$rows' CSV
	CREATE MATERIALIZED TABLE daily
	    DISTRIBUTED BY (ds) INTO 4 BUCKETS
	    FRESHNESS = INTERVAL '2' SECOND
	    AS SELECT ds, count(*), sum(amount) FROM orders GROUP BY ds;
	INSERT INTO orders VALUES (0, '2030-01-01', 5);
	SQL
wait_for($node, 'SELECT count(*), sum(count), sum(sum) FROM daily', '29|1000001|4500005');
is( $node->safe_psql('postgres', <<~'SQL'), '8|0', 'each row is in the bucket of its hash');
	SELECT count(DISTINCT bucket),
	       count(*) FILTER (WHERE NOT satisfies_hash_partition('orders'::regclass, 8, bucket, id))
	FROM orders JOIN distbucket.buckets ON relation = orders.tableoid
	SQL
is($node->safe_psql('postgres', 'SHOW MATERIALIZED TABLES'), 'daily', 'the table is listed');
is( $node->safe_psql('postgres', <<~'SQL'), '0', 'and leaves nothing behind');
	DROP MATERIALIZED TABLE daily;
	SELECT count(*) FROM pg_class WHERE relname LIKE 'daily%'
	SQL

done_testing();
