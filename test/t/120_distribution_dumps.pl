# A dump has the rows that its options ask for, and restores them, or it fails.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main');
my $directory = PostgreSQL::Test::Utils::tempdir();
my $db = session($node);

$db->query(<<'SQL');
CREATE TABLE other (k int);
CREATE TABLE orders (k int, v text) DISTRIBUTED BY (k) INTO 2;
INSERT INTO orders SELECT i, 'an order' FROM generate_series(1, 100) i;
CREATE SCHEMA web;
CREATE TABLE web.visits (day int, v text) PARTITIONED BY (day);
ALTER TABLE web.visits ADD PARTITION (1), PARTITION (2);
INSERT INTO web.visits SELECT 1 + i % 2, 'a visit' FROM generate_series(1, 10) i;
SQL

# Returns how many orders and visits the dump has, as "100 10", or else its error.
sub dumped
{
	my ($options) = @_;
	my ($out, $error) = run_command([ 'pg_dump', split(/ /, $options), $node->connstr('postgres') ]);

	return $error || join ' ', map { scalar(() = $out =~ /\t$_$/mg) } 'an order', 'a visit';
}

like(dumped($_), qr/table "orders" without its buckets.*'orders\*'/s, "refused: $_")
  for '-t orders', '-a -t orders -t orders_b0', '-T orders', '-T orders_b1', '--exclude-table-data=orders',
  '-t orders* --exclude-table-data=orders', "-Fd -j2 -f $directory/refused -t orders";
like(dumped($_), qr/table "visits" without its partitions/, "refused: $_") for '-t web.visits', '-T web.visits';

my %rows = (
	'-n public' => '100 0',
	'-N public' => '0 10',
	'-t orders*' => '100 0',
	'-t orders -t orders*' => '100 0',
	'-t orders_b* -t orders' => '100 0',
	'-t orders_b*' => '100 0',
	'-t other' => '0 0',
	'-s -t orders' => '0 0',
	'-T orders*' => '0 10',
	'-T web.visits_p1' => '100 5',
	'--exclude-table-data=orders*' => '0 10');
@rows{ '--table-and-children=orders', '--exclude-table-and-children=orders', '--exclude-table-data-and-children=orders' } =
  ('100 0', '0 10', '0 10')
  if $node->pg_version >= 16;
is(dumped($_), $rows{$_}, "dumps: $_") for sort keys %rows;

$db->query('CREATE SCHEMA archive; ALTER TABLE web.visits_p1 SET SCHEMA archive');
is(dumped($_), '100 5', "a partition is left out with its schema: $_") for '-N archive', '-n public -n web';
like(dumped('-t web.visits*'), qr/table "visits" without its partitions/, 'but not by a pattern for its table');

is( $db->query(<<'SQL'), 100, 'a transaction that only locks like a dump reads on');
BEGIN ISOLATION LEVEL REPEATABLE READ, READ ONLY;
SELECT FROM pg_partitioned_table LIMIT 0;
LOCK orders IN ACCESS SHARE MODE;
SELECT count(*) FROM orders;
COMMIT
SQL

# Creates a table with one of the keys that version 0.1 accepted, as its dump would.
sub create_as_before
{
	my ($name, $type, $scheme, @bounds) = @_;

	$db->query(<<~"SQL");
		CREATE TABLE $name (k $type) PARTITION BY $scheme (k);
		CREATE TABLE ${name}_b0 PARTITION OF $name FOR VALUES $bounds[0];
		CREATE TABLE ${name}_b1 PARTITION OF $name FOR VALUES $bounds[1];
		CREATE TRIGGER distbucket_layout BEFORE UPDATE OF k ON $name
		    EXECUTE FUNCTION distbucket.layout('version=1', 'scheme=\L$scheme\E', 'bucket_key=1', 'buckets=2');
		SQL
	return;
}

$db->query('CREATE TYPE fruit AS ENUM (' . join(', ', map { "'$_'" } 1 .. 50) . ')');
create_as_before('baskets', 'fruit[]', 'HASH', map { "WITH (MODULUS 2, REMAINDER $_)" } 0, 1);
$db->query(<<'SQL');
INSERT INTO baskets SELECT ARRAY[f] FROM unnest(enum_range(NULL::fruit)) f;
ALTER TABLE baskets MODIFY DISTRIBUTION INTO 3 BUCKETS;
CREATE TABLE fruits DISTRIBUTED BY (k) INTO 3 AS SELECT unnest(enum_range(NULL::fruit)) AS k;
CREATE DATABASE copy;
SQL
my $counts = 'SELECT count(*) FROM baskets UNION ALL SELECT count(*) FROM fruits UNION ALL SELECT count(*) FROM orders';
my @restore = ('pg_restore', '-j2', '-d', $node->connstr('copy'), "$directory/whole");
command_ok([ 'pg_dump', '-Fd', '-j2', '-f', "$directory/whole", $node->connstr('postgres') ], 'a parallel dump');
command_ok(\@restore, 'restores, though its enums get other hashes');
is($node->safe_psql('copy', $counts), "50\n50\n100", 'with every row');
command_ok([ 'pg_dump', '--clean', '-t', 'orders*', '-f', "$directory/clean", $node->connstr('postgres') ], 'a --clean dump');
$node->safe_psql('copy', slurp_file("$directory/clean"));
is($node->safe_psql('copy', $counts), "50\n50\n100", 'drops the buckets and restores them');

create_as_before('sizes', 'regclass', 'RANGE', q{FROM (MINVALUE) TO ('orders')}, q{FROM ('orders') TO (MAXVALUE)});
like(dumped('-n public'), qr/cannot dump table "sizes".*MODIFY DISTRIBUTION/s, 'a RANGE of OIDs cannot be dumped');
is(dumped('-t orders*'), '100 0', 'which hinders no dump without it');
$db->query('ALTER TABLE sizes MODIFY DISTRIBUTION BY ROUND ROBIN');
is(dumped('-n public'), '100 0', 'nor any once it has another layout');

# A job of pg_restore -j comes to a bucket while another job is creating a trigger on its table.
my $job = session($node);
my $job_pid = $job->pid;
$job->query('SET application_name = pg_restore');
$db->query(<<'SQL');
CREATE FUNCTION stamp() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.v := now(); RETURN NEW; END';
CREATE TRIGGER on_update BEFORE UPDATE ON orders FOR EACH ROW EXECUTE FUNCTION stamp();
SQL
$job->send('TRUNCATE TABLE ONLY orders_b0');
is($job->try_finish, '', 'a bucket can be loaded under a trigger that does not fire');
$db->query('BEGIN; CREATE TRIGGER on_insert BEFORE INSERT ON orders FOR EACH ROW EXECUTE FUNCTION stamp()');
$job->send('TRUNCATE TABLE ONLY orders_b1');
wait_for($node, "SELECT wait_event = 'relation' FROM pg_stat_activity WHERE pid = $job_pid");
$db->query('COMMIT');
like($job->try_finish, qr/trigger "on_insert" has been restored before the rows of "orders_b1"/, 'but not under one that would');
$job->close;
$db->close;

done_testing();
