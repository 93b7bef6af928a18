# Writers, refreshes and changes of layout under many kill -9, and then for a while without. No
# row is wrong, and nothing has grown without bound. The environment can set:
#   SOAK_CRASHES  100 by default
#   SOAK_CALM     seconds without a crash, in which a worker's memory is watched; 180 by default
use strict;
use warnings;

use Distbucket;
use IPC::Run;
use Ledger;
use List::Util qw(max min sum0);
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep time);

my $CRASHES = $ENV{SOAK_CRASHES} // 100;
my $CALM_SECONDS = $ENV{SOAK_CALM} // 180;
my $TRANSACTIONS_A_SECOND = 100;

# A transaction logs about seven entries, of 100 bytes. Trimming comes every five seconds, but
# passes over a table that is being changed. So the logs may hold a minute of writes.
my %BOUNDS = (
	'log entries' => [ 40_000, q{SELECT sum(count_rows(relation)) FROM helpers WHERE relation::text ~ 'distbucket_[0-9]+$'} ],
	'kB of logs' => [ 8_000, q{SELECT sum(pg_table_size(relation)) / 1024 FROM helpers WHERE relation::text ~ 'distbucket_[0-9]+$'} ],
	'runs in a history' => [ 100, 'SELECT max(count) FROM (SELECT count(*) FROM distbucket.refresh_history GROUP BY table_name) h' ],
	'kB of history and state' => [ 2_000, q{SELECT sum(pg_total_relation_size(oid)) / 1024 FROM pg_class WHERE relnamespace = 'distbucket'::regnamespace AND relkind = 'm'} ]);
my $MEMORY_GROWTH_KB = 512;

my $node = start_node('soak', conf => <<~'CONF');
	distbucket.full_refresh_fallback = off
	distbucket.max_workers = 12
	restart_after_crash = on
	autovacuum_naptime = 1
	checkpoint_timeout = 30
	CONF

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

create_ledger($node, 1);
sql(<<'SQL');
CREATE EXTENSION amcheck;
ALTER TABLE entries REPLICA IDENTITY FULL;

-- Rows that no writer touches, so that a move takes long enough to be hit.
INSERT INTO entries SELECT -i, i % 50 + 1, i / 2 % 50 * (1 - i % 2 * 2) FROM generate_series(2, 5001) i;
INSERT INTO entries_mirror SELECT * FROM entries WHERE transfer < 0;

-- A chain of CONTINUOUS, FULL, CONTINUOUS and FULL, and a FULL table over a source.
CREATE MATERIALIZED TABLE balances FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL
    AS SELECT account, sum FROM by_account WHERE sum <> 0;
CREATE MATERIALIZED TABLE sides FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = CONTINUOUS
    AS SELECT sum > 0 AS in_credit, count(*), sum(sum) FROM balances GROUP BY 1;
CREATE MATERIALIZED TABLE larger_side FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL
    AS SELECT max(count), sum(sum) FROM sides;
CREATE MATERIALIZED TABLE recent DISTRIBUTED BY (account) INTO 2 FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL
    AS SELECT * FROM entries WHERE transfer > 0;

CREATE FUNCTION any_of(VARIADIC choices text[]) RETURNS text
    RETURN choices[1 + floor(random() * cardinality(choices))];
CREATE FUNCTION random_change(name text) RETURNS text
RETURN concat_ws(' ', 'ALTER TABLE', name,
    CASE WHEN random() < 0.2 AND (SELECT relkind = 'p' FROM pg_class WHERE oid = name::regclass) THEN 'DROP DISTRIBUTION'
         ELSE format('%s DISTRIBUTION BY %s INTO %s BUCKETS',
                     (SELECT CASE relkind WHEN 'p' THEN 'MODIFY' ELSE 'ADD' END FROM pg_class WHERE oid = name::regclass),
                     CASE name WHEN 'accounts' THEN any_of('HASH (id)', 'RANGE (id)', 'DIRECT HASH (id)')
                               ELSE any_of('HASH (transfer)', 'RANGE (account)', 'DIRECT HASH (account)', 'ROUND ROBIN') END,
                     any_of('2', '3', '5', '8')) END,
    any_of('', 'CONCURRENTLY'));

CREATE FUNCTION count_rows(relation regclass, OUT count bigint) LANGUAGE plpgsql
    AS $$ BEGIN EXECUTE format('SELECT count(*) FROM %s', relation) INTO count; END $$;

-- A crash in any DDL can leave empty files, and the first pages of indexes.
CREATE VIEW lost_files AS
SELECT file, size
FROM (SELECT 'base/' || oid FROM pg_database WHERE datname = current_database()) d (path),
     pg_ls_dir(path) file, pg_stat_file(path || '/' || file, true)
