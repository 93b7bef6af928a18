# Prepared lookups by bucket key, while other sessions and servers change the table.
use strict;
use warnings;

use Distbucket;
use IPC::Run;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', init => { allows_streaming => 1 }, conf => 'autovacuum = off');
my ($reader, $writer) = (session($node), session($node));
my $PREPARE = 'PREPARE lookup(int) AS SELECT name FROM t WHERE id = $1;';
my $ALL = join '', map { "EXECUTE lookup($_);" } 1 .. 12;

sub is_like_plain
{
	my ($session, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($session->query($ALL), $session->query('SELECT name FROM plain ORDER BY id'), $name);
}

sub locks_of_lookup
{
	my ($session, $id) = @_;

	return $session->query(<<~"SQL");
		BEGIN;
		EXECUTE lookup($id);
		SELECT relname FROM pg_locks JOIN pg_class ON oid = relation
		WHERE pid = pg_backend_pid() AND relname ~ '^t(_b\\d+)?\$' ORDER BY 1;
		COMMIT
		SQL
}

sub wait_for_waiter
{
	return wait_for($node, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted');
}

$writer->query(<<~'SQL');
	CREATE TABLE plain AS SELECT id, 'n' || id AS name FROM generate_series(1, 12) id;
	CREATE TABLE t (id int PRIMARY KEY, name text) DISTRIBUTED BY DIRECT HASH (id) INTO 4;
	INSERT INTO t TABLE plain;
	SQL
$reader->query($PREPARE);
is_like_plain($reader, 'at first');
is(locks_of_lookup($reader, 5), "n5\nt\nt_b1", 'the table and one bucket are locked');

$writer->query('BEGIN; LOCK t_b0, t_b2, t_b3');
is($reader->query('EXECUTE lookup(5)'), 'n5', 'locks on other buckets do not matter');
$writer->query('COMMIT');

$reader->query('SET enable_seqscan = off');
$writer->query('CREATE INDEX covering ON t_b1 (id, name); VACUUM t_b1');
$writer->query('ALTER TABLE t DROP CONSTRAINT t_pkey');
like($reader->query('EXPLAIN EXECUTE lookup(5)'), qr/covering/, "a bucket's own index is used");
$writer->query('BEGIN; DROP INDEX covering');
$reader->send('EXECUTE lookup(5)');
wait_for_waiter();
$writer->query('COMMIT');
is($reader->finish, 'n5', 'until it is dropped while the lookup waits');
$reader->query('RESET enable_seqscan');
$writer->query('ALTER TABLE t ADD PRIMARY KEY (id)');

# Unlike EXECUTE, the protocol promises a snapshot from after the wait.
my $script = $node->basedir . '/lookup.sql';
append_to_file($script, "SELECT name FROM t WHERE id = :id \\gset\n");
$writer->query('BEGIN; TRUNCATE t_b1; INSERT INTO t SELECT * FROM plain WHERE id % 4 = 1');
my $pgbench = IPC::Run::start(
	[ qw(pgbench -n -t 1 -M prepared -D id=5 -f), $script, $node->connstr('postgres') . " options='-c plan_cache_mode=force_generic_plan'" ],
	'>&', \my $output);
wait_for_waiter();
$writer->query('COMMIT');
ok($pgbench->finish, 'a bucket that was filled again during the wait is not found empty') or diag $output;

# A table that was partitioned by hand shows what each kind of caller finds after that wait.
$writer->query(<<~'SQL');
	CREATE TABLE stock (LIKE t) PARTITION BY HASH (id);
	CREATE TABLE stock_b1 PARTITION OF stock FOR VALUES WITH (MODULUS 1, REMAINDER 0);
	INSERT INTO stock TABLE plain
	SQL
for my $table ('t', 'stock')
{
	my $count = "SELECT count(*) FROM $table WHERE id = \$1";

	$writer->query(<<~"SQL");
		CREATE FUNCTION ${table}_into(int) RETURNS int LANGUAGE plpgsql AS 'DECLARE n int; BEGIN $count INTO n; RETURN n; END';
		CREATE FUNCTION ${table}_loop(int) RETURNS int LANGUAGE plpgsql AS 'DECLARE n int; BEGIN FOR n IN $count LOOP RETURN n; END LOOP; END';
		CREATE FUNCTION ${table}_sql(int) RETURNS bigint LANGUAGE sql AS '$count';
		CREATE FUNCTION ${table}_stable(int) RETURNS int STABLE LANGUAGE plpgsql AS
		    'DECLARE n int; BEGIN PERFORM FROM plain; $count INTO n; RETURN n; END';
		CREATE FUNCTION ${table}_nested(int) RETURNS int LANGUAGE plpgsql AS 'BEGIN RETURN ${table}_stable(\$1); END';
		SQL
	$reader->query("PREPARE ${table}_prepared(int) AS $count");
}

sub found_after_truncate
{
	my ($table, $caller) = @_;
	my $call = $caller =~ s/@/$table/r;

	$reader->query($call);
	$writer->query("BEGIN; TRUNCATE ${table}_b1; INSERT INTO ${table}_b1 SELECT * FROM plain WHERE id % 4 = 1");
	$reader->send($call);
	wait_for_waiter();
	$writer->query('COMMIT');
	return $reader->finish;
}

$reader->query('SET plan_cache_mode = force_generic_plan');
my @callers = map { "SELECT \@_$_(5)" } qw(into loop sql stable nested);

push @callers, 'EXECUTE @_prepared(5)', 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT @_into(5); COMMIT';
is(found_after_truncate('t', $_), found_after_truncate('stock', $_), "behind TRUNCATE: $_") for @callers;
$reader->query('RESET plan_cache_mode');

my $holder = session($node);
$holder->query('BEGIN; SELECT FROM t');
$writer->send('ALTER TABLE t DETACH PARTITION t_b3 CONCURRENTLY');
wait_for_waiter();
is($reader->query('EXECUTE lookup(7)'), '', 'a bucket that is being detached is not read');
$holder->query('COMMIT');
$writer->finish;
$writer->query('ALTER TABLE t ATTACH PARTITION t_b3 FOR VALUES WITH (MODULUS 4, REMAINDER 3)');
is_like_plain($reader, 'and is read when attached again');

$node->backup('backup');
my $standby = PostgreSQL::Test::Cluster->new('standby');
$standby->init_from_backup($node, 'backup', has_streaming => 1);
$standby->start;
my $replica = session($standby);
$replica->query($PREPARE);
is_like_plain($replica, 'on a standby');

for my $change ('MODIFY DISTRIBUTION INTO 3 BUCKETS CONCURRENTLY', 'MODIFY DISTRIBUTION BY RANGE (id)',
	'DROP DISTRIBUTION', 'ADD DISTRIBUTION BY DIRECT HASH (id) INTO 5 CONCURRENTLY')
{
	$writer->query("ALTER TABLE t $change; UPDATE t SET name = name || '+'; UPDATE plain SET name = name || '+'");
	$node->wait_for_catchup($standby);
	is_like_plain($reader, $change);
	is_like_plain($replica, "$change, on the standby");
}
is(locks_of_lookup($replica, 7), "n7++++\nt\nt_b2", 'which locks one bucket too');

$writer->query('BEGIN; ALTER TABLE t MODIFY DISTRIBUTION INTO 2 BUCKETS');
$reader->send('EXECUTE lookup(7)');
wait_for_waiter();
$writer->query('COMMIT');
is($reader->finish, 'n7++++', 'a lookup waits for a redistribution');

# Before PostgreSQL 18, an SQL function plans all its statements first.
$writer->query(<<~'SQL');
	CREATE FUNCTION change_and_look(text, int) RETURNS text LANGUAGE sql AS $$
	    CALL distbucket.execute('ALTER TABLE t ' || $1);
	    SELECT name FROM t WHERE id = $2 $$
	SQL
is($writer->query("SELECT change_and_look('MODIFY DISTRIBUTION BY RANGE (id)', 7)"),
	'n7++++', 'a plan from before a change finds the new bucket');
like(
	$writer->try("SELECT change_and_look('DROP DISTRIBUTION', 7)"),
	$writer->query('SHOW server_version_num') < 180_000 ? qr/distribution of table "t" has changed/ : qr/^$/,
	'or says that it cannot');

$writer->query(<<~'SQL');
	CREATE TABLE retyped DISTRIBUTED BY (id) INTO 2 AS SELECT id, (id % 3)::text AS v FROM generate_series(1, 100) id;
	CREATE FUNCTION widen_and_look(int) RETURNS text LANGUAGE sql AS $$
	    ALTER TABLE retyped ADD more int; SELECT v FROM retyped WHERE id = $1 $$;
	CREATE FUNCTION retype_and_look(int) RETURNS bigint LANGUAGE sql AS $$
	    ALTER TABLE retyped ALTER v TYPE int USING v::int; ANALYZE retyped;
	    SELECT count(*) FROM retyped WHERE id = $1 AND v = '1' $$;
	SQL
is($writer->query('SELECT widen_and_look(4)'), 1, 'a new column does not concern such a plan');
like(
	$writer->try('SELECT retype_and_look(4)'),
	$writer->query('SHOW server_version_num') < 180_000 ? qr/columns of a table have changed/ : qr/^$/,
	'but a new type does');

$writer->query(<<~'SQL');
	CREATE TABLE grown AS SELECT 1 AS id;
	CREATE MATERIALIZED TABLE growing PARTITIONED BY (id) REFRESH_MODE = FULL AS TABLE grown;
	CREATE TABLE beside AS SELECT id, (id % 3)::text AS v FROM generate_series(1, 100) id;
	CREATE FUNCTION retype_and_join() RETURNS bigint LANGUAGE sql AS $$
	    INSERT INTO grown VALUES (4); CALL distbucket.catch_up('growing');
	    ALTER TABLE beside ALTER v TYPE int USING v::int; ANALYZE beside;
	    SELECT count(*) FROM growing JOIN beside USING (id) WHERE v = '1' $$;
	SQL
like(
	$writer->try('SELECT retype_and_join()'),
	$writer->query('SHOW server_version_num') < 180_000 ? qr/columns of a table have changed/ : qr/^$/,
	'as it does a plan that lacks a new partition');

done_testing();
