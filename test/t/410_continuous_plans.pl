# A session keeps circuits and plans between refreshes, but none longer than what it depends on.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('plans',
	conf => "distbucket.max_workers = 0\ndistbucket.full_refresh_fallback = off\nautovacuum = off");
my $reader = session($node);
my $other = session($node);
my $join = 'SELECT a.k, a.v, b.w FROM a JOIN b USING (k)';
my $query;

$other->query('CREATE ROLE alice; CREATE ROLE bob; GRANT CREATE ON SCHEMA public TO alice, bob');

# Refreshes "m" after the change, and returns how many of the circuit's queries that planned.
# The statements that write the table have another context.
sub plans
{
	my ($change) = @_;

	$other->query($change // 'INSERT INTO a SELECT 1, max(v) + 1 FROM a');
	my $offset = -s $node->logfile;
	$reader->query("SET log_planner_stats = on; CALL distbucket.catch_up('m'); RESET log_planner_stats");
	return scalar(() = slurp_file($node->logfile, $offset) =~ /CONTEXT:  refresh of materialized table/g);
}

sub last_run
{
	my ($column) = @_;

	return $other->query("SELECT $column FROM distbucket.refresh_history ORDER BY started_at DESC LIMIT 1");
}

sub is_right
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($other->query('TABLE m ORDER BY 1, 2'), $other->query("SELECT * FROM ($query) q ORDER BY 1, 2"), $name);
}