WHERE file ~ '^\d+$' AND size > 8192 AND NOT EXISTS (SELECT FROM pg_class WHERE pg_relation_filenode(oid)::text = file);
CREATE VIEW leftovers AS
SELECT relname FROM pg_class WHERE relname ~ '^distbucket_(new_|old_|[0-9]+_0$)' UNION ALL SELECT name FROM pg_ls_tmpdir();
SQL
my $helpers = sql('SELECT count(*) FROM helpers');
my $created_at = sql('SELECT now()');

my (%peaks, %killed, %changes, %blamed, @errors);

# Writers, and a session that changes layouts and prints each statement as it starts it.
sub start_load
{
	my $load = { changes => '', map { $_ => '' } qw(writer_errors changer_errors) };
	my $script = $node->basedir . '/changes.sql';
	local $ENV{PGAPPNAME} = 'changer';

	append_to_file($script, <<~'SQL' x (1000 + 10 * $CALM_SECONDS)) unless -e $script;
		SELECT random_change(any_of('entries', 'entries', 'accounts')) FROM pg_sleep(random() * 0.6) \gexec
		SQL
	$load->{writers} = start_writers($node, \$load->{writer_errors}, '-T', 86_400, '-R', $TRANSACTIONS_A_SECOND);
	$load->{changer} = IPC::Run::start([ qw(psql -X -e -v ON_ERROR_STOP=1 -f), $script, $node->connstr('postgres') ],
		'>', \$load->{changes}, '2>', \$load->{changer_errors});
	return $load;
}

# Returns the change that was cut short, if any.
sub end_load
{
	my ($load) = @_;

	$load->{$_}->finish for qw(writers changer);
	push @errors, map { /^(.*ERROR:.*)/mg } @$load{qw(writer_errors changer_errors)};
	$changes{ $_ ? 'CONCURRENTLY' : 'blocking' }++ for $load->{changes} =~ /^ALTER .* (CONCURRENTLY|)\nALTER TABLE$/mg;
	return $load->{changes} =~ /^(ALTER TABLE .+)\n\z/m ? $1 : '';
}

