# Small source tables, rich in nulls and duplicates, and random changes to them.
#
# All have the same columns. A change succeeds whichever rows and earlier changes are left out,
# so that a failing case can be shrunk.
package Random::Sources;

use strict;
use warnings;

use Random::Choice;

my $REST = 's text, n numeric, at timestamptz, tags int[], doc jsonb';
my %KEYED = (keyed => 1, strict => 1);
my %DEFINITIONS = (
	keyed => "CREATE TABLE keyed (id int PRIMARY KEY, a int, b int, $REST);\nCREATE INDEX ON keyed (a, b);\nCREATE INDEX ON keyed (b, n);",
	strict => "CREATE TABLE strict (id bigint PRIMARY KEY, a int NOT NULL, b int NOT NULL, $REST);",
	keyless => "CREATE TABLE keyless (id int, a int, b int, $REST);"
	  . join('', map { "\nCREATE INDEX ON keyless ($_);" } 'b, a', 'a, s DESC', 's, b, id'),
	spread => "CREATE TABLE spread (id int, a int, b int, $REST) DISTRIBUTED BY (a) INTO 2 BUCKETS;",
	parted => <<~"SQL" =~ s/\n\z//r);
		CREATE TABLE parted (id int, a int, b int, $REST) PARTITION BY LIST (b);
		CREATE TABLE parted_low PARTITION OF parted FOR VALUES IN (0, 1);
		CREATE TABLE parted_rest (gone int, $REST, b int, a int, id int);
		ALTER TABLE parted_rest DROP gone;
		ALTER TABLE parted ATTACH PARTITION parted_rest DEFAULT;
		CREATE INDEX ON parted (a, b);
		SQL

sub names
{
	my @names = sort keys %DEFINITIONS;

	return @names;
}

sub any_name
{
	return weighted(6 => 'keyed', 3 => 'strict', 7 => 'keyless', 2 => 'spread', 2 => 'parted');
}

sub has_key
{
	my ($table) = @_;

	return $KEYED{$table};
}

sub definition
{
	my ($table) = @_;

	return $DEFINITIONS{$table};
}

sub new
{
	my ($class) = @_;

	return bless { last_id => { map { $_ => 1 } names() } }, $class;
}

sub value
{
	my ($table, $column) = @_;

	return 'NULL' if chance(20) && !($table eq 'strict' && $column =~ /^[ab]$/);
	return between(0, 3) if $column =~ /^[ab]$/;
	return pick(q{'x'}, q{'x'}, q{'y'}, q{'X'}, q{''}) if $column eq 's';
	return pick(q{'{}'}, q{'{1}'}, q{'{1,1}'}, q{'{2,NULL,0}'}) if $column eq 'tags';
	return pick(q{'{}'}, q{'{"x": 1}'}, q{'{"x": 2, "y": null}'}) if $column eq 'doc';
	return sprintf q{'2030-03-%d %02d:00+00'}, between(30, 31), pick(0, 12, 23) if $column eq 'at';
	return pick(q{'NaN'}, q{'Infinity'}, q{'-Infinity'}, '1e20') if chance(12);
	return pick(qw(0 1 1.0 1.00 2 2.50 -1.5));
}

sub new_id
{
	my ($self, $table) = @_;

	return ++$self->{last_id}{$table};
}

sub old_id
{
	my ($self, $table) = @_;

	return between(1, $self->{last_id}{$table});
}

sub row
{
	my ($table, $id) = @_;

	return '(' . join(', ', $id, map { value($table, $_) } qw(a b s n at tags doc)) . ')';
}

sub insert
{
	my ($self, $table) = @_;
	my @rows = (row($table, $self->new_id($table))) x (!$KEYED{$table} && chance(25) ? 2 : 1);

	return "INSERT INTO $table VALUES " . join(', ', @rows) . ';';
}

sub condition
{
	my ($self, $table) = @_;

	return weighted(
		8 => 'id = ' . $self->old_id($table),
		4 => 'id % 4 = ' . between(0, 3),
		4 => pick(qw(a b)) . ' = ' . between(0, 3),
		2 => pick(qw(a b s n)) . ' IS NULL',
		0.5 => 'true');
}

sub assignment
{
	my ($table, $column) = @_;

	return "$column = ($column + 1) % 4" if $column =~ /^[ab]$/ && chance(30);
	return "$column = $column" if chance(5);
	return 'n = n * 1.0' if $column eq 'n' && chance(20);
	return "$column = " . value($table, $column);
}

sub update
{
	my ($self, $table) = @_;
	my @columns = some(between(1, 3), qw(a b s n), pick(qw(at tags doc)));
	my $list = join ', ', map { assignment($table, $_) } @columns;

	return "UPDATE $table SET $list WHERE " . $self->condition($table) . ';';
}

# One statement, or a few inserts.
sub change
{
	my ($self, $table) = @_;
	my $id = $self->old_id($table);
	my $row = row($table, $id);

	return weighted(
		8 => sub { map { $self->insert($table) } 1 .. between(1, 2) },
		8 => sub { $self->update($table) },
		6 => sub { "DELETE FROM $table WHERE " . $self->condition($table) . ';' },
		1 => sub { "UPDATE $table SET id = " . $self->new_id($table) . " WHERE id = $id;" },
		1 => "WITH gone AS (DELETE FROM $table WHERE id = $id RETURNING *) INSERT INTO $table TABLE gone;",
		$KEYED{$table}
		? (2 => "INSERT INTO $table VALUES $row ON CONFLICT (id) DO UPDATE SET a = excluded.a, n = excluded.n;")
		: (
			1 => "INSERT INTO $table SELECT * FROM $table WHERE id = $id;",
			2 => "DELETE FROM $table WHERE (tableoid, ctid) = "
			  . "(SELECT tableoid, ctid FROM $table t ORDER BY id < $id, t::text LIMIT 1);"));
}

# Statements that change several of the tables, or, if $sparse, one or two.
sub changes
{
	my ($self, $sparse) = @_;
	my @tables = $sparse ? some(between(1, 2), names()) : map { ($_) x between(0, 3) } names();

	return map { $self->change($_) } shuffled(@tables);
}

# The statements that fill the tables at first.
sub contents
{
	my ($self) = @_;

	return map { $self->insert($_) } map { ($_) x (chance(4) ? 0 : between(5, 9)) } names();
}

sub redistribution
{
	my $scheme = pick('HASH (b)', 'HASH (s, a)', 'RANGE (a)', 'ROUND ROBIN');

	return pick(
		"ALTER TABLE spread MODIFY DISTRIBUTION BY $scheme INTO 3 BUCKETS;",
		"ALTER TABLE keyless ADD DISTRIBUTION BY $scheme INTO 2 BUCKETS;",
		'ALTER TABLE keyed ADD DISTRIBUTION BY (id) INTO 2 BUCKETS;',
		'ALTER TABLE spread DROP DISTRIBUTION;');
}

1;
