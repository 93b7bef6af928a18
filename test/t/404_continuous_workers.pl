# Workers recover from a broken query, and no change log grows without bound.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('workers', conf => 'distbucket.full_refresh_fallback = off');
my $fast = q{FRESHNESS = INTERVAL '0.5' SECOND REFRESH_MODE = CONTINUOUS};

sub sql
{
	my ($script) = @_;

	return $node->safe_psql('postgres', $script);
}

sub status_becomes
{
	my ($table, $expected) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return wait_for($node,
		"SELECT status, substring(last_error FROM 'division by zero|permission denied') "
		  . "FROM distbucket.materialized_tables WHERE table_name = '$table'::regclass",
		$expected, name => "$table becomes $expected");
}

sql(<<~"SQL");
	\\i test/lib/verify.sql
	CREATE TABLE source (id int, divisor int, note text);
	INSERT INTO source VALUES (1, 1);
	CREATE ROLE owner;
	GRANT CREATE ON SCHEMA public TO owner;
	GRANT SELECT, TRIGGER ON source TO owner;
	CREATE MATERIALIZED TABLE counted $fast AS SELECT count(*) FROM source;
	SET ROLE owner;
	CREATE MATERIALIZED TABLE divided $fast AS SELECT id, 12 / divisor AS share, note FROM source;
	SQL

sql('INSERT INTO source VALUES (2, 0)');
status_becomes('divided', 'FAILING|division by zero');
sql('INSERT INTO source VALUES (3, 3)');
wait_for($node, 'TABLE counted', '3', name => 'writers and other tables carry on');
is(sql('SELECT id FROM divided'), '1', 'the failing table keeps its rows');
sql('UPDATE source SET divisor = 2 WHERE id = 2');
status_becomes('divided', 'ACTIVE|');
wait_for($node, 'TABLE lagging', '', name => 'and recovers all it missed');

sql('REVOKE SELECT ON source FROM owner; INSERT INTO source VALUES (4, 4)');
status_becomes('divided', 'FAILING|permission denied');
sql('GRANT SELECT ON source TO owner');
status_becomes('divided', 'ACTIVE|');
wait_for($node, 'TABLE lagging', '', name => 'as it does after a revoked grant');

# The query never fails on the sources as they were at any one commit.
sql(<<~"SQL");
	CREATE TABLE tops AS SELECT 1 AS id, 1 AS v;
	CREATE TABLE bottoms AS SELECT 1 AS id, 2 AS v;
	CREATE MATERIALIZED TABLE ratios $fast AS SELECT id, 12 / (t.v - b.v) AS ratio FROM tops t JOIN bottoms b USING (id);
	BEGIN;
	UPDATE tops SET v = 2;
	UPDATE bottoms SET v = 1;
	COMMIT;
	SQL
wait_for($node, 'SELECT ratio FROM ratios', '12', name => 'rows that never met cause no error', timeout => 20);
sql('DROP TABLE tops, bottoms CASCADE');

# Vacuuming is autovacuum's business; this only asks that the rows be removable.
sub logs_shrink
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return wait_for($node, <<~'SQL', name => $name);
		SELECT format('VACUUM FULL %s', relation) FROM helpers \gexec
		SELECT sum(pg_table_size(relation)) < 1024 * 1024 FROM helpers;
		SQL
}

my $churn = <<~'SQL';
	INSERT INTO source SELECT i, 1, repeat('x', 200) FROM generate_series(100, 20000) i;
	DELETE FROM source WHERE id > 100;
	SQL
my $fills = q{SELECT count(*) FROM distbucket.refresh_history
              WHERE table_name = 'divided'::regclass AND kind = 'full' AND error IS NULL};

sql($churn);
logs_shrink('changes that every reader has applied leave the log');

my $before = sql($fills);
sql("ALTER MATERIALIZED TABLE divided SUSPEND; $churn");
wait_for($node, 'TABLE counted', '6', name => 'one reader goes on while another is suspended');
sql('ALTER MATERIALIZED TABLE divided RESUME');
wait_for($node, 'TABLE lagging', '', name => 'the other gets its backlog when it resumes');
is(sql($fills), $before, 'incrementally');

sql(q{ALTER SYSTEM SET distbucket.max_backlog = '1MB'; SELECT pg_reload_conf()});
sql("ALTER MATERIALIZED TABLE divided SUSPEND; $churn");
logs_shrink('a backlog past the limit is dropped');
sql('ALTER MATERIALIZED TABLE divided RESUME');
wait_for($node, 'TABLE lagging', '', name => 'and nothing is lost');
cmp_ok(sql($fills), '>', $before, 'thanks to a full refresh');

sql('INSERT INTO source VALUES (5, 0)');
status_becomes('divided', 'FAILING|division by zero');
sql($churn);
logs_shrink("a failing table's backlog is bounded too");
sql('DELETE FROM source WHERE id = 5');
status_becomes('divided', 'ACTIVE|');

sql("ALTER MATERIALIZED TABLE divided SUSPEND; ALTER MATERIALIZED TABLE counted SUSPEND; $churn");
logs_shrink('and so is that of a source with no active reader');
is(sql('SELECT verify(true); UPDATE source SET divisor = 6; SELECT verify()'), "ok\nok", 'then refresh is incremental again');

# Groups under a collation for which different strings are equal.
SKIP:
{
	my ($status) = $node->psql('postgres',
		q{CREATE COLLATION any_case (provider = icu, locale = 'und-u-ks-level2', deterministic = false)});

	skip 'this server has no ICU collations', 3 if $status != 0;
	sql(<<~'SQL');
		CREATE TABLE words (word text COLLATE any_case);
		INSERT INTO words VALUES ('a'), ('b');
		CREATE MATERIALIZED TABLE tally REFRESH_MODE = CONTINUOUS AS SELECT word, count(*) FROM words GROUP BY word;
		CREATE MATERIALIZED TABLE pairs REFRESH_MODE = CONTINUOUS
		    AS SELECT a.word, b.word AS other FROM words a LEFT JOIN words b ON a.word = b.word;
		SQL
	is(sql(q{UPDATE words SET word = 'B' WHERE word = 'b'; SELECT verify()}), 'ok', 'a change of case alone is applied');
	is(sql(q{INSERT INTO words VALUES ('A'); CALL distbucket.catch_up('tally'); SELECT count FROM tally ORDER BY word}),
		"2\n1", 'both cases fall in one group');
	is(sql(q{DELETE FROM words WHERE word = 'a' COLLATE "C"; SELECT verify()}), 'ok', 'which keeps the case that is left');
}

done_testing();
