# A dump made with the parser hook on needs none to be restored, and names and text in it stay text.
use strict;
use warnings;

use Distbucket;
use EveryKind;
use PostgreSQL::Test::Utils;
use Test::More;

my $hooked = start_node('hooked');
my $unhooked = start_node('unhooked', extension => 0,
	conf => "distbucket.extended_syntax = off\ndistbucket.full_refresh_fallback = off");
my $dump = $hooked->basedir . '/dump';

fill($hooked);
my $picture = picture($hooked);
is($hooked->safe_psql('postgres', <<~'SQL'), 't|t|t', 'quotes, semicolons and newlines are kept as they were given');
	SELECT obj_description(table_name) = E'''; DROP TABLE plain; --\n\\',
	       distbucket.iceberg_metadata('iceberg') #> '{iceberg,properties}' = '{"'';\n": "\"; --\n"}',
	       (SELECT count(*) = 4 FROM distbucket.buckets b WHERE b.table_name = m.table_name AND partition ~ 'DROP TABLE plain; --')
	FROM distbucket.materialized_tables m JOIN pg_class ON oid = table_name WHERE relname = E'''"; DROP TABLE plain; --\n\\'
	SQL
$hooked->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'dumps');
$hooked->stop;

like(($unhooked->psql('postgres', 'SHOW MATERIALIZED TABLES'))[2], qr/syntax error/, 'the other server has no hook');
$unhooked->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', $dump, 'postgres' ], 'restores');
is_deeply(picture($unhooked), $picture, 'definitions, ids and rows are as they were');
goes_on_working($unhooked, 'without the hook');

done_testing();
