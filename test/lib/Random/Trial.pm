# A trial is a psql script that creates sources and materialized tables, changes the sources,
# catches up and compares. It prints nothing unless something is wrong.
#
# Its fields are "trees", from table names to Random::Trees, "steps", and "fallback", the value of
# distbucket.full_refresh_fallback. A step is a statement, or [action, table name] for one that
# concerns a materialized table.
package Random::Trial;

use strict;
use warnings;

use IPC::Run;
use List::Util qw(any);
use Random::Choice;
use Random::Query;
use Random::Sources;
use Random::Tree;
use Time::HiRes qw(sleep time);

my $ROUNDS = 4;
my $FROZEN = 'a % 2 = 0';
my $MARK = '-- about';
my $PREAMBLE = <<~'SQL';
	\set ON_ERROR_ROLLBACK on
	SET client_min_messages = warning;
	DROP SCHEMA IF EXISTS trial CASCADE;
	CREATE SCHEMA trial;
	SET search_path = trial;
	SET TimeZone = 'Europe/Berlin';
	SET distbucket.debug_clock = '2030-03-30 12:00+00';
	SQL

sub transaction
{
	my ($sources, $sparse) = @_;
	my @changes = $sources->changes($sparse);

	return weighted(
		5 => sub { @changes },
		4 => sub { ('BEGIN;', @changes, 'COMMIT;') },
		1 => sub { ('BEGIN;', 'SAVEPOINT s;', $sources->changes(1), 'ROLLBACK TO s;', @changes, 'COMMIT;') });
}

# Sets the clock to a time among those of the sources, which may be earlier than the last.
sub clock_move
{
	return sprintf q{SET distbucket.debug_clock = '2030-03-%d %02d:00+00';}, between(29, 31), pick(0, 1, 12, 22, 23);
}

# Some tables sit a round out, so that the readers of one source differ in what they have seen.
sub round
{
	my ($sources, $last, @names) = @_;
	my @steps = (transaction($sources, chance(20)), chance(80) ? clock_move() : ());
	my @catch_ups = map { [ $last || chance(97) ? 'catch_up' : 'refresh', $_ ] } grep { $last || chance(80) } @names;

	return (@steps, 'BEGIN;', $sources->changes(1), @catch_ups, $sources->changes(1), 'COMMIT;')
	  if !$last && chance(12);
	return (@steps, @catch_ups);
}

sub new
{
	my ($class, %options) = @_;

	srand $options{seed};
	my $sources = Random::Sources->new;
	my @names = map { "q$_" } 1 .. $options{queries};
	my %trees = map { $_ => Random::Tree::grow(between(1, $options{depth}), $options{depth} + 2, 1) } @names;
	my @steps = ($sources->contents, chance(50) ? map { "ANALYZE $_;" } Random::Sources::names() : ());
	my $eventful = between(1, $ROUNDS - 1);

	push @steps, map { [ 'create', $_ ] } @names;
	for my $round (1 .. $ROUNDS)
	{
		if ($round == $eventful)
		{
			push @steps, $sources->changes(1), map { [ 'redistribute', $_ ] } grep { chance(3) } @names;
			push @steps, Random::Sources::redistribution() if chance(12);
			push @steps, 'TRUNCATE ' . Random::Sources::any_name() . ';' if chance(5);
		}
		push @steps, round($sources, $round == $ROUNDS, @names);
	}
	push @steps, map { [ 'audit', $_ ] } @names;
	return bless { %options{qw(seed fallback)}, trees => \%trees, steps => \@steps }, $class;
}

sub with
{
	my ($self, %fields) = @_;

	return bless { %$self, queries => undef, %fields }, ref $self;
}

# The same trial with only the given tables.
sub only
{
	my ($self, @names) = @_;
	my %trees = map { $_ => $self->{trees}{$_} } @names;

	return $self->with(trees => \%trees, steps => [ grep { !ref || $trees{ $_->[1] } } @{ $self->{steps} } ]);
}

sub names
{
	my ($self) = @_;
	my @names = sort keys %{ $self->{trees} };

	return @names;
}

sub query
{
	my ($self, $name) = @_;

	return $self->{queries}{$name} //= Random::Query->new($name, $self->{trees}{$name});
}

