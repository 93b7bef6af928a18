# 'source.follow-names': a materialized table reads the relation that takes its source's name.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('follow', conf => "autovacuum = off\nmax_prepared_transactions = 1");
my $follows = q{WITH ('source.follow-names' = 'true') FRESHNESS = INTERVAL '1' DAY REFRESH_MODE =};
my $swap = 'ALTER TABLE orders RENAME TO retired; ALTER TABLE next RENAME TO orders';
my $session = session($node);
my $cases = 0;

sub sql { return $session->query(shift) }

# Returns the error of the statements, which run in a transaction that is rolled back.
sub error_of
{
	my $error = $session->try('BEGIN; ' . shift);

	sql('ROLLBACK');
	return $error;
}

# Returns a table's rows once the workers have brought it up to date.
sub rows
{
	my $table = shift // 'total';

	return sql("SELECT distbucket.wait_for('$table', '2 minutes'); TABLE $table") =~ s/^t\n//r;
}

# Starts a case in a schema of its own. The sum is 1 in "orders", and 20 in "next".
sub start_case
{
	my $query = shift // 'SELECT sum(n) FROM orders';
	my $schema = 'case_' . ++$cases;

	sql(<<~"SQL");
		SET client_min_messages = warning;
		CREATE SCHEMA $schema; GRANT ALL ON SCHEMA $schema TO PUBLIC; SET search_path = $schema;
		CREATE TABLE orders AS SELECT 7 AS id, 1 AS n;
		CREATE TABLE next AS SELECT 'x' AS more, 20 AS n, 8 AS id;
		CREATE VIEW staged WITH (security_barrier) AS SELECT n FROM orders;
		CREATE MATERIALIZED TABLE total $follows CONTINUOUS AS $query;
		SQL
	return $schema;
}

start_case();
sql(<<~"SQL");
	CREATE MATERIALIZED TABLE in_full $follows FULL AS
	    WITH orders AS (SELECT n FROM orders) SELECT n + (SELECT max(n) FROM case_1.orders) FROM orders;
	CREATE MATERIALIZED TABLE downstream $follows CONTINUOUS AS SELECT sum + 1 FROM total;
	CREATE MATERIALIZED TABLE stays AS SELECT n FROM orders;
	SQL
my $identity = q{SELECT 'total'::regclass::oid; SHOW CREATE MATERIALIZED TABLE total};
my $before = sql($identity);
sql("BEGIN; $swap; COMMIT");
is(sql($identity), $before, 'a swap leaves the OID and the definition as they were');
is(join(' ', map { rows($_) } qw(downstream total in_full stays)), '21 20 40 1', 'only tables with the property follow');
sql('DROP TABLE retired CASCADE; INSERT INTO orders (n) VALUES (3)');
is(rows(), 23, 'the old source can be dropped');
is(sql(q{SELECT kind FROM distbucket.refresh_history WHERE table_name = 'total'::regclass ORDER BY started_at DESC LIMIT 1}),
	'incremental', 'and the new one is captured');
sql(<<~"SQL");
	BEGIN; ALTER MATERIALIZED TABLE total RENAME TO former;
	CREATE MATERIALIZED TABLE total $follows FULL AS SELECT 2 * sum(n) AS sum FROM orders;
	DROP TABLE former CASCADE; COMMIT
	SQL
is(rows('downstream'), 47, 'a materialized table is swapped like any source');

my $dump = PostgreSQL::Test::Utils::tempdir() . '/dump';
$node->safe_psql('postgres', 'CREATE DATABASE restored');
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
$node->command_ok([ 'pg_restore', '-e', '-d', 'restored', $dump ], 'restore');
$node->safe_psql('restored', "SET search_path = case_1; CREATE TABLE next AS SELECT 5 AS n; BEGIN; $swap; COMMIT; DROP TABLE retired");
wait_for($node, 'TABLE case_1.total', 10, dbname => 'restored', name => 'a restored table follows, without being asked');

