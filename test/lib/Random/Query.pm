# Writes the SQL for a Random::Tree. The result of every query is determined by the data.
#
# Each relation has the columns a and b (integers), s (text) and n (numeric). A "scope" lists, by
# type, the expressions that may be used at some place.
#
# Where PostgreSQL may keep either of 1.0 and 1.00 (grouping, min, DISTINCT), the query becomes
# "loose": from there on nothing depends on the scale of a numeric, and it is not compared.
package Random::Query;

use strict;
use warnings;

use List::Util qw(uniq);
use Random::Choice;
use Random::Sources;
use Random::Tree;

my @TYPES = qw(int text numeric);
my @JOINS = ('JOIN', 'JOIN', 'JOIN', 'LEFT JOIN', 'LEFT JOIN', 'RIGHT JOIN', 'FULL JOIN');

# The user-defined objects that queries may call.
our %ROUTINES = (
	twice => 'CREATE FUNCTION twice(bigint) RETURNS bigint IMMUTABLE RETURN coalesce($1, 1) * 2 % 5;',
	shifted => q{CREATE FUNCTION shifted(x bigint, by int = 1) RETURNS bigint STABLE LANGUAGE sql AS 'SELECT coalesce((x + by) % 4, x, 0)';},
	pairs => <<~'SQL' =~ s/\n\z//r,
		CREATE FUNCTION pairs(x bigint) RETURNS TABLE (v bigint) STABLE
		    BEGIN ATOMIC SELECT x % 3 UNION ALL SELECT 1 WHERE x > 1; END;
		SQL
	keyless_but => <<~'SQL' =~ s/\n\z//r,
		CREATE FUNCTION keyless_but(x int) RETURNS SETOF keyless STABLE
		    BEGIN ATOMIC SELECT * FROM keyless WHERE b IS DISTINCT FROM x; END;
		SQL
	squares => <<~'SQL' =~ s/\n\z//r);
		CREATE FUNCTION add_square(bigint, bigint) RETURNS bigint IMMUTABLE
		    RETURN ($1 + coalesce($2 % 7 * ($2 % 7), 3)) % 11;
		CREATE AGGREGATE squares(bigint) (SFUNC = add_square, STYPE = bigint, INITCOND = 0);
		SQL

# Returns an object with these fields:
#   objects   what to create, in order, ending with the table $name; each has a name and a query,
#             and a materialized table also has a mode, a layout and the columns to compare
#   optional  true if it has a shape that CONTINUOUS need not accept
#   shapes    the names of the constructs that it has
sub new
{
	my ($class, $name, $tree) = @_;
	my $self = bless { name => $name, objects => [], aliases => 0, shapes => {}, reusable => [] }, $class;

	$self->add_table($name, $tree, 'CONTINUOUS', 1);

	# An expression that was never used may have made objects that nothing reads.
	my @used = pop @{ $self->{objects} };
	for my $object (reverse @{ $self->{objects} })
	{
		unshift @used, $object if grep { $_->{query} =~ /\b$object->{name}\b/ } @used;
	}
	$self->{objects} = \@used;
	return $self;
}

sub note
{
	my ($self, $shape, $sql) = @_;

	$self->{shapes}{$shape} = 1;
	return $sql;
}

sub alias
{
	my ($self, $prefix) = @_;

	return $prefix . ++$self->{aliases};
}

sub add_table
{
	my ($self, $name, $node, $mode, $final) = @_;
	local $self->{outer} = undef;
	local $self->{reusable} = [ grep { !/^c/ } @{ $self->{reusable} } ];
	my ($query, @names) = $self->query($node, $final ? 'final' : 'top');

	srand $node->{seed} + 1;
	my $key = pick(grep { /^[abs]$/ } @names);
	my $layout = weighted(
		88 => '',
		6 => "DISTRIBUTED BY ($key) INTO 2 BUCKETS",
		2 => 'DISTRIBUTED BY ROUND ROBIN INTO 2 BUCKETS',
		$final && $key ne 's' && $query !~ /\b(?:count|sum|id)\b/
		? (8 => "PARTITIONED BY ($key)", 2 => "PARTITIONED BY ($key) DISTRIBUTED INTO 2 BUCKETS")
		: ());

	$self->note(lc "$1 target") while $layout =~ /(PARTITIONED|DISTRIBUTED)/g;
	push @{ $self->{objects} },
	  {
		name => $name,
		query => $query,
		mode => $mode,
		layout => $layout,
		columns => join(', ', map { $_ eq 'n' ? $self->exact('n') : $_ } @names)
	  };
	return;
}

# Expressions

sub merged
{
	my @scopes = @_;
	my %all;

	for my $scope (@scopes)
	{
		push @{ $all{$_} }, @{ $scope->{$_} } for keys %$scope;
	}
	return \%all;
}

sub has
{
	my ($scope, $type) = @_;

	return $scope && @{ $scope->{$type} // [] } > 0;
}

sub any_type
{
	return weighted(7 => 'int', 2 => 'text', 1 => 'numeric');
}

sub column
{
	my ($scope, $type) = @_;

	return pick(@{ $scope->{$type} });
}

sub constant
{
	my ($type) = @_;

	return $type eq 'int' ? between(0, 3) : $type eq 'text' ? pick(q{'x'}, q{'y'}) : pick('1.0', '2.5');
}

# A numeric whose scale is determined.
sub exact
{
	my ($self, $value) = @_;

	return $self->{loose} ? "trim_scale($value)" : $value;
}

# Marks a value as one of which any equal one may be kept.
sub key
{
	my ($self, $type, $value) = @_;

	$self->{loose} = 1 if $type eq 'numeric';
	return $value;
}

sub expression
{
	my ($self, $scope, $type) = @_;
	my ($x, $y) = map { column($scope, $type) } 1 .. 2;

	return $x if chance(72);

	my $k = constant($type);
	my $int = column($scope, 'int');
	my @any = ("coalesce($x, $k)", "coalesce($x, $y)", "nullif($x, $k)",
		sub { 'CASE WHEN ' . $self->comparison($scope) . " THEN $x ELSE $k END" });

	return pick(@any, "($x + $y)", "($x * 2)", "(-$x)", "($x + $int)") if $type eq 'numeric';
	return pick(@any, "($x + $y)", "($x % 2)", "greatest($x, $y)", "(6 / nullif($x, 0))", "twice($x)", "shifted($x)",
		"($x IS NULL)::int", has($scope, 'text') ? 'length(' . column($scope, 'text') . ')' : ())
	  if $type eq 'int';
	return pick(
		@any, "lower($x)", "left($x || $y, 3)", "($int)::text",
		has($scope, 'numeric') ? '(' . $self->exact(column($scope, 'numeric')) . ')::text' : (),
		map { ("to_char($_, 'DD HH24')", "to_char(date_trunc('day', $_), 'DD')") } @{ $scope->{time} // [] });
}

sub comparison
{
	my ($self, $scope) = @_;
	my $type = pick(grep { has($scope, $_) } any_type()) // 'int';
	my ($x, $y) = map { column($scope, $type) } 1 .. 2;
	my $k = constant($type);

	# Most rows should pass, or deep queries would be empty.
	return weighted(
		7 => pick("$x <> $k", "$x <= $y", "$x IS NOT NULL", "$x IS DISTINCT FROM $k"),
		3 => pick("$x >= $k", "$x <= $k", "$x = $k", "$x IS NULL", "$x IN ($k, $y)"));
}

sub time_bucket
{
	my ($scope) = @_;
	my $at = column($scope, 'time');

	return pick("date_trunc('day', $at)", "date_trunc('hour', $at)", "($at)::date", "date_bin('13 hours', $at, '2030-03-01')");
}

# A condition on the clock, which Random::Trial moves.
sub clock_test
{
	my ($self, $scope) = @_;
	my ($x, $y) = map { column($scope, 'int') } 1 .. 2;
	my $operator = pick(qw(< <= > >= <> <> =));
	my $number = 'extract(hour FROM now())::int % 4';
	my $bound = pick('now()', "now() - interval '1 day'", 'current_date', 'localtimestamp', "date_trunc('day', now()) + interval '12 hours'");

	$self->note('clock');
	return weighted(6 => "$x $operator $number", 1 => "$x + $y >= $number", 1 => "coalesce($x, 1) <= $number", 1 => "$number < 3")
	  unless has($scope, 'time') && chance(85);

	my $at = column($scope, 'time');
	return weighted(
		5 => "$at $operator $bound",
		2 => "$bound $operator " . time_bucket($scope),
		2 => "$at BETWEEN now() - interval '1 day' AND now() + interval '12 hours'",
		1 => "($at)::timestamp $operator $bound",
		1 => "now() - $at $operator interval '12 hours'",
		1 => 'coalesce(' . column($scope, 'time') . ", $at) $operator $bound");
}

sub predicate
{
	my ($self, $scope) = @_;
	my $test = chance(20) ? $self->clock_test($scope) : $self->comparison($scope);

	return weighted(
		6 => $test,
		3 => sub { "($test OR " . $self->comparison($scope) . ')' },
		1 => "($test) IS NOT TRUE");
}

sub equality
{
	my ($self, $left, $right) = @_;
	my $type = pick(grep { has($left, $_) } any_type()) // 'int';
	my $suffix = chance(90) ? '' : $type eq 'text' ? q{ || ''} : ' + 1';

	return column($left, $type) . ' = ' . column($right, $type) . $suffix;
}

# A condition between two scopes. PostgreSQL needs an equality in that of a full join.
sub connection
{
	my ($self, $left, $right, $needs_equality) = @_;
	my ($x, $y) = map { column($_, 'int') } $left, $right;
	my $equal = $self->equality($left, $right);

	return weighted(
		12 => $equal,
		1 => "$equal AND $x = $y",
		1 => "$equal AND $x <> $y",
		2 => sub { "$equal AND " . $self->predicate(pick($left, $right)) },
		$needs_equality
		? ()
		: (4 => sub {
				$self->note('non-equality join',
					pick("$x < $y", "$x IS NOT DISTINCT FROM $y", "($equal OR $x = $y)", "$x + $y = 3"));
			}));
}

sub direction
{
	my ($value) = @_;

	return $value . weighted(6 => '', 3 => ' DESC', 1 => ' NULLS FIRST');
}

# An aggregate that only adds up. An outer join under nothing but these is maintained in its own way.
sub total
{
	my ($self, $scope, $type) = @_;
	my ($x, $s) = map { $self->expression($scope, $_) } @TYPES;
	my $filter = chance(12) ? ' FILTER (WHERE ' . $self->predicate($scope) . ')' : '';

	$x = 'CASE WHEN ' . $self->clock_test($scope) . " THEN $x END" if chance(4);
	return pick("count(*)$filter", "count($x)$filter", "(sum(($x)::int)$filter)::bigint") if $type eq 'int';
	return '(count(' . pick('', 'DISTINCT ') . "$s)$filter)::text" if $type eq 'text';
	return pick("avg(($x)::int)$filter", "sum(($x)::numeric(24, 2))$filter");
}

sub aggregate
{
	my ($self, $scope, $type) = @_;
	my ($x, $s, $n) = map { $self->expression($scope, $_) } @TYPES;
	my $filter = chance(12) ? $self->note('FILTER', ' FILTER (WHERE ' . $self->predicate($scope) . ')') : '';
	my $any = pick($x, $s, $n);
	my $distinct = chance(25) ? 'DISTINCT ' : '';
	my $spread = pick(qw(var_pop var_samp stddev_pop stddev_samp));

	# Small whole numbers, which PostgreSQL too adds without rounding; and NaN and the infinities.
	my $float = "(CASE WHEN abs($n) < 1000 OR abs($n) >= 'Infinity' THEN round($n) END)::" . pick(qw(float4 float8));

	return weighted(
		6 => "count(*)$filter",
		3 => "count($any)$filter",
		has($scope, 'row') ? (0.5 => 'count(' . column($scope, 'row') . ")$filter") : (),
		6 => "(sum($x)$filter)::bigint",
		4 => pick(qw(min max)) . "($x)$filter",
		3 => "count(DISTINCT $any)$filter",
		1 => "(sum(DISTINCT $x)$filter)::bigint",
		1 => '(' . pick(qw(bool_and bool_or every)) . '(' . $self->comparison($scope) . ")$filter)::int",
		1 => "percentile_disc(0.5) WITHIN GROUP (ORDER BY $x)$filter",
		1 => "squares($x)$filter",
		1 => pick("bit_or($x)$filter", "mode() WITHIN GROUP (ORDER BY $x)"))
	  if $type eq 'int';
	return weighted(
		3 => pick(qw(min max)) . "($s)$filter",
		2 => "left(string_agg($s, ',' ORDER BY " . direction($x) . ", $s)$filter, 20)",
		1 => "left(string_agg(DISTINCT $s, '' ORDER BY $s)$filter, 20)",
		1 => "left(array_to_string(array_agg($x ORDER BY " . direction($x) . ")$filter, '', '-'), 20)")
	  if $type eq 'text';
	return weighted(
		8 => "sum($n)$filter",
		3 => 'avg(' . $self->exact($n) . ")$filter",
		2 => "avg($x)$filter",
		2 => sub { $self->key($type, pick('min(', 'max(', 'sum(DISTINCT ') . "$n)$filter") },
		1 => '(' . pick(qw(sum avg)) . "($distinct$float)$filter)::numeric",
		1 => 'extract(epoch FROM ' . pick(qw(sum avg)) . "(($x) * interval '1 month -1 day 0.5 s')$filter)",
		1 => "avg(DISTINCT $x)$filter",
		2 => pick("$spread($distinct$x)$filter", "$spread(" . $self->exact($n) . ")$filter"),
		1 => "round(($spread((($x) % 100)::float8)$filter)::numeric, 9)",
		1 => "(percentile_cont(0.5) WITHIN GROUP (ORDER BY $x))::numeric");
}

# Subquery expressions. $visible is what they may refer to, if anything.

# Returns "FROM ... WHERE ..." and its scope.
sub probe
{
	my ($self, $node, $visible) = @_;
	my $correlated = has($visible, 'int') && chance(65);
	local $self->{outer} = $correlated && chance(25) ? $visible : $self->{outer};
	my ($from, $scope) = $self->item($node);
	my @tests = (
		$correlated ? $self->note('correlation', $self->connection($visible, $scope)) : (),
		chance($correlated ? 20 : 60) ? $self->predicate($scope) : ());

	return ("FROM $from" . clause('WHERE', ' AND ', @tests), $scope);
}

sub scalar_subquery
{
	my ($self, $node, $visible, $type) = @_;
	my ($body, $scope) = $self->probe($node, $visible);

	$self->note('scalar subquery');
	return 'left(array_to_string(ARRAY(SELECT ' . column($scope, 'text') . " $body ORDER BY 1), ','), 20)"
	  if $type eq 'text' && chance(20);
	return '(SELECT ' . $self->aggregate($scope, $type) . " $body)" if chance(92);
	return '(SELECT ' . $self->aggregate($scope, $type) . " $body HAVING count(*) > 1)" if chance(50);
	$self->{optional} = 1;
	return '(SELECT ' . $self->key($type, column($scope, $type)) . " $body ORDER BY 1 LIMIT 1)";
}

sub subquery_test
{
	my ($self, $node, $scope, $visible) = @_;
	my $type = any_type();
	my $x = column($scope, $type);

	return "$x " . pick(qw(= < >= <>)) . ' ' . $self->scalar_subquery($node, $visible, $type) if chance(25);
	return $self->scalar_subquery($node, undef, pick($type, $type eq 'int' ? 'numeric' : ())) . ' ' . pick(qw(= < <= > >=)) . " $x"
	  if chance(15);

	my ($body, $inner) = $self->probe($node, $visible);
	my $y = $self->expression($inner, $type);
	my ($other_x, $other_y) = map { column($_, 'int') } $scope, $inner;
	my $in = pick('IN', 'NOT IN');
	my $test = weighted(
		8 => pick('', 'NOT ') . "EXISTS (SELECT $body)",
		7 => "$x $in (SELECT $y $body)",
		1 => "$x $in (SELECT $y $body GROUP BY 1 HAVING count(*) > 1)",
		1 => "($x, $other_x) $in (SELECT $y, $other_y $body)",
		2 => "$x " . pick('> ANY', '>= ALL', '<> ANY') . " (SELECT $y $body)");

	return $test if chance(75);
	return $self->note('subquery under OR', "($test OR " . $self->comparison($scope) . ')');
}

# FROM

sub clause
{
	my ($keyword, $separator, @items) = @_;

	return @items ? " $keyword " . join($separator, @items) : '';
}

sub scope_of
{
	my ($alias) = @_;

	return { int => [ "$alias.a", "$alias.b" ], text => ["$alias.s"], numeric => ["$alias.n"] };
}

# Returns an item of a FROM list, and its scope.
sub item
{
	my ($self, $node) = @_;
	my $resume = new_seed();
	my $alias = $self->alias('t');
	my $scope = scope_of($alias);
	my $shape = $node->{shape};
	my $sql;

	srand $node->{seed};
	if ($shape eq 'table' && @{ $self->{reusable} } && chance(50))
	{
		$sql = pick(@{ $self->{reusable} });
	}
	elsif ($shape eq 'table')
	{
		$sql = $self->note("source $node->{table}", $node->{table});
		push @{ $scope->{int} }, "$alias.id" if chance(40);
		@$scope{qw(time array json)} = map { ["$alias.$_"] } qw(at tags doc);
		$scope->{row} = [$alias];
		$scope->{key} = ["$alias.id"] if Random::Sources::has_key($sql);

		# A trial knows the sources by their names in the text.
		$sql = 'keyless_but(' . constant('int') . ') /* keyless */' if $sql eq 'keyless' && chance(10);
	}
	elsif ($shape eq 'view' || $shape eq 'materialized')
	{
		$sql = $self->stored($node);
	}
	elsif (chance(90))
	{
		$sql = '(' . ($self->query($node))[0] . ')';
	}
	else
	{
		my $cte = $self->alias('c');
		my $how = pick('', 'MATERIALIZED ', 'NOT MATERIALIZED ');

		$sql = "(WITH $cte AS $how(" . ($self->query($node))[0] . ") TABLE $cte)";
	}
	srand $resume;
	return ("$sql $alias", $scope);
}

# Makes a view or an upstream materialized table, which later items may read too.
sub stored
{
	my ($self, $node) = @_;
	my $name = $self->alias("$self->{name}_");

	if ($node->{shape} eq 'view')
	{
		local $self->{outer} = undef;
		local $self->{reusable} = [ grep { !/^c/ } @{ $self->{reusable} } ];
		my ($query) = $self->query($node->{inputs}[0]);

		push @{ $self->{objects} }, { name => $name, query => $self->note('view', $query) };
	}
	else
	{
		my $mode = pick(qw(CONTINUOUS CONTINUOUS FULL));

		$self->add_table($name, $node->{inputs}[0], $self->note("upstream $mode", $mode));
	}
	push @{ $self->{reusable} }, $name;
	return $name;
}

# Returns the inputs joined, their scope, and conditions for WHERE.
sub joined
{
	my ($self, @inputs) = @_;

	return $self->item($inputs[0]) if @inputs == 1;

	my $split = between(1, $#inputs);
	my ($left, $left_scope, @tests) = $self->joined(@inputs[ 0 .. $split - 1 ]);
	my @rest = @inputs[ $split .. $#inputs ];
	my $lateral = @rest == 1 && $rest[0]{shape} eq 'block' && chance(30);
	local $self->{outer} = $lateral ? $left_scope : $self->{outer};
	my ($right, $right_scope, @more) = $self->joined(@rest);
	my $scope = merged($left_scope, $right_scope);
	my $join = pick(@JOINS);

	push @tests, @more;
	$right = "($right)" if @rest > 1;
	if ($lateral)
	{
		$join = pick('JOIN', 'LEFT JOIN');
		return ($self->note('LATERAL', "$left $join LATERAL $right ON true"), $scope, @tests);
	}
	return ("$left CROSS JOIN $right", $scope, @tests, chance(85) ? $self->connection($left_scope, $right_scope) : ())
	  if chance(12);
	return ("$left $join $right USING (" . pick('a', 'b', 'a, s', 'n') . ')', $scope, @tests)
	  if @inputs == 2 && chance(12);

	my @on = $self->connection($left_scope, $right_scope, $join eq 'FULL JOIN');
	push @on, $self->note('subquery in ON', $self->subquery_test(shift @{ $self->{for_on} }, $scope, $scope))
	  if @{ $self->{for_on} };
	return ("$left $join $right" . clause('ON', ' AND ', @on), $scope, @tests);
}

# Returns a join to a set-returning function, and the function's scope.
sub expansion
{
	my ($self, $scope) = @_;
	my $f = $self->alias('f');
	my ($x, $y) = map { column($scope, 'int') } 1 .. 2;
	my $array = has($scope, 'array') ? column($scope, 'array') : "ARRAY[$x, $y]";
	my $json = has($scope, 'json') ? column($scope, 'json') : "jsonb_build_object('x', $x, 'y', $y)";
	my ($call, $columns) = @{
		pick(
			[ "unnest($array) $f(v)", { int => ["$f.v"] } ],
			[ "unnest($array) WITH ORDINALITY $f(v, i)", { int => [ "$f.v", "$f.i" ] } ],
			[ "pairs($x) $f", { int => ["$f.v"] } ],
			[ "generate_series(1, $x % 3) $f(v)", { int => ["$f.v"] } ],
			[ "jsonb_each($json) $f", { text => [ "$f.key", "$f.value::text" ] } ])
	};

	return (pick(" CROSS JOIN $call", " LEFT JOIN LATERAL $call ON true"), $columns);
}

# SELECT

# Returns the items of a GROUP BY that has these keys in some of its sets.
sub grouping_sets
{
	my ($self, @keys) = @_;
	my $all = join ', ', @keys;

	# PostgreSQL does not always null such a key where an expression uses it.
	$self->{optional} = 1 if $all =~ /SELECT/;
	return pick('()', 'GROUPING SETS ((), ())') unless @keys;
	return pick(
		"ROLLUP ($all)", "ROLLUP ($all)", "CUBE ($all)", "$keys[0], ROLLUP ($keys[-1])",
		"GROUPING SETS (($keys[0]), ($keys[-1]))", "DISTINCT ROLLUP ($all), ROLLUP ($keys[0])");
}

# Returns GROUP BY, the scope above it, and the part of that which subqueries may use. Probes go
# into keys and the arguments of aggregates.
sub grouping
{
	my ($self, $scope, @probes) = @_;
	my (%keys, %visible, @list, @common);

	push @{ $visible{int} }, 'max(' . column($scope, 'int') . ')' if chance(10);
	my @values = map { $self->scalar_subquery($_, $scope, 'int') } @probes;

	# An aggregate over nothing but an outer query's columns would belong to that query.
	@values = map { "CASE WHEN $scope->{int}[0] IS NULL OR true THEN $_ END" } @values if $self->{outer};
	$scope = merged($scope, map { +{ int => [ ($_) x 3 ] } } @values);
	for (1 .. weighted(2 => 0, 6 => 1, 3 => 2))
	{
		my $type = any_type();
		my $key = $self->key($type, $self->expression($scope, $type));

		push @list, $key;
		push @{ $keys{$type} }, $key, $key;
		push @{ $visible{$type} }, $key if $key =~ /^\w+\.\w+$/;
	}
	if (@list < 2 && has($scope, 'time') && chance(20))
	{
		push @list, $self->note('time bucket', time_bucket($scope));
		push @{ $keys{text} }, ("to_char($list[-1], 'DD HH24')") x 2;
	}
	if (@list && has($scope, 'key') && chance(10))
	{
		my $key = column($scope, 'key');

		push @common, $self->note('GROUP BY a primary key', $key);
		push @{ $keys{int} }, $key, $key =~ s/id$/b/r;
	}
	my $method = chance(35) ? 'total' : 'aggregate';
	push @{ $keys{$_} }, $self->$method($scope, $_) for @TYPES, 'int';
	push @{ $keys{int} }, 'grouping(' . join(', ', shuffled(@list)) . ')' if @list && !$self->{outer} && chance(25);
	@list = $self->grouping_sets(@list) if chance(20);
	return (clause('GROUP BY', ', ', @list, @common), \%keys, \%visible) if @list;
	return ($self->note('aggregate without GROUP BY', ''), \%keys, \%visible);
}

# Returns a scope with window functions. It keeps only the columns that a window is ordered by, so
# rows that tie are interchangeable; and only one window tells such rows apart.
sub windows
{
	my ($self, $scope) = @_;
	my ($x, $y, $s, $n) = map { column($scope, $_) } 'int', @TYPES;
	my $partition = sub {
		return $self->note('window without PARTITION BY', '') if chance(15);
		return 'PARTITION BY ' . weighted(6 => $x, 2 => $s, 2 => "$x, $s", 1 => "$y % 2", 1 => sub { $self->key('numeric', $n) });
	};
	my $main = $partition->();
	my $order = join ', ', map { direction($_) } shuffled(uniq $x, $y, $s, $n);
	my $rows = "$main ORDER BY $order, (" . $self->exact($n) . ')::text';
	my $other = chance(70) ? $main : $partition->();
	my $peers = "$other ORDER BY " . direction($y);

	return {
		int => [
			$x,
			pick(
				"row_number() OVER ($rows)", "row_number() OVER ($rows)",
				"rank() OVER ($peers)", "dense_rank() OVER ($peers)",
				"lag($y) OVER ($rows)", "ntile(2) OVER ($rows)",
				"count(*) OVER ($other)", "max($y) OVER ($peers RANGE BETWEEN 1 PRECEDING AND 1 FOLLOWING)")
		],
		text => [ $s, pick("first_value($s) OVER ($rows)", "lead($s) OVER ($rows)", "min($s) OVER ($other)") ],
		numeric => [ $n, "sum($n) OVER (" . pick($other, $peers, "$rows ROWS 1 PRECEDING") . ')' ]
	};
}

# Columns of other types for the outermost query. Some have no equality operator.
sub extra_column
{
	my ($self, $scope, $sortable) = @_;
	my ($x, $s, $n) = map { column($scope, $_) } @TYPES;

	return pick(
		"ARRAY[$x, 1]", "$x > 1", "($x)::float8 / 4",
		has($scope, 'time') ? "date_trunc('day', " . column($scope, 'time') . ')' : (),
		has($scope, 'json') ? column($scope, 'json') : (),
		has($scope, 'row') && !$sortable ? 'to_json(' . column($scope, 'row') . ')' : (),
		$sortable ? () : ("json_build_array($x, $s, " . $self->exact($n) . ')', "to_json($s)", "point($x, 1)"));
}

# Returns FROM and WHERE, and their scope.
sub source_rows
{
	my ($self, $node, @probes) = @_;
	local $self->{for_on} = [ @probes && chance(25) ? shift @probes : () ];
	my ($from, $scope, @tests) = $self->joined(@{ $node->{inputs} });

	if ($node->{expand})
	{
		my ($join, $columns) = $self->expansion($scope);

		($from, $scope) = ($from . $join, merged($scope, $columns, $columns));
	}
	push @tests, $self->predicate($scope) if $node->{where};
	push @tests, $self->note('deep correlation', $self->connection($self->{outer}, $scope)) if $self->{outer} && chance(70);
	push @tests, map { $self->subquery_test($_, $scope, $scope) } @probes, @{ $self->{for_on} };
	return (" FROM $from" . clause('WHERE', ' AND ', @tests), $scope);
}

# Returns the select list as a hash from names to expressions. Each probe takes one of the names.
sub select_list
{
	my ($self, $scope, $visible, $names, @probes) = @_;
	my @free = shuffled(@$names);
	my %types = (a => 'int', b => 'int', s => 'text', n => 'numeric');
	my %list = map { $_ => $self->expression($scope, $types{$_}) } qw(a b s n);

	$list{b} = $self->expression($scope, 'int') if $list{a} eq $list{b};
	for my $probe (@probes)
	{
		my $name = pop @free;

		$self->note('subquery in the select list');
		$list{$name} =
		  $types{$name} eq 'int' && chance(30)
		  ? '(' . $self->subquery_test($probe, $scope, $visible) . ')::int'
		  : $self->scalar_subquery($probe, $visible, $types{$name});
	}
	return %list;
}

sub block
{
	my ($self, $node, $place) = @_;
	my %probes = map { $_ => [] } qw(where grouping having list);

	push @{ $probes{ weighted(6 => 'where', 3 => 'list', $node->{group} ? (4 => 'having', 2 => 'grouping') : ()) } }, $_
	  for @{ $node->{probes} };

	my ($body, $scope) = $self->source_rows($node, @{ $probes{where} });
	my $visible = $scope;

	if ($node->{group})
	{
		(my $group_by, $scope, $visible) = $self->grouping($scope, @{ $probes{grouping} });
		my @tests = map { $self->note('subquery in HAVING', $self->subquery_test($_, $scope, $visible)) }
		  @{ $probes{having} };

		push @tests, $self->predicate($scope) if chance(20);
		$body .= $group_by . clause('HAVING', ' AND ', @tests);
	}
	($scope, $visible) = ($self->windows($scope), undef) if $node->{window};

	my @names = grep { $_ eq 'a' || $place ne 'final' || @{ $probes{list} } || chance(75) } qw(a b s n);
	my %list = $self->select_list($scope, $visible, \@names, @{ $probes{list} });

	$list{b} = "unnest(ARRAY[$list{b}, 1])" if $node->{expand} && chance(25);
	if ($place eq 'final' && chance(25))
	{
		push @names, 'extra';
		$list{extra} = $self->extra_column($scope, $node->{distinct} || $node->{limit});
	}

	my ($distinct, @order) = ('');
	if ($node->{distinct})
	{
		@order = uniq map { $self->expression($scope, pick(qw(int int text))) } 1 .. between(1, 2) if chance(50);
		$distinct = @order ? 'DISTINCT ON (' . join(', ', @order) . ') ' : 'DISTINCT ';
		$self->{loose} = 1;
	}
	elsif ($node->{limit} && chance(50))
	{
		@order = column($scope, 'int');
	}
	return ("SELECT $distinct" . join(', ', map { "$list{$_} AS $_" } @names) . $body
		  . $self->ordering($node, $place, scalar @names, @order), @names);
}

# ORDER BY the given expressions and then every column, with LIMIT if the node has one.
sub ordering
{
	my ($self, $node, $place, $width, @first) = @_;

	return '' unless @first || $node->{limit};

	my $order = clause('ORDER BY', ', ', map { direction($_) } @first, shuffled(1 .. $width));
	my $count = between(1, 5);

	$self->{loose} = 1;
	return $order unless $node->{limit};
	$self->{optional} = 1 if $place eq 'nested';
	return $order . weighted(7 => " LIMIT $count", 2 => " LIMIT $count OFFSET 1", 1 => " FETCH FIRST $count ROWS WITH TIES");
}

# The other shapes

sub operand
{
	my ($self, $node) = @_;
	my $resume = new_seed();
	my ($sql) = $self->query($node);

	srand $resume;
	return "($sql)";
}

sub set_operation
{
	my ($self, $node, $place) = @_;
	my $operator = pick('UNION ALL', map { ($_, "$_ ALL") } qw(UNION INTERSECT EXCEPT));
	my @sides = map { $self->operand($_) } @{ $node->{inputs} };

	# Whole rows seldom match, so mostly compare less of them.
	if ($operator !~ /UNION/ && chance(75))
	{
		my $list = pick("a, 0 AS b, 'x'::text AS s, 1.0 AS n", "a % 2 AS a, b % 2 AS b, 'x'::text AS s, 1.0 AS n",
			'0 AS a, 0 AS b, s, n');

		@sides = map { "SELECT $list FROM $_ " . $self->alias('t') } @sides;
	}
	$self->{loose} = 1 if $operator ne 'UNION ALL';
	return (join(" $operator ", @sides) . $self->ordering($node, $place, 4), qw(a b s n));
}

sub natural_join
{
	my ($self, $node) = @_;
	my ($left, $right) = map { ($self->item($_))[0] } @{ $node->{inputs} };
	my $join = pick(@JOINS);

	$left = "(SELECT a, b, s FROM $left) " . $self->alias('t');
	$right = '(SELECT a, n FROM ' . $right . ') ' . $self->alias('t');
	return ('SELECT * FROM ' . pick("$left NATURAL $join $right", "$left $join $right USING (a)"), qw(a b s n));
}

# The first rows of each group, mostly by columns that a source has an index on.
sub first_rows
{
	my ($self, $node) = @_;
	my ($from) = $self->item($node->{inputs}[0]);
	my ($key, $by) = @{ pick([qw(a b)], [qw(a b)], [qw(b a)], [qw(b n)], [qw(a s)], [ 's, b', 'a' ]) };
	my $rest = 'a, b, s, n';
	my $first = direction($by);
	my $rank = pick("row_number() OVER (PARTITION BY $key ORDER BY $first, $rest)",
		"rank() OVER (PARTITION BY $key ORDER BY $first)");
	my $bound = pick(qw(< <= =)) . ' ' . between(1, 3);
	my %others = (a => 'count(a) AS a', b => 'sum(b)::bigint AS b', s => 'count(s)::text AS s', n => 'sum(n) AS n');
	my %groups = (%others, $by => pick(qw(min max)) . "($by) AS $by", map { $_ => $_ } split /, /, $key);

	$from .= ' WHERE ' . pick('b <> 1', 's IS NOT NULL') if chance(30);
	$self->{loose} = 1;
	return (
		pick(
			"SELECT DISTINCT ON ($key) $rest FROM $from ORDER BY $key, $first, $rest",
			'SELECT ' . join(', ', @groups{qw(a b s n)}) . " FROM $from GROUP BY $key",
			"SELECT a, r AS b, s, n FROM (SELECT $rest, $rank AS r FROM $from) ranked WHERE r $bound"),
		qw(a b s n));
}

# The first input becomes a CTE, which is joined to itself and which the second may read too.
sub shared_cte
{
	my ($self, $node) = @_;
	my ($cte, $x, $y) = map { $self->alias($_) } qw(c t t);
	my $definition = pick('', '', 'MATERIALIZED ', 'NOT MATERIALIZED ') . $self->operand($node->{inputs}[0]);
	local $self->{reusable} = [ @{ $self->{reusable} }, $cte ];
	my $join = pick(@JOINS);
	my $on = $self->connection(scope_of($x), scope_of($y), 1);

	$self->note('CTE used twice');
	return ("WITH $cte AS $definition SELECT $x.a, $y.b, $x.s, $y.n FROM $cte $x $join $cte $y ON $on UNION ALL "
		  . $self->operand($node->{inputs}[1]), qw(a b s n));
}

# The first input starts a recursion, whose term joins the working table to the second. It ends by
# a depth, by CYCLE, or under UNION because it makes no new values.
sub recursion
{
	my ($self, $node, $place) = @_;
	my ($cte, $w) = map { $self->alias($_) } qw(c t);
	my ($start, $first) = $self->item($node->{inputs}[0]);
	my ($step, $edge) = $self->item($node->{inputs}[1]);
	my $union = pick('UNION', 'UNION ALL');
	my $end = weighted(6 => 'depth', 3 => 'cycle', $union eq 'UNION' ? (12 => 'values') : ());
	my @types = ('int', 'int', 'text', $union eq 'UNION ALL' || chance(15) ? 'numeric' : 'int');
	my %casts = (int => 'bigint', text => 'text', numeric => 'numeric');
	my $working = { int => [ "$w.a", "$w.b" ], text => ["$w.s"] };

	push @{ $working->{ $types[3] } }, "$w.n";
	$self->{loose} = 1 if $union eq 'UNION' && $types[3] eq 'numeric';

	my $both = merged($working, $edge, $edge);
	my @base = map { '(' . $self->expression($first, $_) . ")::$casts{$_}" } @types;
	my @next = map { $end eq 'values' ? column($both, $_) : $self->expression($both, $_) } @types;

	# PostgreSQL's CYCLE fails unless both terms have the same types.
	@next = map { "($next[$_])::$casts{$types[$_]}" } 0 .. 3 if $end eq 'cycle';

	my $join = weighted(9 => 'JOIN', 1 => 'LEFT JOIN');
	my $on = $end eq 'values' ? $self->connection($working, $edge) : $self->equality($working, $edge);
	my @tests = ($end ne 'values' ? "$w.depth < 2" : (), $node->{where} ? $self->predicate($both) : ());
	my $beside = '';

	if (chance(25))
	{
		my ($other, $scope) = $self->item(Random::Tree::leaf());
		my $link = $self->connection(weighted(4 => $edge, 1 => $working), $scope);

		if (chance(50)) { $beside = " LEFT JOIN $other ON $link"; $next[1] = column($scope, 'int') . '::bigint' }
		else { push @tests, pick('', 'NOT ') . "EXISTS (SELECT FROM $other WHERE $link)" }
	}

	# PostgreSQL's planner fails an assertion on DISTINCT with CYCLE.
	my $distinct = $node->{distinct} && $end ne 'cycle' && ($self->{loose} = 1) ? 'DISTINCT ' : '';
	my $working_table = weighted(9 => $cte, 1 => $end eq 'cycle' ? $cte : "(SELECT * FROM $cte WHERE a IS NOT NULL)");
	my $cycle = $end eq 'cycle' ? ' CYCLE ' . pick('a', 's', 'a, b', 's, b, a') . ' SET looped USING path' : '';

	$self->{optional} = 1;
	$self->note("recursive $union");
	return ("WITH RECURSIVE $cte (a, b, s, n, depth) AS (SELECT " . join(', ', @base, 0) . " FROM $start"
		  . clause('WHERE', '', chance(70) ? $self->predicate($first) : ())
		  . " $union SELECT $distinct" . join(', ', @next, $end eq 'values' ? 0 : "$w.depth + 1")
		  . " FROM $working_table $w $join $step ON $on$beside" . clause('WHERE', ' AND ', @tests) . ")$cycle"
		  . ' SELECT a, ' . ($cycle ? 'b + looped::int' : 'b') . " AS b, s, n::numeric FROM $cte"
		  . $self->ordering($node, $place, 4), qw(a b s n));
}

sub constant_rows
{
	my $row = sub {
		'(' . join(', ', map { Random::Sources::value('', $_) } qw(a b s n)) . ')';
	};

	return "SELECT * FROM (VALUES (1, 2, 'x', 1.0), " . join(', ', $row->(), $row->()) . ') v(a, b, s, n)';
}

# Returns a node's query and its column names. $place is "final" for the outermost query, "top" for
# that of an upstream table, and otherwise "nested".
sub query
{
	my ($self, $node, $place) = @_;
	my $shape = $node->{shape};

	srand $node->{seed};
	return (constant_rows(), qw(a b s n)) if $shape eq 'values';
	return ('SELECT a, b, s, n FROM ' . ($self->item($node))[0], qw(a b s n)) if $shape =~ /table|view|materialized/;
	return $self->$shape($node, $place // 'nested');
}

1;
