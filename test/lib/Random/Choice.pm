# Random choices. All come from Perl's rand, which gives one sequence per seed on every platform.
package Random::Choice;

use strict;
use warnings;

use Exporter 'import';
use List::Util qw(pairs sum);

our @EXPORT = qw(between chance pick weighted shuffled some new_seed);

sub between
{
	my ($low, $high) = @_;

	return $low + int rand($high - $low + 1);
}

sub chance
{
	my ($percent) = @_;

	return rand(100) < $percent;
}

# One of the choices. One that is a function is called, so it costs nothing unless chosen.
sub pick
{
	my @choices = @_;
	my $choice = $choices[ rand @choices ];

	return ref $choice eq 'CODE' ? $choice->() : $choice;
}

# As pick, from a list of weight => choice.
sub weighted
{
	my @list = @_;
	my @pairs = pairs @list;
	my $rest = rand sum map { $_->[0] } @pairs;

	shift @pairs while @pairs > 1 && ($rest -= $pairs[0][0]) >= 0;
	return pick($pairs[0][1]);
}

sub shuffled
{
	my @rest = @_;

	return map { splice @rest, rand @rest, 1 } 0 .. $#rest;
}

# Up to $count different choices.
sub some
{
	my ($count, @choices) = @_;

	return grep { defined } (shuffled(@choices))[ 0 .. $count - 1 ];
}

sub new_seed
{
	return between(1, 2**31 - 1);
}

1;