for (
	[ 'a new table', 'ALTER TABLE orders RENAME TO retired; CREATE TABLE orders (n int); INSERT INTO orders VALUES (5)', 5 ],
	[ 'a distributed table', 'ALTER TABLE orders RENAME TO retired; CREATE TABLE orders DISTRIBUTED BY (n) INTO 2 AS TABLE next', 20 ],
	[ 'a view of the old source', 'ALTER TABLE orders RENAME TO base; CREATE VIEW orders AS SELECT n + 1 AS n FROM base', 2 ],
	[ 'SET SCHEMA', 'ALTER TABLE orders SET SCHEMA public; ALTER TABLE next RENAME TO orders; DROP TABLE public.orders CASCADE', 20 ],
	[ 'an exchange of names', "$swap; ALTER TABLE retired RENAME TO next", 20 ],
	[ 'a name held in passing', 'ALTER TABLE orders RENAME TO a; ALTER TABLE a RENAME TO b; ALTER TABLE next RENAME TO a', 1 ],
	[ 'two transactions', 'ALTER TABLE orders RENAME TO retired; COMMIT; BEGIN; ALTER TABLE next RENAME TO orders', 1 ],
	[ 'a swap that is rolled back', "SAVEPOINT s; $swap; ROLLBACK TO s; CREATE TABLE other ()", 1 ],
	[   'a second try', 'SAVEPOINT r; ALTER TABLE orders RENAME TO retired; RELEASE r; SAVEPOINT s; CREATE TABLE orders (n int);'
		  . 'ROLLBACK TO s; ALTER TABLE next RENAME TO orders', 20 ],
	[ 'a prepared transaction', "$swap; PREPARE TRANSACTION 'p'; COMMIT PREPARED 'p'; BEGIN", 20 ])
{
	my ($name, $statements, $expected) = @$_;

	start_case();
	sql("BEGIN; $statements; COMMIT");
	is(rows(), $expected, $name);
}

start_case('SELECT max(coalesce(n, 0::bigint)) FROM orders');
sql("ALTER TABLE next ALTER n TYPE numeric USING 0.5; CREATE MATERIALIZED TABLE above $follows FULL AS TABLE total; BEGIN; $swap; COMMIT");
is(rows('above'), 0.5, 'another type is carried down the chain, with no cast left over from the old one');

start_case();
sql(<<~"SQL");
	CREATE MATERIALIZED TABLE listed (n numeric(5, 1), id int) $follows CONTINUOUS AS SELECT id, n FROM orders;
	CREATE MATERIALIZED TABLE renamed $follows CONTINUOUS AS SELECT n FROM orders UNION SELECT n FROM orders;
	ALTER TABLE renamed RENAME n TO m;
	BEGIN; $swap; COMMIT
	SQL
is(rows('listed') . ' ' . rows('renamed') . ' ' . sql('SELECT m FROM renamed'), '20.0|8 20 20', 'declared and renamed columns stay as they are');

start_case('SELECT id, sum(n) FROM orders GROUP BY id');
sql("ALTER MATERIALIZED TABLE total SET FROZEN WHERE (id < 8); ALTER TABLE next ALTER id TYPE bigint; BEGIN; $swap; COMMIT");
is(join(' ', sort split /\n/, rows()), '7|1 8|20', 'frozen rows outlive the old source');

start_case('SELECT sum(n) FROM staged');
sql("BEGIN; $swap; COMMIT; DROP TABLE retired CASCADE");
is(rows(), 20, 'a view between the table and its source follows too');
is(sql(q{SELECT reloptions FROM pg_class WHERE oid = 'staged'::regclass}), '{security_barrier=true}', 'and keeps its options');
sql('BEGIN; ALTER VIEW staged RENAME TO retired; CREATE VIEW staged AS SELECT id AS n FROM orders; COMMIT; DROP VIEW retired CASCADE');
is(rows(), 8, 'a view is swapped like a table');