# The text of all the queries, with those of their views and upstream tables.
sub text
{
	my ($self, @names) = @_;

	return join "\n", map { $_->{query} } map { @{ $self->query($_)->{objects} } } @names ? @names : $self->names;
}

# The script

# The query as PostgreSQL must run it to see the trial's clock. A view that reads the clock has a twin.
sub at_set_clock
{
	my ($query, @objects) = @_;
	my %casts = ('now()' => '', current_date => '::date', localtimestamp => '::timestamp');

	for my $view (grep { !$_->{mode} && $query =~ /\b$_->{name}\b/ } @objects)
	{
		$query =~ s/\b$view->{name}\b/$view->{name}_set/g if at_set_clock($view->{query}, @objects) ne $view->{query};
	}
	return $query =~ s/\b(now\(\)|current_date|localtimestamp)/current_setting('distbucket.debug_clock')::timestamptz$casts{$1}/gr;
}

sub creation
{
	my ($object, @objects) = @_;
	my ($name, $query, $columns) = @$object{qw(name query columns)};
	my $oracle = at_set_clock($query, @objects);

	return ("CREATE VIEW $name AS $query;", $oracle ne $query ? "CREATE VIEW ${name}_set AS $oracle;" : ())
	  unless $object->{mode};
	$query = $oracle if $object->{mode} eq 'FULL';

	# Two tables of a trial have frozen rows, which must stay as the first fill left them.
	my ($frozen, $copy) = ('', '');
	if ($name =~ /^q\d*7$/)
	{
		$frozen = "FROZEN WHERE ($FROZEN)";
		$copy = "CREATE TABLE ${name}_frozen AS SELECT * FROM $name WHERE $FROZEN;";
		$oracle = "SELECT * FROM ($oracle) q WHERE ($FROZEN) IS NOT TRUE UNION ALL TABLE ${name}_frozen";
	}
	return <<~"SQL" =~ s/\n\z//r;
		CREATE MATERIALIZED TABLE $name FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = $object->{mode} $object->{layout} $frozen
		    AS $query; $copy
		PREPARE compare_$name AS
		    SELECT 'wrong rows' AS fault, r AS row, sum(w) AS surplus
		    FROM (SELECT ROW($columns)::text, 1 FROM $name UNION ALL
		          SELECT ROW($columns)::text, -1 FROM ($oracle) q) u(r, w)
		    GROUP BY r HAVING sum(w) <> 0;
		SQL
}

