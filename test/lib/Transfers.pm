# Transfers between accounts on three servers, and kill -9 in a chosen phase of one's commit.
package Transfers;

use strict;
use warnings;

use Distbucket;
use Exporter 'import';
use IPC::Run;
use PostgreSQL::Test::Utils;
use Servers;
use Test::More;
use Time::HiRes qw(sleep time);

our @EXPORT = qw(start_bank hold_transfer crash_in start_load stop_load check_total @PHASES);

our @PHASES = (
	'writing',      # before COMMIT
	'preparing',    # east has prepared, and west has not
	'prepared',     # both have, and main has not decided
	'decided',      # main has committed, and told no one
	'telling');     # east has committed, and west has not

my $ACCOUNTS = 60;
my $TRANSFER = join ' ', map { "UPDATE accounts SET balance = balance + $_->[1] WHERE id = $_->[0];" } [ 0, -2 ], [ 1, 1 ], [ 2, 1 ];

# Returns the servers by name. Accounts 0, 1 and 2 are on main, east and west, and the load leaves them alone.
sub start_bank
{
	my %nodes;

	@nodes{qw(main east west)} = start_servers(qw(east west));
	$_->append_conf('postgresql.conf', 'restart_after_crash = on') for values %nodes;

	# A commit that asks for a standby waits, with its record written, until it is cancelled.
	$nodes{main}->append_conf('postgresql.conf',
		"wal_level = replica\nmax_wal_senders = 1\nsynchronous_standby_names = 'absent'\nsynchronous_commit = local");
	$_->restart for values %nodes;
	$nodes{main}->safe_psql('postgres', <<~"SQL");
		CREATE TABLE accounts (id int PRIMARY KEY, balance int) DISTRIBUTED BY DIRECT HASH (id) INTO 3;
		INSERT INTO accounts SELECT generate_series(0, $ACCOUNTS - 1), 100;
		CALL distbucket.move_bucket('accounts', 1, 'east');
		CALL distbucket.move_bucket('accounts', 2, 'west');
		CREATE TABLE scratch ();
		SQL
	$nodes{west}->safe_psql('postgres', <<~'SQL');
		CREATE FUNCTION gate() RETURNS trigger LANGUAGE plpgsql AS
		    'BEGIN PERFORM pg_advisory_lock_shared(1); PERFORM pg_advisory_unlock_shared(1); RETURN NULL; END';
		SELECT format('CREATE CONSTRAINT TRIGGER gate AFTER UPDATE ON %I INITIALLY DEFERRED FOR EACH ROW '
		              'WHEN (NEW.id = 2) EXECUTE FUNCTION gate()', tablename)
		FROM pg_tables WHERE tablename ~ '^accounts' \gexec
		SQL
	return \%nodes;
}

sub await
{
	my ($session, $sql) = @_;
	my $deadline = time + 60;

	while ($session->query($sql) ne 't')
	{
		BAIL_OUT("timed out: $sql") if time > $deadline;
		sleep 0.01;
	}
	return;
}

sub await_event
{
	my ($session, $pid, $event) = @_;

	return await($session, "SELECT wait_event = '$event' FROM pg_stat_activity WHERE pid = $pid");
}

