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

my $shared = 'SELECT coalesce(part, whole) AS share FROM shares';
$node->safe_psql('postgres', "CREATE TABLE shares AS SELECT 1 AS part, 2::bigint AS whole; CREATE MATERIALIZED TABLE shared AS $shared");
my $dump = $node->basedir . '/dump';
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'pg_dump');
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ 'pg_restore', '-e', '-d', 'restored', $dump ], 'pg_restore');
$node->safe_psql('restored', q{UPDATE source SET amount = 700.25 WHERE id = 4; CALL distbucket.catch_up('summed')});
is($node->safe_psql('restored', 'SELECT highest FROM summed ORDER BY odd'), "700.25\n600.5", 'the chain is restored');
is($node->safe_psql('restored', "$rows copied"), $node->safe_psql('restored', "$rows source"), 'with all its rows');

# The dump has spelled out the cast of "part". It must not come to round.
$node->safe_psql('restored', 'ALTER TABLE shares ALTER part TYPE smallint');
like(($node->psql('restored', 'ALTER TABLE shares ALTER part TYPE numeric'))[2],
	qr/materialized table "shared".*redundant cast to bigint/s, 'a cast that a restore has spelled out refuses a type');
is($node->safe_psql('restored', <<~"SQL"), '1.5', 'until the table has its query as it was written');
	ALTER MATERIALIZED TABLE shared AS $shared;
	ALTER TABLE shares ALTER part TYPE numeric USING 1.5;
	CALL distbucket.catch_up('shared');
	TABLE shared;
	SQL

# A foreign key's check reads the key's column numbers before it locks the other table.
$node->safe_psql('postgres', <<~'SQL');
	CREATE MATERIALIZED TABLE keyed (PRIMARY KEY (id)) AS SELECT 1 AS id, 2 AS other;
	CREATE TABLE refers (id int REFERENCES keyed);
	SQL
my ($changing, $writing) = (session($node), session($node));
my $writer = $writing->pid;
$changing->query('BEGIN; ALTER MATERIALIZED TABLE keyed AS SELECT 2 AS other, 1 AS id');
$writing->send('INSERT INTO refers VALUES (2)');
wait_for($node, "SELECT EXISTS (SELECT FROM pg_locks WHERE pid = $writer AND NOT granted)");
$changing->query('COMMIT');
$writing->try_finish;
is($node->safe_psql('postgres', 'TABLE refers'), '', 'a foreign key is checked against its own column');
$writing->close;

# Monitoring neither waits for a view that is being replaced, nor finds it gone.
$changing->query('BEGIN; ALTER MATERIALIZED TABLE keyed AS SELECT 3 AS other, 1 AS id');
is( ($node->psql('postgres', <<~'SQL'))[1], 'keyed', 'only the definition that is changing is null');
	SET lock_timeout = '5s';
	SELECT table_name FROM distbucket.materialized_tables WHERE definition IS NULL;
	SQL
$changing->query('COMMIT');

# A worker waits to set up capture, and the DDL in its way goes on to a stronger lock.
$node->safe_psql('postgres', <<~'SQL');
	ALTER MATERIALIZED TABLE summed SUSPEND;
	ALTER MATERIALIZED TABLE copied AS SELECT id, amount, body FROM source;
	SQL
$changing->query('BEGIN; LOCK copied IN SHARE ROW EXCLUSIVE MODE');
$node->safe_psql('postgres', 'ALTER MATERIALIZED TABLE summed RESUME');
$changing->try(<<~'SQL');
	DO $$ BEGIN
	    WHILE NOT EXISTS (SELECT FROM pg_locks WHERE relation = 'copied'::regclass AND NOT granted) LOOP
	        PERFORM pg_sleep(0.01);
	    END LOOP;
	    ALTER MATERIALIZED TABLE copied AS SELECT amount, id FROM source;
	END $$
	SQL
$changing->query('COMMIT');
is($changing->query(q{SELECT relnatts FROM pg_class WHERE relname = 'copied'}), 2, 'a worker gives way to a change of columns');
wait_for($node, q{SELECT distbucket.wait_for('summed')});

# A worker that lists its jobs holds one lock while it waits for another, beyond deadlock_timeout.
$changing->query(q{ALTER MATERIALIZED TABLE keyed SET FRESHNESS = INTERVAL '1' SECOND});
$changing->query('BEGIN; ALTER INDEX distbucket.refresh_state_key SET TABLESPACE pg_default');
wait_for($node, q{SELECT EXISTS (SELECT FROM pg_locks WHERE relation = 'distbucket.refresh_state_key'::regclass AND NOT granted)});
$changing->query('SELECT pg_sleep(1.2)');
$changing->try('DROP EXTENSION distbucket CASCADE');
$changing->query('COMMIT');
is($changing->query(q{SELECT count(*) FROM pg_extension WHERE extname = 'distbucket'}), 0, 'a worker gives way to DROP EXTENSION');
$changing->close;

done_testing();
