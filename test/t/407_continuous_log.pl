# What a change log costs, in pages and WAL, and that it has each change once whenever that is written.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('log', conf => <<~'CONF');
	distbucket.max_workers = 0
	distbucket.full_refresh_fallback = off
	autovacuum = off
	full_page_writes = off
	max_prepared_transactions = 2
	CONF

sub sql { return $node->safe_psql('postgres', shift) }

sub log_of { return 'information_schema.distbucket_' . sql("SELECT '$_[0]'::regclass::oid") }

sub wal_bytes
{
	my ($statement) = @_;

	return sql("SELECT pg_current_wal_insert_lsn() AS lsn \\gset\n$statement; SELECT pg_current_wal_insert_lsn() - :'lsn'");
}

sql('\i test/lib/verify.sql');
sql(<<~'SQL');
	CREATE TABLE plain (k int, v int);
	CREATE TABLE source (k int, v int);
	CREATE MATERIALIZED TABLE fast REFRESH_MODE = CONTINUOUS AS SELECT k, sum(v) FROM source GROUP BY k;
	CREATE MATERIALIZED TABLE slow REFRESH_MODE = CONTINUOUS AS SELECT count(v) FROM source;
	SQL
my $log = log_of('source');
my $catch_up = "CALL distbucket.catch_up('fast')";
my $load = 'SELECT i % 10, 1 FROM generate_series(1, 20000) i';

# The pages of the log's heap that the refresh of one row fetches: once to count, and once to read.
sub pages_for_one_row
{
	sql('INSERT INTO source VALUES (1, 1)');
	return sql("BEGIN; $catch_up; SELECT pg_stat_get_xact_blocks_fetched('$log'::regclass); COMMIT");
}

is(pages_for_one_row(), 2, 'a refresh of one row fetches one entry');
cmp_ok(wal_bytes("INSERT INTO source $load"), '<', 1.8 * wal_bytes("INSERT INTO plain $load"), 'a load adds less WAL than its own');
cmp_ok(sql("SELECT count(*) FROM $log"), '<', 20000 / 40, 'and has many rows to an entry');
sql($catch_up);
is(pages_for_one_row(), 2, "another reader's backlog is not read");

sql("BEGIN; INSERT INTO source $load; $catch_up; COMMIT");
is(pages_for_one_row(), 2, 'nor what the last refresh saw of its own transaction');

sql("BEGIN; INSERT INTO source $load; PREPARE TRANSACTION 'long'");
is(pages_for_one_row(), 2, "nor a running transaction's changes");
is(sql('SELECT verify()'), 'ok', 'which are left out');
is(pages_for_one_row(), 2, 'nor entries that are trimmed, but cannot be vacuumed yet');
$node->stop('immediate');
$node->start;
is(sql("COMMIT PREPARED 'long'; SELECT verify()"), 'ok', 'the prepared changes come once they commit, after a crash');

my $writer = session($node);
$writer->query('BEGIN; INSERT INTO source VALUES (2, 2)');
is(sql("VACUUM $log; SELECT pg_relation_size('$log')"), 0, 'VACUUM truncates the log while a writer is at work');
$writer->query('COMMIT');
$writer->close;
is(sql('SELECT verify()'), 'ok', 'whose change is not lost');

my $savepoints = <<~'SQL';
	BEGIN;
	INSERT INTO source VALUES (1, 1);
	SAVEPOINT a;
	INSERT INTO source SELECT 2, 10 FROM generate_series(1, 200);
	SELECT verify();
	ROLLBACK TO a;
	SELECT verify();
	INSERT INTO source VALUES (3, 100);
	SAVEPOINT b;
	INSERT INTO source VALUES (4, 1000);
	RELEASE b;
	SAVEPOINT c;
	INSERT INTO source VALUES (5, 10000);
	SAVEPOINT d;
	INSERT INTO source VALUES (6, 100000);
	RELEASE d;
	ROLLBACK TO c;
	RELEASE a;
	INSERT INTO source VALUES (7, 1000000);
	SELECT verify();
	INSERT INTO source VALUES (8, 10000000);
	SAVEPOINT e;
	DELETE FROM source WHERE k = 8;
	COMMIT;
	SELECT verify();
	SQL
sql('TRUNCATE source; SELECT verify(true)');
is(sql($savepoints), "ok\nok\nok\nok", 'savepoints, and refreshes that see part of a batch');
is(sql("REINDEX TABLE CONCURRENTLY $log; INSERT INTO source VALUES (9, 9); SELECT verify()"), 'ok', 'a rebuilt index serves');