# Brings a transfer to the phase and keeps it there. Returns its session, the pid of its backend on
# each server, and a function that lets it go on, given the name of a server that has crashed.
sub hold_transfer
{
	my ($nodes, $phase) = @_;
	my %on = map { $_ => session($nodes->{$_}) } keys %$nodes;
	my $client = session($nodes->{main});
	my %pids = (main => $client->pid);
	my $blocker;

	$client->query("SET postgres_fdw.application_name = 'held_$pids{main}'; BEGIN; $TRANSFER");
	$pids{$_} = $on{$_}->query("SELECT pid FROM pg_stat_activity WHERE application_name = 'held_$pids{main}'")
	  for qw(east west);
	my $is_idle = sub { return "SELECT state LIKE 'idle%' AND query LIKE '$_[1]%' FROM pg_stat_activity WHERE pid = $pids{$_[0]}" };

	if ($phase eq 'preparing')
	{
		$on{west}->query('SELECT pg_advisory_lock(1)');
		$client->send('COMMIT');
		await_event($on{west}, $pids{west}, 'advisory');
		await($on{east}, $is_idle->('east', 'PREPARE'));
	}
	elsif ($phase eq 'prepared')
	{
		# Transactions that notify commit one at a time.
		$blocker = session($nodes->{main});
		$blocker->send('SET synchronous_commit = on; BEGIN; INSERT INTO scratch SELECT; NOTIFY gate; COMMIT');
		await_event($on{main}, $blocker->pid, 'SyncRep');
		$client->send('NOTIFY gate; COMMIT');
		await_event($on{main}, $pids{main}, 'object');
	}
	elsif ($phase ne 'writing')
	{
		$client->send('SET LOCAL synchronous_commit = on; COMMIT');
		await_event($on{main}, $pids{main}, 'SyncRep');
	}
	if ($phase eq 'telling')
	{
		kill STOP => $pids{west};
		$on{main}->query("SELECT pg_cancel_backend($pids{main})");
		await($on{east}, $is_idle->('east', 'COMMIT PREPARED'));
	}

	my $release = sub {
		my ($crashed) = @_;

		# A server that was told has the message waiting, so it would not be in doubt.
		kill $crashed eq 'main' ? 'TERM' : 'CONT', $pids{west} if $phase eq 'telling' && $crashed ne 'west';
		kill CONT => $pids{west} if $phase eq 'telling' && $crashed eq 'main';
		$on{main}->query('SELECT pg_cancel_backend(' . ($blocker // $client)->pid . ')')
		  if $crashed ne 'main' && $phase =~ /^(prepared|decided)$/;
		$client->send('COMMIT') if $phase eq 'writing';
		$blocker->try_finish if $blocker;
		$_->close for values %on, $blocker // ();
		return $client->try_finish;
	};
	return $client, \%pids, $release;
}

sub held_balances
{
	my ($nodes) = @_;

	return $nodes->{main}->safe_psql('postgres', 'SELECT balance FROM accounts WHERE id < 3 ORDER BY id');
}

sub crashes_of
{
	my ($node) = @_;

	return scalar(() = slurp_file($node->logfile) =~ /all server processes terminated/g);
}

# Kills the transfer's process on one server, which takes that server down. Asserts that the
# transfer comes to the right end on all three, with no help from a client.
sub crash_in
{
	my ($nodes, $phase, $victim, $before_check) = @_;
	my @balances = split /\n/, held_balances($nodes);
	my $crashes = crashes_of($nodes->{$victim});
	my ($client, $pids, $release) = hold_transfer($nodes, $phase);

	# A server that is lost before postgres_fdw has finished with it fails the commit, though it has prepared.
	my $commits = $phase =~ /^(decided|telling)$/ || ($phase eq 'prepared' && $victim ne 'main');
	my $name = "$victim is killed in phase $phase";

	kill KILL => $pids->{$victim};
	sleep 0.01 while crashes_of($nodes->{$victim}) == $crashes;
	my $error = $release->($victim);
	$client->close;
	is($error eq '', !!$commits, "$name: the client is told the truth") or diag $error if $victim ne 'main';
	$before_check->() if $before_check;

	wait_for($nodes->{$_}, 'SELECT count(*) FROM pg_prepared_xacts', 0, name => "$name: nothing stays prepared on $_", timeout => 90)
	  for qw(east west);
	wait_for($nodes->{main}, 'SELECT true', name => "$name: main is up");
	@balances = ($balances[0] - 2, $balances[1] + 1, $balances[2] + 1) if $commits;
	is(held_balances($nodes), join("\n", @balances), "$name: the transfer " . ($commits ? 'commits' : 'rolls back'));
	return check_total($nodes, $name);
}

# No transfer may be under way, as a query has no snapshot across servers.
sub check_total
{
	my ($nodes, $name) = @_;

	return is($nodes->{main}->safe_psql('postgres', 'SELECT count(*), sum(balance) FROM accounts'),
		"$ACCOUNTS|" . 100 * $ACCOUNTS, "$name: the total is the same");
}

# Four clients. They lock accounts in order, as no server sees a deadlock that spans servers.
sub start_load
{
	my ($nodes, @options) = @_;
	my $script = $nodes->{main}->basedir . '/transfer.sql';
	my $load = { report => '' };

	append_to_file($script, <<~"SQL") unless -e $script;
		\\set a random(3, $ACCOUNTS - 2)
		\\set b random(:a + 1, $ACCOUNTS - 1)
		\\set amount random(-1000, 1000)
		BEGIN;
		UPDATE accounts SET balance = balance - :amount WHERE id = :a;
		UPDATE accounts SET balance = balance + :amount WHERE id = :b;
		COMMIT;
		SQL
	$load->{run} = IPC::Run::start([ 'pgbench', '-n', '-c4', @options, '-f', $script, $nodes->{main}->connstr('postgres') ],
		'>&', \$load->{report});
	return $load;
}

# Returns what pgbench has printed.
sub stop_load
{
	my ($nodes, $load, $abruptly) = @_;

	$abruptly ? $load->{run}->kill_kill : $load->{run}->finish;
	wait_for($nodes->{main}, q{SELECT count(*) FROM pg_stat_activity WHERE application_name = 'pgbench'}, 0,
		name => 'the load has ended', timeout => 90);
	return $load->{report};
}

1;
