# What other sessions do meanwhile neither keeps CONCURRENTLY under its strong locks, nor ends it.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('main', conf => "autovacuum = off\ndistbucket.max_workers = 0");
my ($changer, $holder, $other, $keeper) = map { session($node) } 1 .. 4;

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub wait_behind
{
	my ($session) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return wait_for($node, "SELECT @{[ $session->pid ]} = ANY (pg_blocking_pids(@{[ $changer->pid ]}))", name => 'it waits');
}

# The change has made its copy, and goes on when $holder commits.
sub start_change
{
	my ($change) = @_;

	$holder->query('BEGIN; SELECT FROM t LIMIT 0');
	$changer->send("ALTER TABLE t $change CONCURRENTLY");
	return wait_behind($holder);
}

sub waits_without_strong_lock
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return wait_for($node, <<~"SQL", 't', name => "$name: the change waits, and the table's users do not", timeout => 20);
		SELECT bool_or(NOT granted) AND NOT bool_or(relation = 't'::regclass AND mode ~ 'AccessExclusive|ShareRowExclusive')
		FROM pg_locks WHERE pid = @{[ $changer->pid ]}
		SQL
}

# gate(n) waits for advisory lock n.
sql(<<'SQL');
CREATE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql
    AS 'BEGIN PERFORM pg_advisory_lock_shared(n), pg_advisory_unlock_shared(n); RETURN n; END';
CREATE TABLE t (k int PRIMARY KEY, v int);
CREATE INDEX ON t (gate(v)) WHERE v > 0;
INSERT INTO t SELECT generate_series(1, 100), 0;
SQL
my $create_reader = q{CREATE MATERIALIZED TABLE sums FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = CONTINUOUS AS SELECT sum(v) FROM t};

# These neither read nor write the table, but hold something that the change needs.
$other->query(q{SET lock_timeout = '2s'});
$other->query('BEGIN; GRANT SELECT ON ALL TABLES IN SCHEMA public TO PUBLIC');
$changer->send('ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 2 CONCURRENTLY');
wait_behind($other);
waits_without_strong_lock('an earlier GRANT');
$other->query('COMMIT');
is($changer->try_finish, '', 'and then succeeds');

sql("$create_reader; GRANT UPDATE (v) ON t TO PUBLIC");
for my $statement ('REVOKE SELECT ON ALL TABLES IN SCHEMA public FROM PUBLIC',
	'REVOKE UPDATE (v) ON t FROM PUBLIC', 'ALTER MATERIALIZED TABLE sums SET REFRESH_MODE = FULL',
	'DROP MATERIALIZED TABLE sums')
{
	sql(q{SELECT 'ALTER TABLE t DROP DISTRIBUTION' FROM distbucket.tables WHERE table_name = 't'::regclass \gexec});
	start_change('ADD DISTRIBUTION BY (k) INTO 2');
	$other->query("BEGIN; $statement");
	$holder->query('COMMIT');
	waits_without_strong_lock($statement) if wait_behind($other);
	$other->query('COMMIT');
	is($changer->try_finish, '', 'and then succeeds');
}
is(sql(q{SELECT has_any_column_privilege('public', 't_b0', 'SELECT, UPDATE')}), 'f', 'the buckets have no revoked privilege');

# A large transaction commits just as the change is queueing for its locks.
$keeper->query('SELECT pg_advisory_lock(1), pg_advisory_lock(2)');
start_change('MODIFY DISTRIBUTION INTO 3 BUCKETS');
$keeper->query('UPDATE t SET v = 1 WHERE k = 1');
$holder->query('COMMIT');
wait_behind($keeper);
$keeper->query('BEGIN; INSERT INTO t SELECT i, 2 * (i = 1000)::int FROM generate_series(1000, 21000) i');
$keeper->query(<<~"SQL");
	SELECT pg_advisory_unlock(1);
	DO \$\$ BEGIN
	    WHILE NOT EXISTS (SELECT FROM pg_locks WHERE pid = @{[ $changer->pid ]} AND NOT granted AND locktype <> 'advisory') LOOP
	        PERFORM pg_sleep(0.001);
	    END LOOP;
	END \$\$;
	COMMIT
	SQL
wait_for($node, q{SELECT objid FROM pg_locks WHERE locktype = 'advisory' AND NOT granted}, 2);
waits_without_strong_lock('a large commit');
$keeper->query('SELECT pg_advisory_unlock(2)');
is($changer->try_finish . sql('SELECT count(*) FROM t'), 20_101, 'and then has all its rows');

# No round of catching up is short, and none is empty: a row comes in for each that the change indexes.
sql(<<"SQL");
DROP TABLE t;
CREATE SEQUENCE indexed;
CREATE FUNCTION slow(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS \$\$ BEGIN
    PERFORM nextval('public.indexed'), pg_sleep(0.1) WHERE pg_backend_pid() = @{[ $changer->pid ]};
    RETURN n;
END \$\$;
CREATE TABLE t (k int GENERATED ALWAYS AS IDENTITY PRIMARY KEY);
CREATE INDEX ON t (slow(k));
INSERT INTO t DEFAULT VALUES;
SQL
$keeper->query('SELECT pg_advisory_lock(3)');
$other->query('RESET lock_timeout');
$other->send(<<'SQL');
DO $$ DECLARE added int := 0; BEGIN
    LOOP
        IF added < pg_sequence_last_value('indexed') THEN
            INSERT INTO t DEFAULT VALUES;
            added := added + 1;
        ELSE
            EXIT WHEN pg_try_advisory_xact_lock(3);
            PERFORM pg_sleep(0.001);
        END IF;
        COMMIT;
    END LOOP;
END $$
SQL
$changer->query(q{SET statement_timeout = '60s'});
is($changer->try('ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 2 CONCURRENTLY'), '', 'a change whose rounds stay long comes to an end');
$keeper->query('SELECT pg_advisory_unlock(3)');
$changer->query('RESET statement_timeout');
is($other->try_finish . sql('SELECT count(*) - 1 FROM t'), sql('SELECT last_value FROM indexed'), 'with every row');

# These hold one lock that the change needs, and would wait for another until it has ended.
sql(<<'SQL');
DROP TABLE t;
CREATE TABLE t (k int, v int, PRIMARY KEY (k, v)) PARTITIONED BY (v) DISTRIBUTED BY (k) INTO 2;
ALTER TABLE t ADD PARTITION (1);
CREATE INDEX ON t (gate(v));
INSERT INTO t VALUES (1, 1);
CREATE TABLE child (k int PRIMARY KEY, v int, FOREIGN KEY (k, v) REFERENCES t);
SQL
$holder->query('BEGIN; SELECT pg_advisory_xact_lock(1)');
$changer->send('ALTER TABLE t MODIFY DISTRIBUTION INTO 3 BUCKETS CONCURRENTLY');
wait_behind($holder);
like($other->try($_), qr/the layout of table "t" is being changed/, "refused: $_")
  for 'GRANT SELECT ON t TO PUBLIC', $create_reader,
  'ALTER TABLE child ADD DISTRIBUTION BY (k) INTO 2', 'ALTER TABLE child ADD DISTRIBUTION BY (k) INTO 2 CONCURRENTLY';
$holder->query('COMMIT');
is($changer->try_finish, '', 'the change succeeds');
is($other->try("GRANT SELECT ON t TO PUBLIC; $create_reader"), '', 'and then they do');

$_->close for $changer, $holder, $other, $keeper;
done_testing();
