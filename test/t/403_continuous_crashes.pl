# Concurrent writers, the workers and kill -9 together: tables end equal to their queries, and
# readers never see half a transaction.
use strict;
use warnings;

use Distbucket;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $ROUNDS = $ENV{CRASH_ROUNDS} // 3;
my $node = start_node('crashes', conf => <<~'CONF');
	distbucket.full_refresh_fallback = off
	restart_after_crash = on
	CONF

# Every transaction leaves the sum of the entries at zero.
my %queries = (
	by_account => 'SELECT account, count(*), sum(amount), min(amount) FROM entries GROUP BY 1',
	by_region => 'SELECT region, sum(amount) FROM accounts a JOIN entries ON account = a.id GROUP BY 1',
	listed => 'SELECT a.id, region, amount FROM accounts a LEFT JOIN entries ON account = a.id AND amount > 80',
	largest => 'SELECT * FROM (SELECT account, amount, rank() OVER (PARTITION BY account ORDER BY amount) FROM entries) r WHERE rank <= 2',
	quiet => 'SELECT id FROM accounts a WHERE NOT EXISTS (SELECT FROM entries WHERE account = a.id AND amount > 90)',
	two_paths => 'SELECT (SELECT sum(count) FROM by_account) - count(*) AS gap, count(*) FROM entries');

$node->safe_psql('postgres', <<~'SQL');
	\i test/lib/verify.sql
	CREATE TABLE accounts (id int PRIMARY KEY, region int);
	CREATE TABLE entries (transfer int, account int, amount int) DISTRIBUTED BY (account) INTO 3;
	CREATE INDEX ON entries (transfer);
	CREATE INDEX ON entries (account);
	INSERT INTO accounts SELECT i, i % 5 FROM generate_series(1, 50) i;
	INSERT INTO entries VALUES (0, 1, 0);
	CREATE SEQUENCE commits;
	SQL
$node->safe_psql('postgres', <<~"SQL") for sort keys %queries;
	CREATE MATERIALIZED TABLE $_ FRESHNESS = INTERVAL '0.2' SECOND REFRESH_MODE = CONTINUOUS AS $queries{$_}
	SQL

# The pause makes transactions commit out of order. A reader that sees a gap divides by zero.
my $script = $node->basedir . '/transfer.sql';
append_to_file($script, <<~'SQL');
	\set transfer random(1, 100) * 4 + :client_id
	\set from random(1, 50)
	\set to random(1, 50)
	\set amount random(1, 100)
	\set pause random_exponential(0, 150, 10)
	BEGIN;
	DELETE FROM entries WHERE transfer = :transfer;
	INSERT INTO entries VALUES (:transfer, :from, -:amount);
	\sleep :pause ms
	SAVEPOINT s;
	INSERT INTO entries VALUES (:transfer, :to, :amount);
	UPDATE entries SET account = account % 50 + 1 WHERE transfer = :transfer + 4;
	\if :amount % 10 = 0
	ROLLBACK;
	\else
	UPDATE accounts SET region = :amount % 5 WHERE id = :from;
	COMMIT;
	\endif
	SELECT nextval('commits'), 1 / (sum(sum) = 0)::int FROM by_region;
	SELECT 1 / (gap = 0)::int FROM two_paths;
	SQL

sub start_writers
{
	my ($errors, @limit) = @_;
	local $ENV{PGAPPNAME} = 'writer';

	return IPC::Run::start([ qw(pgbench -n -c 4), @limit, '-f', $script, $node->connstr('postgres') ],
		'>', \my $output, '2>', $errors);
}

sub settles
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return wait_for($node, 'TABLE lagging', '', name => "$name: workers make every table equal its query");
}

my $errors = '';
ok(start_writers(\$errors, '-t', 150)->finish, 'writers and readers meet no error') or diag $errors;
settles('with no crash');
is($node->safe_psql('postgres', <<~'SQL'), '0|0', 'by incremental refreshes, of which none failed');
	SELECT count(*) FILTER (WHERE kind <> 'incremental' AND number > 1), count(error)
	FROM (SELECT *, row_number() OVER (PARTITION BY table_name ORDER BY started_at) AS number
	      FROM distbucket.refresh_history) runs
	SQL

# Readers of the logs come and go, and layouts change, while the writers are at work.
my $writers = start_writers(\$errors, '-t', 400);
my @statements = (
	q{CREATE MATERIALIZED TABLE passing FRESHNESS = INTERVAL '0.2' SECOND AS SELECT transfer, sum(amount) FROM entries GROUP BY 1},
	'ALTER TABLE entries MODIFY DISTRIBUTION INTO 4 BUCKETS',
	q{CALL distbucket.catch_up('two_paths')},
	'ALTER MATERIALIZED TABLE largest SUSPEND',
	'ALTER MATERIALIZED TABLE listed ADD DISTRIBUTION BY (id) INTO 2 BUCKETS',
	'ALTER MATERIALIZED TABLE by_account REFRESH',
	'DROP MATERIALIZED TABLE passing',
	'ALTER MATERIALIZED TABLE quiet SET REFRESH_MODE = FULL',
	'ALTER TABLE entries MODIFY DISTRIBUTION INTO 3 BUCKETS',
	'ALTER MATERIALIZED TABLE listed DROP DISTRIBUTION',
	'ALTER MATERIALIZED TABLE quiet SET REFRESH_MODE = CONTINUOUS',
	'ALTER MATERIALIZED TABLE largest RESUME');
my @failures;
do
{
	push @failures, map { ($node->psql('postgres', $_))[2] || () } @statements;
} while (!@failures && $node->safe_psql('postgres', q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'writer'}));
ok($writers->finish, 'DDL gives writers and readers no error') or diag $errors;
is_deeply(\@failures, [], 'and they give it none') or diag @failures;
settles('after DDL');

for my $round (1 .. $ROUNDS)
{
	my $target = $node->safe_psql('postgres', q{SELECT nextval('commits') + 200});
	my $victim = $round % 3 ? q{query ~ '^distbucket: refreshing' AND state = 'active'} : q{application_name = 'writer'};

	$writers = start_writers(\$errors, '-T', 120);
	wait_for($node, "SELECT last_value > $target FROM commits", name => "round $round: writers are at work");
	my $pid = $node->safe_psql('postgres', <<~"SQL");
		SET statement_timeout = '60s';
		CREATE FUNCTION pg_temp.victim() RETURNS int LANGUAGE plpgsql AS \$\$
		DECLARE
		    found_pid int;
		BEGIN
		    WHILE found_pid IS NULL LOOP
		        PERFORM pg_stat_clear_snapshot(), pg_sleep(0.001);
		        SELECT pid INTO found_pid FROM pg_stat_activity WHERE $victim;
		    END LOOP;
		    RETURN found_pid;
		END \$\$;
		SELECT pg_temp.victim();
		SQL
	is(kill('KILL', $pid), 1, "round $round: a process is killed");
	$writers->finish;
	unlike($errors, qr/ERROR:/, "round $round: only the crash stopped the writers");
	settles("round $round");
}

done_testing();