sub measure
{
	$peaks{$_} = max($peaks{$_} // 0, int sql($BOUNDS{$_}[1])) for keys %BOUNDS;
	return;
}

sub count_in_log
{
	my ($pattern) = @_;

	return scalar(() = slurp_file($node->logfile) =~ /$pattern/g);
}

sub in_phase
{
	my ($phase) = @_;

	return "pid IN (SELECT pid FROM distbucket.progress WHERE phase = '$phase')";
}

my %VICTIMS = (
	'a writer' => q{application_name = 'writer' AND backend_xid IS NOT NULL},
	'a refresh' => q{query ~ '^distbucket: refreshing' AND state = 'active'},
	'a refresh that has written' => q{query ~ '^distbucket: refreshing' AND backend_xid IS NOT NULL},
	'any process' => q{backend_type IN ('checkpointer', 'background writer', 'walwriter') OR backend_type ~ 'launcher'},
	'a blocking change' => q{query !~ 'CONCURRENTLY' AND pid IN (SELECT pid FROM distbucket.progress)},
	'an online copy' => q{query ~ 'CONCURRENTLY' AND } . in_phase('moving rows'),
	'an online index build' => q{query ~ 'CONCURRENTLY' AND } . in_phase('building indexes'),
	'an online switch' => in_phase('switching'));

my @VICTIMS = ('the postmaster', sort keys %VICTIMS);

sub kill_child
{
	my ($victim) = @_;
	my $crashes = count_in_log('all server processes terminated');
	my $deadline = time + 60;

	1 until kill_process($node, $VICTIMS{$victim});
	while (count_in_log('all server processes terminated') == $crashes)
	{
		BAIL_OUT("killing $victim has not crashed the server") if time > $deadline;
		sleep 0.05;
	}
	return;
}

# A new postmaster refuses to start until all children of the old one have noticed, and exited.
sub kill_postmaster
{
	my $deadline = time + 120;

	$node->kill9;
	until ($node->start(fail_ok => 1))
	{
		BAIL_OUT('the server does not start again') if time > $deadline;

		# The failed start has taken the old postmaster's pid file for a running server's.
		$node->{_pid} = undef;
		sleep 0.2;
	}
	return;
}

sub crash
{
	my ($name, $victim) = @_;
	my $load = start_load();

	wait_for_commits($node, 20 + int rand 200, $name) or BAIL_OUT("@$load{qw(writer_errors changer_errors)}");
	measure();
	$victim eq 'the postmaster' ? kill_postmaster() : kill_child($victim);
	$killed{$victim}++;
	my $change = end_load($load);
	wait_for($node, 'SELECT true', name => 'the server comes back') or BAIL_OUT('the server has not come back');
	$blamed{$_} //= $change for split /\n/, sql('SELECT file FROM lost_files');
	is(sql('TABLE lost_or_doubled'), '', "$name, of $victim: no row is lost or doubled");
	return;
}

# A crash counts as a failure of the table that was being refreshed, and so of a diamond below it.
my $CRASH_FAILURE = 'the worker was killed|cannot refresh "two_paths" while upstream table "[a-z_]+" is failing';

# A full refresh would put right what an incremental one got wrong.
sub check_refreshes
{
	my ($name) = @_;

	settles($node, $name);
	return is(sql(<<~"SQL"), '', "$name: no refresh has failed, or fallen back");
		SELECT h.* FROM distbucket.refresh_history h JOIN distbucket.materialized_tables t USING (table_name)
		WHERE started_at > '$created_at' AND coalesce(h.error !~ '^($CRASH_FAILURE)', t.refresh_mode = 'CONTINUOUS' AND kind <> 'incremental')
		SQL
}

# The least of several readings, as one may come in the middle of a job.
sub worker_memory_kb
{
	my ($pid) = @_;
	my $offset = -s $node->logfile;

	sql("SELECT pg_log_backend_memory_contexts($pid), pg_sleep(0.23) FROM generate_series(1, 25)");
	my $least = min slurp_file($node->logfile, $offset) =~ /Grand total: \d+ bytes .* (\d+) used/g;
	return int(($least // BAIL_OUT('the worker has gone')) / 1024);
}

sub measure_for
{
	my ($seconds, $load) = @_;

	for (my $end = time + $seconds; time < $end; sleep 1)
	{
		measure();
		$load->{$_}->pump_nb for qw(writers changer);
	}
	return;
}

for my $round (1 .. $CRASHES)
{
	crash("crash $round", $VICTIMS[ ($round - 1) % @VICTIMS ]);
	check_refreshes("after crash $round") if $round % 10 == 0;
}

# As there is room for a worker for each table, the first one never has to leave.
my $load = start_load();
measure_for($CALM_SECONDS / 3, $load);
my $worker = sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type = 'distbucket worker' ORDER BY backend_start LIMIT 1});
my @memory = worker_memory_kb($worker);
measure_for($CALM_SECONDS * 2 / 3, $load);
push @memory, worker_memory_kb($worker);
is(sql(q{SELECT count(*) FROM pg_stat_activity WHERE application_name IN ('writer', 'changer')}), 5, 'the load has lasted');
$load->{$_}->signal('TERM') for qw(writers changer);
end_load($load);
wait_for($node, q{SELECT count(*) FROM pg_stat_activity WHERE application_name IN ('writer', 'changer')}, 0);

check_refreshes('at the end');
is_deeply(\@errors, [], 'only crashes have stopped the writers and the changes') or diag join "\n", @errors;
is(count_in_log('terminated by signal'), $CRASHES - ($killed{'the postmaster'} // 0), 'no process has crashed by itself');
is(count_in_log(qr/PANIC|WARNING|LOG: +could not (?:refresh(?!.*(?:$CRASH_FAILURE))|trim|clean)/), 0, 'the server has had nothing to complain of');
$node->command_ok([qw(pg_amcheck --heapallindexed --parent-check postgres)], 'pg_amcheck');

cmp_ok($peaks{$_}, '<=', $BOUNDS{$_}[0], "$_ have stayed bounded") for sort keys %BOUNDS;
cmp_ok($memory[1] - $memory[0], '<=', $MEMORY_GROWTH_KB, "and so has a worker's memory");
wait_for($node, $BOUNDS{'log entries'}[1], 0, name => 'the logs drain');
wait_for($node, 'TABLE leftovers; SELECT count(*) FROM helpers', $helpers, name => 'no relation is left over');

# A blocking change leaves its files as any rewrite of a table does.
my %lost = map { split /\|/ } split /\n/, sql('TABLE lost_files');
is_deeply([ map { "$_: " . ($blamed{$_} // '') } grep { ($blamed{$_} // '') !~ /^ALTER (?!.*CONCURRENTLY)/ } keys %lost ],
	[], 'only a crash in a blocking change has lost files');

append_to_file("$ENV{TESTLOGDIR}/summary.txt", "$_\n") for (
	"$CRASHES crashes: " . join(', ', map { "$killed{$_} of $_" } sort keys %killed),
	sql('SELECT last_value FROM commits') . ' transactions, at most',
	'Changes of layout: ' . join(', ', map { "$changes{$_} $_" } sort keys %changes),
	(map { "Most $_: $peaks{$_}, of $BOUNDS{$_}[0] allowed" } sort keys %BOUNDS),
	"A worker's memory: $memory[0] kB, and later $memory[1] kB",
	sprintf('Lost by crashes in blocking changes: %d files, %d kB', scalar keys %lost, sum0(values %lost) / 1024));
done_testing();
