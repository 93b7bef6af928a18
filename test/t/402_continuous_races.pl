# Creation that races with writers, and refreshes that are interrupted, lose and double nothing.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('races', conf => <<~'CONF');
	distbucket.max_workers = 0
	distbucket.full_refresh_fallback = off
	max_prepared_transactions = 1
	restart_after_crash = on
	CONF

sub sql
{
	my ($script) = @_;

	return $node->safe_psql('postgres', $script);
}

# Sends a statement, and returns once it has finished or waits for a lock.
sub start
{
	my ($session, $statement) = @_;

	$session->send("$statement; SET application_name = 'finished'");
	$node->poll_query_until('postgres', <<~"SQL") or BAIL_OUT("$statement neither ends nor waits");
		SELECT application_name = 'finished' OR state ~ 'aborted' OR wait_event_type = 'Lock'
		FROM pg_stat_activity WHERE pid = @{[ $session->pid ]}
		SQL
	return;
}

sql('\i test/lib/verify.sql');

my $create = 'CREATE MATERIALIZED TABLE raced REFRESH_MODE = CONTINUOUS AS SELECT id, sum(v) FROM source GROUP BY id';
my %earlier_readers = (
	'first reader' => '',
	'second reader' => 'CREATE MATERIALIZED TABLE earlier REFRESH_MODE = CONTINUOUS AS TABLE source',
	'reader of one more column' => 'CREATE MATERIALIZED TABLE earlier REFRESH_MODE = CONTINUOUS AS SELECT id FROM source');

for my $level ('READ COMMITTED', 'REPEATABLE READ', 'SERIALIZABLE')
{
	for my $case (sort keys %earlier_readers)
	{
		my ($writer, $creator, $idler) = map { session($node) } 1 .. 3;

		sql("CREATE TABLE source AS SELECT 1 AS id, 1 AS v; $earlier_readers{$case}");
		$idler->query("BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1");
		$writer->query("BEGIN ISOLATION LEVEL $level; INSERT INTO source VALUES (1, 10); UPDATE source SET v = 2 WHERE v = 1");
		$creator->query("BEGIN ISOLATION LEVEL $level; SELECT 1");
		sql('INSERT INTO source VALUES (1, 100)');
		start($creator, $create);
		$writer->query('COMMIT');
		is($creator->try_finish, '', "$level, $case: creation succeeds");
		$creator->query('COMMIT');

		# This transaction is older than the table.
		$idler->query('INSERT INTO source VALUES (1, 1000); COMMIT');
		is(sql('SELECT verify(true); TABLE raced'), "ok\n1|1112", "$level, $case: each row arrives once");
		$_->close for $writer, $creator, $idler;
		sql('DROP TABLE source CASCADE');
	}
}

my $creator = session($node);
sql(q{CREATE TABLE source (id int, v int); BEGIN; INSERT INTO source VALUES (1, 1); PREPARE TRANSACTION 'p'});
start($creator, $create);
sql(q{COMMIT PREPARED 'p'});
$creator->finish;
$creator->close;
is(sql('SELECT verify(true); TABLE raced'), "ok\n1|1", 'and so does that of a prepared transaction');
sql('DROP TABLE source CASCADE');

