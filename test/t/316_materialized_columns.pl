# A change of columns is right for other sessions, for older snapshots and in a dump.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('columns');
my $rows = 'SELECT count(*), sum(id), sum(amount), md5(string_agg(body, \'\' ORDER BY id)) FROM';

$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE source AS
	    SELECT i AS id, 0 AS spare, i * 10 AS amount,
	           (SELECT string_agg(md5(i || '.' || j), '') FROM generate_series(1, 200) j) AS body
	    FROM generate_series(1, 20) i;
	CREATE MATERIALIZED TABLE copied (PRIMARY KEY (id)) DISTRIBUTED BY RANGE (id) INTO 2 BUCKETS AS TABLE source;
	CREATE MATERIALIZED TABLE summed AS SELECT id % 2 AS odd, max(amount) AS most FROM copied GROUP BY 1;
	CREATE VIEW seen AS SELECT id, amount, body FROM copied;
	SQL
my $before = $node->safe_psql('postgres', "$rows source");

# One session has the circuits in its cache, and another an older snapshot.
my $cached = session($node);
my $old = session($node);
$cached->query(q{CALL distbucket.catch_up('summed')});
$old->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
$node->safe_psql('postgres', <<~'SQL');
	UPDATE source SET amount = amount + 1, body = reverse(body) WHERE id > 15;
	DELETE FROM source WHERE id = 1;
	ALTER MATERIALIZED TABLE copied AS SELECT body, amount, id FROM source;
	SQL
is($old->query("$rows seen"), $before, 'an older snapshot has its rows, in the new order of columns');
$old->close;
is($node->safe_psql('postgres', "$rows seen"), $node->safe_psql('postgres', "$rows source"), 'a newer one has the query\'s');

$node->safe_psql('postgres', <<~'SQL');
	DROP VIEW seen;
	UPDATE source SET amount = 500 WHERE id = 2;
	ALTER TABLE source ALTER amount TYPE numeric, ALTER id TYPE bigint;
	UPDATE source SET amount = 600.5 WHERE id = 3;
	ALTER TABLE summed RENAME most TO highest;
	SQL
$cached->query(q{CALL distbucket.catch_up('summed')});
is($cached->query('SELECT highest FROM summed ORDER BY odd'), "500\n600.5", 'cached circuits follow');
$cached->close;

my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'pg_dump');
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '-e', '-d', 'restored', $dump ], 'pg_restore');
$node->safe_psql('restored', q{UPDATE source SET amount = 700.25 WHERE id = 4; CALL distbucket.catch_up('summed')});
is($node->safe_psql('restored', 'SELECT highest FROM summed ORDER BY odd'), "700.25\n600.5", 'the chain is restored');
is($node->safe_psql('restored', "$rows copied"), $node->safe_psql('restored', "$rows source"), 'with all its rows');

done_testing();
