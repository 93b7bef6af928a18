# Parse time is linear: a string of statements -> one that is eight times as long.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

my %units = (
	'our statements' => 'CREATE TABLE t (id int) DISTRIBUTED BY (id) INTO 4;',
	'ours beside BEGIN ATOMIC' => 'DESC t; CREATE FUNCTION f() RETURNS int BEGIN ATOMIC SELECT 1; END;',
	'ours with "(" and "/*" in names and comments' => "DESC [(] // data/*.csv\n;");

# The whole string is parsed before its first statement fails.
sub parse_time
{
	my ($unit, $count) = @_;

	return 1000 * sql(<<~"SQL");
		CREATE FUNCTION pg_temp.parse_time(statements text) RETURNS numeric LANGUAGE plpgsql AS \$\$
		DECLARE
		    start timestamptz := clock_timestamp();
		BEGIN
		    EXECUTE statements;
		EXCEPTION WHEN division_by_zero THEN
		    RETURN extract(epoch FROM clock_timestamp() - start);
		END \$\$;
		SELECT pg_temp.parse_time('SELECT 1 / 0;' || repeat('$unit', $count))
		SQL
}

my $count = $ENV{BENCH_STATEMENTS} // 5000;
for my $name (sort keys %units)
{
	report "Parse 8x: $name", 'ms',
	  compare(sub { parse_time($units{$name}, $count) }, sub { parse_time($units{$name}, 8 * $count) }), 'at most 12';
}
