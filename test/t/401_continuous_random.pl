# Random queries, kept incrementally through random changes, stay equal to the queries themselves.
#
# From the environment:
#   FUZZ_SEED     1         Trial k of a run has the seed FUZZ_SEED + k
#   FUZZ_QUERIES  300
#   FUZZ_DEPTH    3         How deeply queries nest
#   FUZZ_JOBS     1         Servers that work side by side
#   FUZZ_SHRINK   6         How many failures to shrink
#
# Trials with an odd seed leave distbucket.full_refresh_fallback at its default, under which a refresh
# counts and limits the rows that it joins. The others turn it off.
#
# Each failure is saved beside the test's log as a psql script, and summed up in summary.txt.
use strict;
use warnings;

use Distbucket;
use List::Util qw(min);
use POSIX qw(_exit ceil);
use PostgreSQL::Test::Utils;
use Random::Trial;
use Storable qw(retrieve store);
use Test::More;

my $SEED = $ENV{FUZZ_SEED} // 1;
my $QUERIES = $ENV{FUZZ_QUERIES} // 300;
my $DEPTH = $ENV{FUZZ_DEPTH} // 3;
my $JOBS = $ENV{FUZZ_JOBS} // 1;
my $SHRINK = $ENV{FUZZ_SHRINK} // 6;
my $PER_TRIAL = 20;
my $SAVED = 40;
my $directory = $PostgreSQL::Test::Utils::log_path;

# A run of the default size must have had each of these accepted.
my @CONSTRUCTS = (
	'ROLLUP', 'CUBE', 'GROUPING SETS', 'grouping(', 'shifted(', 'pairs(', 'keyless_but(',
	'stddev_', 'bool_', '::float', ' ranked WHERE',
	'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN', 'CROSS JOIN', 'NATURAL', 'USING', 'VALUES', 'unnest', 'jsonb_each',
	'NOT EXISTS', 'NOT IN (SELECT', 'HAVING', 'count(DISTINCT', 'string_agg', 'array_agg', 'percentile_',
	'squares(', 'DISTINCT ON', 'UNION ALL', 'INTERSECT', 'EXCEPT', 'OVER (PARTITION', 'LIMIT', 'date_trunc');
my @SHAPES = (
	'window without PARTITION BY', 'recursive UNION', 'recursive UNION ALL',
	'LATERAL', 'FILTER', 'non-equality join', 'scalar subquery', 'correlation', 'subquery under OR',
	'subquery in ON', 'subquery in HAVING',
	'subquery in the select list', 'aggregate without GROUP BY', 'CTE used twice', 'view',
	'clock', 'time bucket',
	'upstream CONTINUOUS', 'upstream FULL', 'distributed target', 'partitioned target',
	map { "source $_" } Random::Sources::names());

my @nodes = map { start_node("job$_", conf => <<~'CONF') } 1 .. $JOBS;
	jit = off
	distbucket.max_workers = 0
	max_parallel_workers_per_gather = 0
	max_locks_per_transaction = 1024
	restart_after_crash = on
	statement_timeout = 30s
	autovacuum = off
	wal_level = minimal
	full_page_writes = off
	synchronous_commit = off
	CONF