# Every catch_up must have been incremental, except the first after a TRUNCATE.
sub audit
{
	my ($self, $name, @tables) = @_;
	my @steps = @{ $self->{steps} };
	my $text = $self->text($name);
	my $truncations = grep { !ref && /^TRUNCATE (\w+)/ && $text =~ /\b$1\b/ } @steps;
	my $needed = (grep { ref && $_->[0] eq 'catch_up' && $_->[1] eq $name } @steps) - $truncations;

	return map { <<~"SQL" =~ s/\n\z//r } grep { $_->{mode} eq 'CONTINUOUS' } @tables;
		SELECT 'not incremental' AS fault, array_agg(kind ORDER BY started_at) FROM distbucket.refresh_history
		    WHERE table_name = '$_->{name}'::regclass
		    HAVING count(*) FILTER (WHERE kind = 'incremental') < @{[ $_->{name} eq $name ? $needed : $needed > 0 ? 1 : 0 ]};
		SQL
}

sub statements
{
	my ($self, $action, $name) = @_;
	my @objects = @{ $self->query($name)->{objects} };
	my @tables = grep { $_->{mode} } @objects;
	my @comparisons = map { "EXECUTE compare_$_->{name};" } @tables;
	my $verb = $tables[-1]{layout} =~ /DISTRIBUTED/ ? 'MODIFY' : 'ADD';

	return map { creation($_, @objects) } @objects if $action eq 'create';
	return ("CALL distbucket.catch_up('$name');", @comparisons) if $action eq 'catch_up';
	return ("ALTER MATERIALIZED TABLE $name REFRESH;", $comparisons[-1]) if $action eq 'refresh';
	return "ALTER MATERIALIZED TABLE $name $verb DISTRIBUTION BY (a) INTO 3 BUCKETS;" if $action eq 'redistribute';
	return $self->audit($name, @tables);
}

# With $marked, the script says which table each part of its output is about.
sub script
{
	my ($self, $marked) = @_;
	my $text = $self->text;
	my @routines = map { $Random::Query::ROUTINES{$_} } grep { $text =~ /\b$_\(/ } sort keys %Random::Query::ROUTINES;
	my $unused = join '|', '^$', map { "\\b$_\\b" } grep { $text !~ /\b$_\b/ } Random::Sources::names();
	my @lines = (
		"SET distbucket.full_refresh_fallback = $self->{fallback};",
		(map { Random::Sources::definition($_) } grep { !/$unused/ } Random::Sources::names()), @routines);

	for my $step (grep { ref || !/$unused/ } @{ $self->{steps} })
	{
		push @lines, "\\echo $MARK " . (ref $step ? $step->[1] : 'sources') if $marked;
		push @lines, ref $step ? $self->statements(@$step) : $step;
	}
	return $PREAMBLE . join "\n", @lines, '';
}

# Running

sub wait_for_recovery
{
	my ($connstr) = @_;
	my $deadline = time + 120;

	sleep 0.1 while !IPC::Run::run([ 'psql', '-X', '-d', $connstr, '-c', '' ], '&>', \my $ignored) && time < $deadline;
	return;
}

# Returns a hash from the names of the tables that failed, or "sources", to the first complaint.
sub run
{
	my ($self, $connstr) = @_;
	my $script = $self->script(1);
	my ($about, %faults) = ('sources');

	local $SIG{PIPE} = 'IGNORE';
	my $output = '';
	my $finished = eval { IPC::Run::run([ qw(psql -XAtq -v VERBOSITY=verbose -d), $connstr ], \$script, '&>', \$output) };

	for my $line (split /\n/, $output)
	{
		if ($line =~ /^$MARK (\w+)$/) { $about = $1 }
		else { $faults{$about} //= $line }
	}
	return \%faults if $finished;

	# The server crashed. The other tables get their turn without the one that was at work.
	wait_for_recovery($connstr);
	my @others = grep { $_ ne $about } $self->names;
	return { $about eq 'sources' || !@others ? () : %{ $self->only(@others)->run($connstr) }, $about => 'crash' };
}

# What a complaint has in common with others of its kind.
sub kind
{
	my ($complaint) = @_;

	return ($complaint // '') =~ s/\|.*//r =~ s/"[^"]*"/"..."/gr =~ s/(?<![\dA-Z])\d+(?![\dA-Z:])/N/gr;
}

# Shrinking

sub without_steps
{
	my ($self, $first, $count) = @_;
	my @steps = @{ $self->{steps} };
	my @kept = grep { ref && $_->[0] eq 'create' } splice @steps, $first, $count;

	splice @steps, $first, 0, @kept;
	return $self->with(steps => \@steps);
}

sub fewer_steps
{
	my ($self, $fails) = @_;

	for (my $count = 32; $count >= 1; $count = int $count / 2)
	{
		for (my $first = @{ $self->{steps} } - $count; $first > -$count; $first -= $count)
		{
			my $smaller = $first < 0 ? $self->without_steps(0, $count + $first) : $self->without_steps($first, $count);

			$self = $smaller if $smaller->script eq $self->script || $fails->($smaller);
		}
	}
	return $self;
}

sub simpler_query
{
	my ($self, $fails) = @_;
	my ($name) = $self->names;
	my $tree = $self->{trees}{$name};

	for my $candidate (Random::Tree::simpler($tree), map { +{ %$tree, seed => $_ } } 1 .. 10)
	{
		my $smaller = $self->with(trees => { $name => $candidate });

		return $smaller->simpler_query($fails) if length $smaller->text < length $self->text && $fails->($smaller);
	}
	return $self;
}

# The smallest trial, of those found in $seconds, that makes the same kind of complaint.
sub shrunk
{
	my ($self, $connstr, $complaint, $seconds) = @_;
	my $deadline = time + $seconds;
	my $fails = sub {
		my ($trial) = @_;

		return time < $deadline && any { kind($_) eq kind($complaint) } values %{ $trial->run($connstr) };
	};

	$self = $self->simpler_query($fails) if $self->names == 1;
	return $self->fewer_steps($fails);
}

1;
