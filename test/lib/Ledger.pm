# A workload to crash a server under: writers of a ledger, and CONTINUOUS tables over it.
#
# Every transaction leaves the sum of the entries at zero, and does to a plain mirror of each
# table what it does to the table.
package Ledger;

use strict;
use warnings;

use Distbucket;
use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

our @EXPORT = qw(create_ledger start_writers wait_for_commits kill_process settles);

my %QUERIES = (
	by_account => 'SELECT account, count(*), sum(amount), min(amount) FROM entries GROUP BY 1',
	by_region => 'SELECT region, sum(amount) FROM accounts a JOIN entries ON account = a.id GROUP BY 1',
	listed => 'SELECT a.id, region, amount FROM accounts a LEFT JOIN entries ON account = a.id AND amount > 80',
	largest => 'SELECT * FROM (SELECT account, amount, rank() OVER (PARTITION BY account ORDER BY amount) FROM entries) r WHERE rank <= 2',
	quiet => 'SELECT id FROM accounts a WHERE NOT EXISTS (SELECT FROM entries WHERE account = a.id AND amount > 90)',
	two_paths => 'SELECT (SELECT sum(count) FROM by_account) - count(*) AS gap, count(*) FROM entries');

my $SCHEMA = <<'SQL';
\i test/lib/verify.sql
CREATE TABLE accounts (id int PRIMARY KEY, region int);
CREATE TABLE entries (transfer int, account int, amount int) DISTRIBUTED BY (account) INTO 3;
CREATE INDEX ON entries (transfer);
CREATE INDEX ON entries (account);
INSERT INTO accounts SELECT i, i % 5 FROM generate_series(1, 50) i;
INSERT INTO entries VALUES (0, 1, 0);
CREATE SEQUENCE commits;

CREATE TABLE accounts_mirror AS TABLE accounts;
CREATE TABLE entries_mirror AS TABLE entries;
CREATE INDEX ON entries_mirror (transfer);
CREATE VIEW lost_or_doubled AS
SELECT content, sum(weight) AS surplus
FROM (SELECT t::text, 1 FROM accounts t UNION ALL SELECT t::text, -1 FROM accounts_mirror t
      UNION ALL SELECT t::text, 1 FROM entries t UNION ALL SELECT t::text, -1 FROM entries_mirror t) r (content, weight)
GROUP BY content HAVING sum(weight) <> 0;
SQL

# A line with "@" is run on both. The pause makes transactions commit out of order. A reader that
# sees a gap divides by zero.
my $TRANSFER = <<'SQL' =~ s/^(.*)@(.*)$/$1$2\n$1_mirror$2/gmr;
\set transfer random(1, 100) * 4 + :client_id
\set from random(1, 50)
\set to random(1, 50)
\set amount random(1, 100)
\set pause random_exponential(0, 150, 10)
BEGIN;
DELETE FROM entries@ WHERE transfer = :transfer;
INSERT INTO entries@ VALUES (:transfer, :from, -:amount);
\sleep :pause ms
SAVEPOINT s;
INSERT INTO entries@ VALUES (:transfer, :to, :amount);
UPDATE entries@ SET account = account % 50 + 1 WHERE transfer = :transfer + 4;
\if :amount % 10 = 0
ROLLBACK;
\else
UPDATE accounts@ SET region = :amount % 5 WHERE id = :from;
COMMIT;
\endif
SELECT nextval('commits'), 1 / (sum(sum) = 0)::int FROM by_region;
SELECT 1 / (gap = 0)::int FROM two_paths;
SQL

# The freshness is in seconds.
sub create_ledger
{
	my ($node, $freshness) = @_;

	$node->safe_psql('postgres', $SCHEMA);
	$node->safe_psql('postgres', <<~"SQL") for sort keys %QUERIES;
		CREATE MATERIALIZED TABLE $_ FRESHNESS = INTERVAL '$freshness' SECOND REFRESH_MODE = CONTINUOUS AS $QUERIES{$_}
		SQL
	append_to_file($node->basedir . '/transfer.sql', $TRANSFER);
	return;
}

# Returns a running pgbench, whose errors go to the string that $errors refers to.
sub start_writers
{
	my ($node, $errors, @options) = @_;
	local $ENV{PGAPPNAME} = 'writer';

	return IPC::Run::start(
		[ qw(pgbench -n -c 4), @options, '-f', $node->basedir . '/transfer.sql', $node->connstr('postgres') ],
		'>', \my $output, '2>', $errors);
}

sub wait_for_commits
{
	my ($node, $count, $name) = @_;
	my $target = $node->safe_psql('postgres', "SELECT nextval('commits') + $count");

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return wait_for($node, "SELECT last_value > $target FROM commits", name => "$name: writers are at work");
}

# Waits for a process of the node whose row in pg_stat_activity meets the condition, and kills it.
# Returns false if it has ended by itself just then.
sub kill_process
{
	my ($node, $condition) = @_;

	return kill 'KILL', $node->safe_psql('postgres', <<~"SQL");
		SET statement_timeout = '60s';
		CREATE FUNCTION pg_temp.victim() RETURNS int LANGUAGE plpgsql AS \$\$
		DECLARE
		    found_pid int;
		BEGIN
		    WHILE found_pid IS NULL LOOP
		        PERFORM pg_stat_clear_snapshot(), pg_sleep(0.001);
		        SELECT pid INTO found_pid FROM pg_stat_activity WHERE pid <> pg_backend_pid() AND ($condition) ORDER BY random();
		    END LOOP;
		    RETURN found_pid;
		END \$\$;
		SELECT pg_temp.victim();
		SQL
}

# Call when the writers have stopped.
sub settles
{
	my ($node, $name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	wait_for($node, 'TABLE lagging', '', name => "$name: workers make every table equal its query");
	return is($node->safe_psql('postgres', 'TABLE lost_or_doubled'), '', "$name: no row is lost or doubled");
}

1;
