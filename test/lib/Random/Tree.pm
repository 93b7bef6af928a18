# The outline of a random query, which Random::Query turns into SQL.
#
# A node has a shape, a seed for its details, the nodes that it reads ("inputs") and those that it
# uses in subquery expressions ("probes"). Every node gives the same four columns, so any node can
# stand in for any other: that is how shapes nest freely, and how a failing query is shrunk.
package Random::Tree;

use strict;
use warnings;

use Random::Choice;
use Random::Sources;

my @CLAUSES = qw(where expand group window distinct limit);

sub leaf
{
	my %node = (seed => new_seed(), inputs => [], probes => []);

	return { %node, shape => 'values' } if chance(4);
	return { %node, shape => 'table', table => Random::Sources::any_name() };
}

# A tree of at most $depth levels above at most $leaves tables.
sub grow
{
	my ($depth, $leaves, $top) = @_;

	return leaf() if !$top && ($depth == 0 || chance(35));

	my $shape = weighted(
		70 => 'block',
		8 => 'first_rows',
		$leaves > 1 ? (13 => 'set_operation', 4 => 'natural_join', 4 => 'shared_cte', 9 => 'recursion') : (),
		$top ? () : (6 => 'view', 6 => 'materialized'));
	my ($inputs, $probes) = (2, 0);

	$inputs = 1 if $shape =~ /view|materialized|first_rows/;
	if ($shape eq 'block')
	{
		$inputs = weighted(11 => 1, $leaves > 1 ? (7 => 2) : (), $leaves > 2 ? (2 => 3) : ());
		$probes = weighted(14 => 0, $leaves > $inputs ? (5 => 1) : (), $leaves > $inputs + 1 ? (1 => 2) : ());
	}

	my @shares = (1) x ($inputs + $probes);
	$shares[ rand @shares ]++ for @shares + 1 .. $leaves;
	my @children = map { grow($depth - 1, $_, $inputs + $probes == 1 && $shape ne 'block') } @shares;

	return {
		shape => $shape,
		seed => new_seed(),
		inputs => [ splice @children, 0, $inputs ],
		probes => \@children,
		where => chance(35),
		expand => chance(8),
		group => chance(38),
		window => chance(13),
		distinct => chance(14),
		limit => chance($top ? 10 : 1.5)
	};
}

# The trees that are one step simpler than this one, the boldest steps first.
sub simpler
{
	my ($node) = @_;
	my @trees = (@{ $node->{inputs} }, @{ $node->{probes} });

	return $node->{table} && $node->{table} eq 'keyless' ? () : { %$node, shape => 'table', table => 'keyless' }
	  unless @trees;
	push @trees, map { +{ %$node, $_ => 0 } } grep { $node->{$_} } @CLAUSES;
	for my $list (qw(inputs probes))
	{
		my @children = @{ $node->{$list} };
		my $may_drop = $node->{shape} eq 'block' && ($list eq 'probes' || @children > 1);

		for my $i (0 .. $#children)
		{
			push @trees, map { +{ %$node, $list => [ @children[ 0 .. $i - 1 ], @$_, @children[ $i + 1 .. $#children ] ] } }
			  $may_drop ? [] : (), map { [$_] } simpler($children[$i]);
		}
	}
	return @trees;
}

1;