sql(<<~'SQL');
	CREATE FUNCTION payload(seed int) RETURNS text
		RETURN (SELECT string_agg(md5(seed || '.' || i), '') FROM generate_series(1, 300) i);
	CREATE TABLE jobs (id int PRIMARY KEY, status int, payload text, other text);
	INSERT INTO jobs SELECT i, 0, payload(i), payload(-i) FROM generate_series(1, 20) i;
	SQL
my $update = 'UPDATE jobs SET status = status + 1';
my $uncaptured = wal_bytes($update);
sql('CREATE MATERIALIZED TABLE digests REFRESH_MODE = CONTINUOUS AS SELECT status, md5(payload || other) FROM jobs');
cmp_ok(wal_bytes($update), '<', 4 * $uncaptured, 'an unchanged out-of-line value is not copied');
is(sql('SELECT verify()'), 'ok', 'but read from the source');

my %sequels = (
	'is replaced, twice' => "UPDATE jobs SET payload = payload(id + 100) WHERE id < 9; $update;
		UPDATE jobs SET payload = 'short' WHERE id < 5; $update",
	'is deleted' => "$update; DELETE FROM jobs WHERE id > 17",
	'changes columns' => "UPDATE jobs SET payload = other, other = payload; $update",
	'is nearly deleted' => 'BEGIN; DELETE FROM jobs; ROLLBACK',
	'is deleted by a running transaction' => "BEGIN; DELETE FROM jobs WHERE id = 10; PREPARE TRANSACTION 'late'");
for my $name (sort keys %sequels)
{
	is(sql("$update; $sequels{$name}; VACUUM jobs; SELECT verify()"), 'ok', "a value that then $name");
	sql("COMMIT PREPARED 'late'") if $name =~ /running/;
}
is(sql("BEGIN; $update; DELETE FROM jobs WHERE id = 11; SELECT verify(); COMMIT"), 'ok', 'or is deleted by the reader');
is(sql("$update; VACUUM FULL jobs; SELECT verify()"), 'ok', 'or is moved by VACUUM FULL');
sql(<<~'SQL');
	ALTER TABLE jobs ALTER payload SET STORAGE EXTERNAL;
	UPDATE jobs SET payload = payload(1) || repeat('x', 20000) WHERE id = 1;
	SELECT verify();
	ALTER TABLE jobs ALTER payload SET STORAGE EXTENDED;
	SQL
is(sql("$update; VACUUM FULL jobs; SELECT verify(true)"), 'ok', 'or is compressed by it');
is(sql("$update; ALTER TABLE jobs ADD DISTRIBUTION BY (id) INTO 2; SELECT verify(true)"), 'ok', 'or by a new layout');

# The partition is younger than the log. A session's first write to it also locks the parent.
sql(<<~'SQL');
	CREATE SCHEMA parents;
	CREATE TABLE parents.parent (k int) PARTITION BY LIST (k);
	CREATE TABLE parents.middle PARTITION OF parents.parent DEFAULT PARTITION BY LIST (k);
	CREATE MATERIALIZED TABLE counted REFRESH_MODE = CONTINUOUS AS SELECT count(*) FROM parents.parent;
	CREATE TABLE first PARTITION OF parents.middle FOR VALUES IN (1);
	CREATE TABLE second PARTITION OF parents.parent FOR VALUES IN (2);
	SQL
$writer = session($node);
my $dropper = session($node);
for my $case ([ 'TABLE parents.parent', 'first VALUES (1)' ], [ 'SCHEMA parents', 'second VALUES (2)' ],
	[ 'EXTENSION distbucket', 'source VALUES (1, 1)' ])
{
	my ($object, $row) = @$case;

	$writer->query("INSERT INTO $row; BEGIN; INSERT INTO $row");
	$dropper->send("BEGIN; DROP $object CASCADE");
	wait_for($node, "SELECT pg_blocking_pids(@{[ $dropper->pid ]})", "{@{[ $writer->pid ]}}");
	is($writer->try('COMMIT') . $dropper->try_finish, '', "DROP $object waits for a writer that has yet to lock the log");
	$dropper->query('ROLLBACK');
}
$_->close for $writer, $dropper;

$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;
sql('INSERT INTO source VALUES (1, 1)');
is(sql($savepoints), "ok\nok\nok\nok", 'savepoints in the transaction that loads the library');
is(sql("INSERT INTO source VALUES (1, 1); $savepoints"), "ok\nok\nok\nok", 'and in a later one');

done_testing();
