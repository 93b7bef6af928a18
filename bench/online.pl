# pgbench_accounts goes from plain to 16 to 32 buckets CONCURRENTLY, under pgbench's read-write
# load: the limit -> the slowest transaction. BENCH_SCALES ("20 200") lists pgbench's scales, and
# BENCH_CLIENTS (4) sets its clients.
use strict;
use warnings;
use feature 'state';

use FindBin;
use lib $FindBin::Bin;
use Bench;
use File::Temp;
use IPC::Run;
use List::Util qw(max);
use Time::HiRes qw(sleep time);

my $CLIENTS = $ENV{BENCH_CLIENTS} // 4;
my $LIMIT_MS = 250;
my $QUIET_SECONDS = 3;

# pgbench's log has each transaction's latency in microseconds, or "failed", and when it ended.
sub read_log
{
	my ($path) = @_;
	my @transactions;

	open my $log, '<', $path or die "cannot read $path: $!\n";
	while (<$log>)
	{
		my (undef, undef, $latency, undef, $seconds, $microseconds) = split;

		die "a transaction has failed: $_\n" if $latency !~ /^\d+$/;
		push @transactions, { ms => $latency / 1000, end => $seconds + $microseconds / 1e6 };
	}
	close $log;
	return @transactions;
}

# Calls the function under load. Returns when it began and ended, and the transactions.
sub under_load
{
	my ($function) = @_;
	my $directory = File::Temp->newdir;
	my @options = ("--log-prefix=$directory/log", "--client=$CLIENTS", "options='-c log_lock_waits=on -c deadlock_timeout=10'");
	my $pgbench = IPC::Run::start([ qw(pgbench --no-vacuum --time=86400 --log), @options ], '>&', \my $output);

	sleep $QUIET_SECONDS;
	my $start = time;
	$function->();
	my $end = time;
	sleep 1;

	# This is how pgbench learns that its time is up.
	$pgbench->signal('ALRM');
	$pgbench->finish or die "pgbench failed: $output\n";
	return ($start, $end, map { read_log($_) } glob "$directory/log.*");
}

# In ms, since the last call. It tells the change's own stall from those of the disk.
sub longest_wait_for_table
{
	state $read = 0;

	open my $log, '<', 'out/server.log' or die "cannot read the server's log: $!\n";
	seek $log, $read, 0;
	my @waits = map { /acquired \w+ on relation .* after ([\d.]+) ms/ } <$log>;
	$read = tell $log;
	close $log;
	return max 0, @waits;
}

sub check_balances
{
	my ($scale) = @_;

	sql(<<~"SQL") eq 't' or die "the balances do not add up\n";
		SELECT count(*) = $scale * 100000
		       AND sum(abalance) = ALL (SELECT sum(bbalance) FROM pgbench_branches
		                                UNION ALL SELECT sum(tbalance) FROM pgbench_tellers
		                                UNION ALL SELECT sum(delta) FROM pgbench_history)
		       AND NOT EXISTS (SELECT FROM (SELECT aid, sum(delta) FROM pgbench_history GROUP BY 1) h
		                            LEFT JOIN pgbench_accounts USING (aid)
		                       WHERE abalance IS DISTINCT FROM h.sum)
		FROM pgbench_accounts
		SQL
	return;
}

# The slowest transaction that ended after the time, in ms.
sub slowest
{
	my ($since, @transactions) = @_;

	return max map { $_->{ms} } grep { $_->{end} >= $since } @transactions;
}

# A copy that locks nobody out shows what sharing the disk and the cores alone costs the others.
sub slowest_beside_copy
{
	sql('CHECKPOINT');
	my ($start, undef, @all) = under_load(
		sub { sql('CREATE TABLE copied AS TABLE pgbench_accounts; ALTER TABLE copied ADD PRIMARY KEY (aid); DROP TABLE copied') });
	return slowest($start, @all);
}

my @scales = split ' ', $ENV{BENCH_SCALES} // '20 200';
my (%lock_wait, %slowest);

sql('CREATE EXTENSION IF NOT EXISTS distbucket');
for my $scale (@scales)
{
	IPC::Run::run([ qw(pgbench --initialize --quiet --init-steps=dtGvp), "--scale=$scale" ], '>&', \my $output)
	  or die "pgbench could not create its tables\n";
	my $beside_copy = slowest_beside_copy();

	for my $step ([ 'plain to 16', 'ADD DISTRIBUTION BY (aid) INTO 16' ], [ '16 to 32', 'MODIFY DISTRIBUTION INTO 32' ])
	{
		my ($name, $change) = @$step;

		sql('CHECKPOINT');
		longest_wait_for_table();
		my ($start, $end, @all) = under_load(sub { sql("ALTER TABLE pgbench_accounts $change BUCKETS CONCURRENTLY") });
		my $before = grep { $_->{end} < $start } @all;
		my $during = grep { $_->{end} >= $start && $_->{end} <= $end } @all;
		my $wait = longest_wait_for_table();

		$lock_wait{$scale} = max $wait, $lock_wait{$scale} // 0;
		$slowest{$scale} = max slowest($start, @all), $slowest{$scale} // 0;
		check_balances($scale);
		printf "Scale %d, %s buckets in %.1f s: no transaction failed, and the balances add up\n", $scale, $name,
		  $end - $start;
		report '  Slowest transaction', 'ms', $LIMIT_MS, slowest($start, @all), 'at most 1';
		report '  The same, against that beside a plain copy', 'ms', $beside_copy, slowest($start, @all);
		report '  Longest wait for its locks', 'ms', $LIMIT_MS, $wait;
		report '  Transactions a second, before and during', '', $before / $QUIET_SECONDS, $during / ($end - $start);
	}
}
if (@scales > 1)
{
	my @ends = @scales[ 0, -1 ];

	report "Longest wait for its locks, at scale $ends[0] and $ends[1]", 'ms', @lock_wait{@ends}, 'at most 2';
	report "Slowest transaction, at scale $ends[0] and $ends[1]", 'ms', @slowest{@ends}, 'at most 2';
}
sql('DROP TABLE pgbench_accounts, pgbench_branches, pgbench_tellers, pgbench_history');
