# Change logs are trimmed by a worker whatever the tables' schedules, or else by manual refreshes.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('trimming', conf => 'distbucket.max_backlog = 100kB');

sub sql { return $node->safe_psql('postgres', shift) }

sql(<<~'SQL');
	CREATE TABLE source (n int);
	CREATE MATERIALIZED TABLE total FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = CONTINUOUS
		AS SELECT count(*) FROM source;
	SQL
my $logged = 'SELECT count(*) FROM information_schema.distbucket_' . sql("SELECT 'source'::regclass::oid");
my $catch_up = "CALL distbucket.catch_up('total')";

sql("INSERT INTO source VALUES (1), (2); $catch_up; INSERT INTO source VALUES (3)");
wait_for($node, $logged, '1', name => 'a worker trims what has been read, though no refresh is due');
is(sql("$catch_up; TABLE total"), 3, 'and only that');

sql('ALTER MATERIALIZED TABLE total SUSPEND; INSERT INTO source SELECT generate_series(1, 10000)');
wait_for($node, $logged, '0', name => "a suspended table's backlog is given up");
is(sql("ALTER MATERIALIZED TABLE total RESUME; $catch_up; TABLE total"), 10003, 'and no row is lost');

my $rows = 10003;
for my $setting ('distbucket.max_workers = 0', "distbucket.max_workers = 4\nshared_preload_libraries = ''")
{
	$node->append_conf('postgresql.conf', $setting);
	$node->restart;
	is(sql("INSERT INTO source VALUES (1); BEGIN; $catch_up; ROLLBACK; $logged"),
		1, 'without workers, a refresh that is rolled back trims nothing');
	is(sql("$catch_up; $logged; TABLE total"), "0\n" . ++$rows, 'and one that commits does');
}

done_testing();