# Makes Alice's table over two sources, and fills the reader's cache.
sub start_over
{
	my ($definition, $setup) = @_;

	$query = $definition;
	$other->query('DROP MATERIALIZED TABLE IF EXISTS m; DROP TABLE IF EXISTS a, b CASCADE');
	$other->query('CREATE TABLE a (k int, v int); ' . ($setup // 'CREATE TABLE b (k int PRIMARY KEY, w int)'));
	$other->query(<<~"SQL");
		INSERT INTO a VALUES (1, 1); INSERT INTO b VALUES (1, 1), (2, 2); ANALYZE a, b;
		GRANT SELECT, TRIGGER ON a, b TO alice;
		SET ROLE alice; CREATE MATERIALIZED TABLE m REFRESH_MODE = CONTINUOUS AS $query; RESET ROLE
		SQL
	return (map { plans() } 1 .. 3)[0];
}

for my $shape (
	'SELECT k, sum(v) FROM a GROUP BY k',
	'SELECT a.k, a.v, b.w FROM a LEFT JOIN b USING (k)',
	q{SELECT k, v FROM a WHERE v::oid <> '4000000000'},
	'SELECT k, v FROM a ORDER BY v DESC LIMIT 2', $join)
{
	cmp_ok(start_over($shape), '>', 0, "the first refresh plans: $shape");
	is(plans(), 0, 'a later one does not');
	is_right('and is right');
}
is($reader->query("SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'distbucket circuit'"),
	1, 'the circuits of dropped tables are freed');

$other->query('CREATE TABLE unrelated (x int)');
is(plans(), 0, 'DDL on another table leaves the plans alone');
is(plans('INSERT INTO a SELECT 1, g FROM generate_series(1, 20) g'), 1, 'a larger delta gets its own plan');
is(plans('INSERT INTO a SELECT 2, g FROM generate_series(1, 30) g'), 0, 'which serves one of like size');
is(plans(), 0, 'the smaller plan is still there');

start_over($join);
plans('INSERT INTO b SELECT g, g FROM generate_series(3, 5000) g');
is(plans(), 1, 'a source that has grown without ANALYZE is planned for again');
cmp_ok(last_run('rows_read'), '<', 5, 'and no longer read whole');
$other->query('ALTER TABLE b DROP CONSTRAINT b_pkey');
plans();
is_right('an index is dropped');

start_over('SELECT k, sum(v) FROM a GROUP BY k HAVING sum(v) > (SELECT max(w) FROM b)');
$other->query(<<~'SQL');
	DO $$ BEGIN
		EXECUTE (SELECT 'DROP MATERIALIZED VIEW ' || min(oid::regclass::text) FROM pg_class
		         WHERE relname ~ ('^distbucket_' || 'm'::regclass::oid || '_') AND relkind = 'm');
	END $$;
	CALL distbucket.catch_up('m')
	SQL
is(last_run('kind'), 'full', 'another session rebuilds the stores');
plans();
is(last_run('kind'), 'incremental', 'which this one then uses');
is_right('rightly');

my $function = 'CREATE OR REPLACE FUNCTION scaled(x int) RETURNS int IMMUTABLE RETURN x * %d';
$other->query(sprintf $function, 2);
start_over('SELECT k, scaled(v) FROM a');
is(plans(), 0, 'a plan with an inlined function is kept');
$other->query(sprintf $function, 3);
plans() for 1 .. 2;
is_right('until the function is replaced');
$reader->query('BEGIN; ' . sprintf($function, 4)
	  . "; CALL distbucket.catch_up('m'); INSERT INTO a VALUES (1, 50); CALL distbucket.catch_up('m'); ROLLBACK");
plans();
is_right('or that is rolled back');
is(last_run('kind'), 'incremental', 'which needs no full refresh');

$other->query('CREATE DOMAIN small AS int');
start_over('SELECT k, (v::small)::int AS v FROM a');
$other->query('ALTER DOMAIN small ADD CHECK (VALUE < 100); INSERT INTO a VALUES (1, 100)');
like($reader->try("CALL distbucket.catch_up('m')"), qr/violates check constraint/, "a domain's new constraint");

start_over($join);
$other->query('REVOKE SELECT ON b FROM alice');
like($reader->try("CALL distbucket.catch_up('m')"), qr/permission denied for table b/, 'a revoked privilege');
start_over($join);
$other->query('ALTER TABLE b ENABLE ROW LEVEL SECURITY');
plans();
is($other->query('SELECT count(*) FROM m'), 0, 'row security');
start_over($join);
$other->query('ALTER TABLE m OWNER TO bob');
like($reader->try("CALL distbucket.catch_up('m')"), qr/permission denied for table/, 'a new owner');

start_over($join, <<~'SQL');
	CREATE TABLE b (k int, w int) PARTITION BY LIST (k);
	CREATE TABLE b1 PARTITION OF b FOR VALUES IN (1, 2)
	SQL
is(plans(), 0, 'a plan on partitions is kept');
$other->query(<<~'SQL');
	CREATE TABLE b3 AS SELECT 3 AS k, 3 AS w;
	ALTER TABLE b ATTACH PARTITION b3 FOR VALUES IN (3);
	CALL distbucket.catch_up('m')
	SQL
plans('INSERT INTO a VALUES (3, 0)');
is(last_run('kind'), 'incremental', 'until one is attached');
is_right('whose rows are then joined');

# The table's own settings apply, whatever the session's are. A locale is not among those.
$other->query("SET timezone = 'UTC'");
start_over('SELECT k, to_timestamp(v)::text AS v FROM a');
$reader->query("SET timezone = 'Asia/Tokyo'");
is(plans(), 0, "a session's time zone leaves the plans alone");
is_right('and the rows');
$reader->query("SET work_mem = '1MB'");
is(plans(), 1, 'another work_mem gets its own plan');
$other->query("ALTER SYSTEM SET lc_monetary = 'POSIX'");
$node->reload;
$node->poll_query_until('postgres', "SELECT current_setting('lc_monetary') = 'POSIX'") or BAIL_OUT('no reload');
plans();
is(last_run('kind'), 'full', "the server's new locale makes another circuit");

# The planner folds repeat() into a constant. A circuit keeps 16 MB of plans, and a session 64 MB of circuits.
my $heavy = q{SELECT k, v FROM a WHERE v::text <> repeat('x', %d * 1000 * 1000)};
start_over(sprintf $heavy, 20);
is(plans(), 1, 'a plan that is too large is not kept');
is_right('but is run');
start_over(sprintf $heavy, 14);
is(plans(), 0, 'a smaller one is kept');
plans('INSERT INTO a SELECT 1, g FROM generate_series(1, 20) g');
is(plans(), 1, 'until another needs its room');
$other->query("CREATE MATERIALIZED TABLE heavy$_ REFRESH_MODE = CONTINUOUS AS $query") for 1 .. 5;
plans();
$reader->query("CALL distbucket.catch_up('heavy$_')") for 1 .. 5;
is($reader->query("SELECT count(*) FROM pg_backend_memory_contexts WHERE name = 'distbucket circuit'"),
	4, 'only so many circuits are kept');
is(plans(), 1, 'and the one that was unused the longest has gone');
is_right('which does its table no harm');

# Each layer has two tables, which read both of the layer before. So 1,024 paths lead to the last one.
$other->query('CREATE TABLE x0 AS SELECT 1 AS v; CREATE TABLE y0 AS SELECT 1 AS v');
for my $layer (1 .. 10)
{
	my $below = $layer - 1;

	$other->query("CREATE MATERIALIZED TABLE $_$layer REFRESH_MODE = CONTINUOUS AS "
		  . "SELECT greatest(x.v, y.v) AS v FROM x$below x, y$below y")
	  for qw(x y);
}
my $scans = <<~'SQL';
	SELECT sum(pg_stat_get_xact_numscans(oid)) FROM pg_class WHERE relnamespace = 'distbucket'::regnamespace
	SQL
my ($before, $after, $value) = split /\n/,
  $reader->query("UPDATE x0 SET v = 2; BEGIN; $scans; CALL distbucket.catch_up('x10'); $scans; TABLE x10; COMMIT");
is($value, 2, 'a change passes through ten layers of diamonds');
cmp_ok($after - $before, '<', 1024, "whose tables' state is not read for each path");
cmp_ok($after - $before, '>=', 19, 'but for each table');
is($other->query(<<~'SQL'), '19|19', 'and each table upstream is refreshed once');
	SELECT count(*), count(DISTINCT table_name) FROM distbucket.refresh_history
	WHERE started_at > (SELECT min(started_at) FROM distbucket.refresh_history WHERE table_name = 'y10'::regclass)
	SQL

$_->close for $reader, $other;
done_testing();