# A refresh stops at whichever gate another session has locked.
sql(<<~'SQL');
	CREATE FUNCTION gate(number int, value int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
	    PERFORM pg_advisory_xact_lock_shared(number);
	    RETURN value;
	END $$;
	CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
	    PERFORM pg_advisory_xact_lock_shared(TG_ARGV[0]::int);
	    RETURN NULL;
	END $$;
	CREATE TABLE source AS SELECT i % 3 AS id, i AS v FROM generate_series(1, 9) i;
	CREATE MATERIALIZED TABLE gated REFRESH_MODE = CONTINUOUS
	    AS SELECT id, gate(2, max(v)), sum(gate(1, v)) FROM source GROUP BY id;
	CREATE TRIGGER gate AFTER INSERT OR UPDATE OR DELETE ON gated FOR EACH ROW EXECUTE FUNCTION gate(3);
	SQL

my @phases = (undef, 'reading changes', 'computing the result', 'writing the table', 'about to commit');
my %interruptions = (
	'cancel' => sub { sql("SELECT pg_cancel_backend($_[0])") },
	'kill -9' => sub { kill 'KILL', $_[0] },
	'immediate shutdown' => sub { $node->stop('immediate') });

sub interrupt
{
	my ($interruption, $gate, $name) = @_;
	my $before = sql('SELECT * FROM gated ORDER BY id');
	my ($keeper, $refresher) = map { session($node) } 1 .. 2;

	sql('UPDATE source SET v = v + 1 WHERE id > 0');
	$keeper->query("SELECT pg_advisory_lock($gate)");
	start($refresher, q{BEGIN \; CALL distbucket.catch_up('gated') \; SELECT gate(4, 0) \; COMMIT});
	$interruptions{$interruption}->($refresher->pid);
	isnt($refresher->try_finish, '', "$name: the refresh fails");

	# The server may not have heard of the crash yet.
	1 while $interruption =~ /kill/ && $keeper->try('SELECT') eq '';
	eval { $_->close; 1 } or note 'the session was lost' for $keeper, $refresher;
	$node->start if $interruption =~ /shutdown/;

	wait_for($node, 'SELECT * FROM gated ORDER BY id', $before, name => "$name: the old contents stay");
	return sql('UPDATE source SET v = v + 1 WHERE id < 2');
}

for my $interruption (sort keys %interruptions)
{
	for my $gate (1 .. $#phases)
	{
		my $name = "$interruption while $phases[$gate]";

		interrupt($interruption, $gate, $name);
		is(sql('SELECT verify()'), 'ok', "$name: the next refresh is right");
	}
}

# A full refresh has the query to run, and the difference to write.
sql(q{ALTER MATERIALIZED TABLE gated SET REFRESH_MODE = FULL});
for my $interruption (sort keys %interruptions)
{
	for my $gate (2, 3)
	{
		my $name = "$interruption of a full refresh while $phases[$gate]";

		interrupt($interruption, $gate, $name);
		is(sql(q{CALL distbucket.catch_up('gated'); TABLE lagging}), '', "$name: the next refresh is right");
	}
}

# A crash empties an unlogged table, and no trigger tells of it.
sql(<<~'SQL');
	CREATE UNLOGGED TABLE fleeting AS SELECT 1 AS id;
	CREATE MATERIALIZED TABLE of_fleeting AS SELECT count(*) FROM fleeting;
	SQL
$node->stop('immediate');
$node->start;
is(sql(q{CALL distbucket.catch_up('of_fleeting'); TABLE of_fleeting}), '0', 'an unlogged source is followed through a crash');

sql(<<~'SQL');
	CREATE TABLE loading AS SELECT 1 AS id;
	CREATE MATERIALIZED TABLE of_loading REFRESH_MODE = CONTINUOUS AS SELECT count(*) FROM loading;
	ALTER TABLE loading SET UNLOGGED;
	SQL
$node->stop('immediate');
$node->start;
is(sql(q{ALTER TABLE loading SET LOGGED; CALL distbucket.catch_up('of_loading'); TABLE of_loading}),
	'0', 'and so is one that was unlogged between two refreshes');

# A REINDEX CONCURRENTLY that is cancelled leaves an empty index, which a second one leaves the oldest.
sql(<<~'SQL');
	CREATE TABLE indexed AS SELECT 1 AS k, 1 AS v;
	CREATE MATERIALIZED TABLE of_indexed REFRESH_MODE = CONTINUOUS AS SELECT k, sum(v) FROM indexed GROUP BY k;
	SQL
my $store = sql(q{SELECT relation FROM helpers WHERE relation::text ~ ('_' || 'of_indexed'::regclass::oid || '_')});
my ($refresher, $reindexer) = map { session($node) } 1 .. 2;
$refresher->query(q{BEGIN; INSERT INTO indexed VALUES (1, 1); CALL distbucket.catch_up('of_indexed')});
start($reindexer, "REINDEX TABLE CONCURRENTLY $store");
sql("SELECT pg_cancel_backend(@{[ $reindexer->pid ]})");
like($reindexer->try_finish, qr/canceling/, 'the reindexing of a store is cancelled');
$refresher->query('COMMIT');
$_->close for $refresher, $reindexer;
sql("REINDEX TABLE CONCURRENTLY $store; INSERT INTO indexed VALUES (1, 1)");
is(sql(q{CALL distbucket.catch_up('of_indexed'); TABLE of_indexed}), '1|3', 'and refreshes pass over what it left');

# A session's defaults are its own too.
sql(<<~'SQL');
	CREATE TABLE texts (words text, at timestamp, zone text);
	CREATE MATERIALIZED TABLE parsed REFRESH_MODE = CONTINUOUS AS SELECT to_tsvector(words), at AT TIME ZONE zone AS at FROM texts;
	INSERT INTO texts VALUES ('running dogs', '2020-01-01 10:00', 'IST');
	SQL
{
	local $ENV{PGOPTIONS} = '-c default_text_search_config=pg_catalog.german -c timezone_abbreviations=India';
	sql(q{CALL distbucket.catch_up('parsed')});
}
is(sql(q{SELECT difference('parsed')}), '', "a refresh does not take its caller's defaults");

done_testing();
