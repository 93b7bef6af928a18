# Concurrent writers, the workers and kill -9 together: tables end equal to their queries, and
# readers never see half a transaction. test/long/soak.pl goes on for longer.
use strict;
use warnings;

use Distbucket;
use Ledger;
use Test::More;

my $node = start_node('crashes', conf => <<~'CONF');
	distbucket.full_refresh_fallback = off
	restart_after_crash = on
	CONF

create_ledger($node, 0.2);

my $errors = '';
ok(start_writers($node, \$errors, '-t', 150)->finish, 'writers and readers meet no error') or diag $errors;
settles($node, 'with no crash');
is($node->safe_psql('postgres', <<~'SQL'), '0|0', 'by incremental refreshes, of which none failed');
	SELECT count(*) FILTER (WHERE kind <> 'incremental' AND number > 1), count(error)
	FROM (SELECT *, row_number() OVER (PARTITION BY table_name ORDER BY started_at) AS number
	      FROM distbucket.refresh_history) runs
	SQL

# Readers of the logs come and go, and layouts change, while the writers are at work.
my $writers = start_writers($node, \$errors, '-t', 400);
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
settles($node, 'after DDL');

for my $round (1 .. 3)
{
	my $victim = $round % 3 ? q{query ~ '^distbucket: refreshing' AND state = 'active'} : q{application_name = 'writer'};

	$writers = start_writers($node, \$errors, '-T', 120);
	wait_for_commits($node, 200, "round $round");
	ok(kill_process($node, $victim), "round $round: a process is killed");
	$writers->finish;
	unlike($errors, qr/ERROR:/, "round $round: only the crash stopped the writers");
	settles($node, "round $round");
}

done_testing();
