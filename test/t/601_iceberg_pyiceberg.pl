# Buckets and metadata agree with pyiceberg. PYICEBERG names a Python that has it.
# Set SEED for other values and tables.
use strict;
use warnings;

use Distbucket;
use IPC::Run;
use JSON::PP;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'PYICEBERG is not set' unless $ENV{PYICEBERG};

my $seed = $ENV{SEED} // 1;
my $directory = PostgreSQL::Test::Utils::tempdir();
my $node = start_node('main', init => { extra => [ '--encoding=UTF8', '--no-locale' ] });
local $ENV{PGCLIENTENCODING} = 'UTF8';

# Returns the name of a file with the oracle's answer.
my $answers = 0;
sub oracle
{
	my (@arguments) = @_;
	my $file = "$directory/answer" . ++$answers;

	IPC::Run::run([ $ENV{PYICEBERG}, 'test/lib/iceberg_oracle.py', @arguments ], '>', $file)
	  or die "the oracle failed for @arguments";
	return $file;
}

# What pyiceberg reads in the requests that the query gives.
sub read_by_pyiceberg
{
	my ($query) = @_;
	my $file = "$directory/requests" . ++$answers;

	append_to_file($file, $node->safe_psql('postgres', "SET client_min_messages = warning; $query"));
	return split /\n/, slurp_file(oracle('read', $file));
}

my $values = oracle('buckets', $seed, 500);
$node->safe_psql('postgres', <<~"SQL");
	CREATE TABLE expected (type text, value text, n int, bucket int);
	\\copy expected FROM '$values' CSV
	SQL
my @types = split /\n/, $node->safe_psql('postgres', 'SELECT DISTINCT type FROM expected ORDER BY 1');
is(scalar @types, 14, 'the oracle has values of every type');

for my $type (@types)
{
	my $iceberg = { smallint => 'int', integer => 'int', bigint => 'long', text => 'string', bytea => 'binary' }->{$type}
	  // $type =~ s/numeric/decimal/r;

	is( $node->safe_psql('postgres', <<~"SQL"), "1500|0\n500|0\n500|0\n0", "$type, with seed $seed");
		SELECT count(*), count(*) FILTER (WHERE distbucket.iceberg_bucket(value::$type, n) <> bucket)
		FROM expected WHERE type = '$type';

		CREATE TABLE by_sql (k $type, wanted int) DISTRIBUTED BY (k) INTO 7 WITH ('bucket.function' = 'iceberg');
		INSERT INTO by_sql SELECT value::$type, bucket FROM expected WHERE type = '$type' AND n = 7;
		SELECT count(*), count(*) FILTER (WHERE bucket <> wanted)
		FROM by_sql JOIN distbucket.buckets ON relation = by_sql.tableoid;

		SELECT distbucket.create_iceberg_table('public', 'by_json', '{"iceberg": {
		    "schema": {"fields": [{"name": "k", "type": "$iceberg"}, {"name": "wanted", "type": "int"}]},
		    "partitionSpec": {"fields": [{"sourceId": 1, "name": "b", "transform": "bucket[16]"}]}}}') \\gset
		INSERT INTO by_json SELECT value::$type, bucket FROM expected WHERE type = '$type' AND n = 16;
		SELECT count(*), count(*) FILTER (WHERE bucket <> wanted)
		FROM by_json JOIN distbucket.buckets ON relation = by_json.tableoid;

		-- Each lookup prunes as it runs.
		SELECT count(*) FROM by_sql WHERE (SELECT count(*) FROM by_json WHERE by_json.k = by_sql.k) = 0;
		DROP TABLE by_sql, by_json;
		SQL
}

my $tables = oracle('tables', $seed, 50);
$node->safe_psql('postgres', <<~"SQL");
	SET client_min_messages = warning;
	CREATE TABLE files (number serial, metadata text);
	\\copy files (metadata) FROM '$tables' (FORMAT csv, QUOTE E'\\x01', DELIMITER E'\\x02')
	SELECT format('SELECT distbucket.create_iceberg_table(%L, %L, %L)', 'public', 't' || number, metadata) FROM files \\gexec
	SQL
my @given = split /\n/, slurp_file(oracle('read', $tables));
my @exported = read_by_pyiceberg(q{SELECT distbucket.iceberg_metadata(('t' || number)::regclass) FROM files ORDER BY number});
is(scalar @given, 50, 'the oracle has made the tables');
is_deeply(\@exported, \@given, "pyiceberg reads from each table what it wrote, with seed $seed");

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE plain (id int PRIMARY KEY, price numeric(9, 2) DEFAULT 1.5, at timestamptz DEFAULT '2030-01-01 00:00+00',
	                    data bytea DEFAULT 'ab', doc jsonb, total numeric, tags text[], m MAP<string, ROW<a long>>);
	CREATE TABLE spread (id long, at timestamp, INDEX by_time CLUSTERED (at DESC))
	    PARTITIONED BY (day(at)) DISTRIBUTED BY (id) INTO 4 WITH ('bucket.function' = 'iceberg');
	CREATE MATERIALIZED TABLE daily PARTITIONED BY (day) DISTRIBUTED INTO 2 BUCKETS REFRESH_MODE = FULL
	    AS SELECT at::date AS day, count(*) FROM spread GROUP BY 1;
	SQL
my ($plain, $spread, $daily) = map { decode_json($_) }
  read_by_pyiceberg(q{SELECT distbucket.iceberg_metadata(unnest('{plain, spread, daily}'::regclass[]))});
is( join(' ', map { ref $_->{type} ? $_->{type}{type} : $_->{type} } @{ $plain->{schema}{fields} }),
	'int decimal(9, 2) timestamptz binary string string list map',
	'pyiceberg reads an ordinary table');
is_deeply(
	[ map { $_->{'write-default'} } @{ $plain->{schema}{fields} }[ 1 .. 3 ] ],
	[ '1.50', '2030-01-01T00:00:00+00:00', '6162' ],
	'and its defaults');
is( "$spread->{partition} $spread->{order}{fields}[0]{direction}",
	'struct<1000: at_day: required date, 1001: id_bucket: required int> desc',
	'a distributed table');
is($daily->{partition}, 'struct<1000: day: optional date>', 'and a materialized table');

done_testing();