# Calls the function once for each server, side by side, and returns all that the calls return.
sub in_parallel
{
	my ($function) = @_;
	my @children;

	for my $job (0 .. $#nodes)
	{
		my $pid = fork // BAIL_OUT("could not fork: $!");

		push @children, $pid;
		next if $pid;
		my $done = eval { store [ $function->($job) ], $nodes[$job]->basedir . '/results' };
		diag $@ unless $done;
		_exit(0);
	}
	waitpid $_, 0 for @children;
	return map { my $file = $_->basedir . '/results'; my $results = retrieve $file; unlink $file; @$results } @nodes;
}

# Is the fallback the only cause of a table's full refresh? A few random queries join enough rows for that.
sub fell_back
{
	my ($trial, $name, $complaint, $node) = @_;

	return $trial->{fallback} ne 'off'
	  && $complaint =~ /^not incremental/
	  && !%{ $trial->only($name)->with(fallback => 'off')->run($node->connstr('postgres')) };
}

# Returns the failures and the counts of one server's share of the trials.
sub run_trials
{
	my ($job) = @_;
	my (@failures, %counts);

	for my $number (grep { $_ % $JOBS == $job } 0 .. ceil($QUERIES / $PER_TRIAL) - 1)
	{
		my $queries = min($PER_TRIAL, $QUERIES - $number * $PER_TRIAL);
		my $seed = $SEED + $number;
		my $fallback = $seed % 2 ? 'DEFAULT' : 'off';
		my $trial = Random::Trial->new(seed => $seed, queries => $queries, depth => $DEPTH, fallback => $fallback);
		my $faults = $trial->run($nodes[$job]->connstr('postgres'));

		push @failures, { trial => $trial->with, complaint => $faults->{sources} } if $faults->{sources};
		for my $name ($trial->names)
		{
			my ($query, $text, $complaint) = ($trial->query($name), $trial->text($name), $faults->{$name});

			if (!defined $complaint)
			{
				$counts{$_}++ for 'passed', keys %{ $query->{shapes} }, grep { index($text, $_) >= 0 } @CONSTRUCTS;
			}
			elsif ($query->{optional} && $complaint =~ /^ERROR:  0A000: .*(?:LIMIT|key of grouping sets|(?:first rows|order) of a recursive query)/)
			{
				$counts{refused}++;
			}
			elsif (fell_back($trial, $name, $complaint, $nodes[$job]))
			{
				$counts{'fell back'}++;
			}
			else
			{
				push @failures, { trial => $trial->only($name), complaint => $complaint };
			}
		}
		$nodes[$job]->safe_psql('postgres', 'VACUUM') if $number / $JOBS % 10 == 9;
		note "seed $trial->{seed}: ", scalar @failures, ' failures so far on this server';
	}
	return { failures => \@failures, counts => \%counts };
}

# The shortest failure of each kind comes first, then the second shortest of each, and so on.
sub ranked
{
	my @failures = @_;
	my %seen;

	$_->{length} = length $_->{trial}->text for @failures;
	@failures = sort { $a->{length} <=> $b->{length} } @failures;
	$_->{rank} = $seen{ Random::Trial::kind($_->{complaint}) }++ for @failures;
	@failures = sort { $a->{rank} <=> $b->{rank} || $a->{length} <=> $b->{length} } @failures;
	return @failures;
}

sub save
{
	my ($job, $failure, $index) = @_;
	my ($trial, $complaint) = @$failure{qw(trial complaint)};
	my $file = sprintf 'failure_%02d.sql', $index + 1;

	$trial = $trial->shrunk($nodes[$job]->connstr('postgres'), $complaint, 15) if $index < $SHRINK;
	append_to_file("$directory/$file", "-- FUZZ_SEED=$trial->{seed} FUZZ_DEPTH=$DEPTH: $complaint\n" . $trial->script);
	return { file => $file, complaint => $complaint, text => $trial->names == 1 ? $trial->text : '' };
}

my $start = time;
my @shares = in_parallel(\&run_trials);
my @failures = ranked(map { @{ $_->{failures} } } @shares);
my (%counts, %kinds);

for my $share (@shares)
{
	$counts{$_} += $share->{counts}{$_} for keys %{ $share->{counts} };
}
$kinds{ Random::Trial::kind($_->{complaint}) }++ for @failures;

my $summary = sprintf "%d queries from seed %d in %d s: %d passed, %d fell back, %d rightly refused, %d failures\n",
  $QUERIES, $SEED, time - $start, (map { $counts{$_} // 0 } 'passed', 'fell back', 'refused'), scalar @failures;
my @saved = in_parallel(
	sub {
		my ($job) = @_;

		return map { save($job, $failures[$_], $_) } grep { $_ % $JOBS == $job } 0 .. min($SAVED, scalar @failures) - 1;
	});

$summary .= sprintf "%6d  %s\n", $kinds{$_}, $_ for sort { $kinds{$b} <=> $kinds{$a} } keys %kinds;
$summary .= "\n$_->{file}: $_->{complaint}\n$_->{text}\n" for sort { length $a->{text} <=> length $b->{text} } @saved;
append_to_file("$directory/summary.txt", $summary);

is(scalar @failures, 0, 'every table equals its query, by incremental refresh')
  or diag slurp_file("$directory/failure_01.sql"), $summary =~ s/\n\n.*//sr;
cmp_ok($counts{'fell back'} // 0, '<=', ceil($QUERIES / 200), 'the fallback is rare, as the sources are small');
is_deeply([ grep { !$counts{$_} } @CONSTRUCTS, @SHAPES ], [], 'every construct was covered')
  if $QUERIES >= 300 && $DEPTH >= 3;

done_testing();
