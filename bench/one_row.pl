# What catch_up costs after one new row under a simple aggregate, in a session that has refreshed the
# table before: instructions, counted by callgrind on a server of its own, and pages.
use strict;
use warnings;

use Carp;
use Cwd;
use File::Temp qw(tempdir);
use FindBin;
use IPC::Run;
use lib $FindBin::Bin;
use Bench;

my $TURNS = 6;
my $scratch = tempdir(DIR => getcwd, CLEANUP => 1);
my %layouts = (plain => '', buckets => 'DISTRIBUTED BY (k) INTO 480');

# Runs statements, one to a line, and returns what they print. The server is started by the command, if any.
sub single_user
{
	my ($script, @command) = @_;
	my $errors;
	my @server = (qw(postgres --single -c shared_preload_libraries=distbucket -c exit_on_error=on -F -D), "$scratch/data");

	IPC::Run::run([ @command, @server, 'postgres' ], \$script, \my $output, \$errors) or croak "$script\n$errors";
	return $output;
}

# In millions, without the commit.
sub instructions
{
	my ($source) = @_;

	single_user(
		"INSERT INTO $source VALUES (1, 1)\nCALL distbucket.catch_up('${source}_sum')\n" x $TURNS,
		qw(valgrind -q --tool=callgrind --collect-atstart=no),
		(map { "--$_=distbucket_catch_up" } qw(toggle-collect dump-after)),
		"--callgrind-out-file=$scratch/$source");
	open my $file, '<', "$scratch/$source.$TURNS" or croak "callgrind wrote nothing: $!";
	my ($count) = map { /^totals: (\d+)/ } <$file>;
	close $file;
	return $count / 1e6;
}

sub pages
{
	my ($source) = @_;
	my $turn = "INSERT INTO $source VALUES (1, 1)\nEXPLAIN (ANALYZE, BUFFERS) SELECT refresh('${source}_sum')\n";

	return (single_user($turn x $TURNS) =~ /Buffers: shared hit=(\d+)/g)[-1];
}

IPC::Run::run([ qw(initdb -E UTF8 --no-locale --no-sync), "$scratch/data" ], '>&', \my $log) or croak 'initdb failed';

# A single user would go on with the OIDs of system objects.
IPC::Run::run([ qw(pg_resetwal -o 16384), "$scratch/data" ], '>&', \$log) or croak 'pg_resetwal failed';
single_user(<<~'SQL' . join '', map { <<~"SQL" } sort keys %layouts);
	CREATE EXTENSION distbucket
	CREATE FUNCTION refresh(t regclass) RETURNS void LANGUAGE plpgsql AS 'BEGIN CALL distbucket.catch_up(t); END'
	SQL
	CREATE TABLE $_ (k int, v int) $layouts{$_}
	CREATE MATERIALIZED TABLE ${_}_sum REFRESH_MODE = CONTINUOUS AS SELECT k, sum(v) FROM $_ GROUP BY k
	SQL

my $plain = instructions('plain');
report 'Instructions, against a budget of 1.5 million', 'M', 1.5, $plain, 'at most 1';
report 'Instructions at 480 buckets, against a plain source', 'M', $plain, instructions('buckets');
report 'Pages at 480 buckets, against a plain source', '', pages('plain'), pages('buckets'), 'at most 2';