my $full_runs = q{SELECT count(*) FROM distbucket.refresh_history WHERE table_name = 'total'::regclass AND kind = 'full'};
my $again = 'BEGIN; ALTER VIEW staged RENAME TO retired; CREATE VIEW staged AS SELECT id AS n FROM orders; COMMIT; DROP VIEW retired CASCADE';
$before = sql($full_runs);
sql("INSERT INTO orders (id) VALUES (100); $again");
is(rows() . ' ' . sql($full_runs), "108 $before", 'a view that is created as it was costs no full refresh');
sql("BEGIN; CREATE OR REPLACE VIEW staged AS SELECT -id AS n FROM orders;" . $again =~ s/BEGIN;//r =~ s/id AS n/-id AS n/r);
is(rows(), -108, 'unless one was due already');

my $refused = qr/"orders" cannot replace the source of materialized table "total"\nDETAIL: /;
for (
	[ 'SELECT sum(n) FROM orders', 'ALTER TABLE next DROP n', qr/column \S*n"? does not exist/ ],
	[ 'SELECT sum(n) FROM orders', 'ALTER TABLE next ALTER n TYPE text', qr/function sum\(text\) does not exist/ ],
	[ 'SELECT sum(b) FROM orders o (a, b)', '', qr/column aliases/ ],
	[ 'SELECT sum(n) FROM orders JOIN next USING (n)', '', qr/reads both/ ],
	[ q{SELECT sum(n) FROM orders WHERE 'orders'::regclass IS NOT NULL}, '', qr/the OID of "retired"/ ],
	[ 'SELECT sum(n) FROM orders', 'DROP TABLE next; CREATE VIEW next AS SELECT sum::int AS n FROM total', qr/depend on itself/ ])
{
	my ($query, $change, $cause) = @$_;

	start_case($query);
	like(error_of("$change; $swap"), qr/$refused.*$cause/, "refused: $cause");
}
like(error_of(q{ALTER MATERIALIZED TABLE total SET ('source.follow-names' = 'maybe')}), qr/'true' or 'false'/, 'the property is a boolean');
like(error_of(q{ALTER TABLE orders SET ('source.follow-names' = 'true')}), qr/Only a materialized table/, 'of a materialized table');

# This is "coalesce(n, 0::bigint)" as a restore leaves it.
start_case('SELECT coalesce(n::bigint, 0::bigint) AS n FROM orders');
like(error_of("ALTER TABLE next ALTER n TYPE numeric; $swap"), qr/$refused.*redundant cast to bigint/, 'a spelled-out cast does not come to round');
sql("BEGIN; ALTER TABLE next ALTER n TYPE smallint; $swap; COMMIT");
is(rows(), 20, 'but may stay without effect');

# A loader owns the sources, and an analyst the materialized table.
start_case();
sql(<<~'SQL');
	CREATE ROLE loader; CREATE ROLE analyst;
	ALTER TABLE orders OWNER TO loader; ALTER TABLE next OWNER TO loader; ALTER VIEW staged OWNER TO loader;
	GRANT SELECT, TRIGGER ON orders, staged TO analyst; ALTER TABLE total OWNER TO analyst;
	SQL
my $grant = 'GRANT SELECT, TRIGGER ON next TO analyst';
like(error_of("SET ROLE loader; DROP TABLE next; CREATE VIEW next AS SELECT 1 AS n; $grant; $swap"),
	qr/$refused.*owner can put a view/, 'another role cannot bring in a view');
like(error_of("SET ROLE loader; CREATE DOMAIN own AS int; ALTER TABLE next ALTER n TYPE own; $grant; $swap"),
	qr/$refused.*column "n" another type/, 'or a type');
like(error_of($swap), qr/$refused.*"analyst" must be granted SELECT/, 'a swap gives the owner no privilege');
sql("BEGIN; SET LOCAL ROLE loader; $grant; $swap; COMMIT");
is(rows(), 20, 'another role can swap a table that the owner may read');
sql('CREATE OR REPLACE VIEW staged AS SELECT n FROM orders; ALTER MATERIALIZED TABLE total AS SELECT sum(n) FROM staged');
like(($node->psql('postgres', "SET search_path = case_$cases; BEGIN; ALTER TABLE orders RENAME TO a; CREATE TABLE orders (n int); COMMIT"))[2],
	qr/WARNING: .* still reads "a"\nDETAIL: .*"staged", which has another owner/, q{another owner's view is not changed});
is(rows(), 20, 'and goes on reading the old source');

# These would hold the table or the view, and wait for the source, if the rename locked only that.
for ([ 'ALTER MATERIALIZED TABLE total REFRESH; TABLE total', 'a refresh' ], [ 'TABLE staged', 'a query on a view' ])
{
	my ($statement, $name) = @$_;
	my $schema = start_case('SELECT sum(n) FROM staged');
	my $other = session($node);

	sql('BEGIN; ALTER TABLE orders RENAME TO retired');
	$other->send("SET search_path = $schema; $statement");
	wait_for($node, 'SELECT count(*) = 1 FROM pg_locks WHERE NOT granted AND pid = ' . $other->pid, name => "$name waits");
	sql('ALTER TABLE next RENAME TO orders; COMMIT');
	is($other->finish, 20, 'and reads the new source');
	$other->close;
}

$session->close;
done_testing();
