# Buckets on other servers: where they go, what the plans do, and what stays enforced.
use strict;
use warnings;

use Distbucket;
use Servers;
use Test::More;

my ($main, $east, $west) = start_servers(qw(east west));
my $db = session($main);

sub plan_of
{
	my ($sql) = @_;

	return $db->query("EXPLAIN (VERBOSE, COSTS OFF) $sql");
}

sub count_of
{
	my ($text, $pattern) = @_;

	return scalar(() = $text =~ /$pattern/g);
}

$db->query(<<'SQL');
CREATE TABLE orders (id bigint PRIMARY KEY, ds text NOT NULL, amount numeric CHECK (amount >= 0))
    DISTRIBUTED BY (id) INTO 4;
CREATE INDEX by_day ON orders (ds);
CREATE TABLE items (id bigint, n int) DISTRIBUTED BY (id) INTO 4;
INSERT INTO orders SELECT i, 'd' || i % 7, i % 10 FROM generate_series(1, 4000) i;
INSERT INTO items SELECT 1 + i % 4000, i FROM generate_series(1, 8000) i;
CREATE TABLE plain_orders AS TABLE orders;
CREATE TABLE plain_items AS TABLE items;
SQL

# Placement
$db->query("CALL distbucket.move_bucket('orders', 3, 'east')");
like($db->messages, qr/"orders_pkey" is now enforced by each bucket alone.*ON CONFLICT/s, 'the user is told');
is(places($db, 'orders'), '- - - east', 'one bucket moves');
is( $east->safe_psql('postgres', 'SELECT count(*) FROM pg_stat_user_indexes'), 2, 'with its indexes');
$db->query("CALL distbucket.spread('orders', ARRAY['east', 'west'])");
is(places($db, 'orders'), 'east west west east', 'spread leaves it there');
$db->query("CALL distbucket.spread('orders', ARRAY['east', 'west', NULL])");
is(places($db, 'orders'), 'east west - east', 'a third server takes one bucket, and no other moves');
is($db->query("SELECT sum(rows), min(bytes) > 0 FROM distbucket.buckets WHERE table_name = 'orders'::regclass"),
	'4000|t', 'each has its size');
is(tables_on($east, $west), '2 1', 'the old copy is gone');
$db->query("CALL distbucket.spread('orders', ARRAY['west'])");
is(tables_on($east, $west), '0 4', 'a server that is not listed is emptied');
is(contents($db, 'orders'), contents($db, 'plain_orders'), 'the rows are the same');
$db->query("CALL distbucket.spread('orders', NULL)");
is(places($db, 'orders') . ', ' . tables_on($east, $west), '- - - -, 0 0', 'all come home');
is(contents($db, 'orders'), contents($db, 'plain_orders'), 'with the same rows');
is($db->try("INSERT INTO orders VALUES (1, 'x', 1) ON CONFLICT (id) DO NOTHING"), '', 'and ON CONFLICT works again');

# Plans
$db->query("CALL distbucket.spread('$_', '{east, west}')") for qw(orders items);
is(places($db, 'orders'), places($db, 'items'), 'tables that start alike end alike');
my $plan = plan_of('SELECT * FROM orders WHERE id = 7');
is(count_of($plan, 'Remote SQL: .* WHERE \(\(id = 7\)\)') . count_of($plan, 'Scan'), 11, 'a lookup asks one server');
is(count_of(plan_of('SELECT * FROM orders'), 'Async Foreign Scan'), 4, 'scans are asynchronous');
$db->query('INSERT INTO items SELECT 7, -generate_series(1, 2000)');
my ($holder, $copy) = split /\|/, $db->query(<<'SQL');
SELECT server, substr(ftoptions[2], length('table_name=') + 1)
FROM distbucket.buckets JOIN pg_foreign_table ON ftrelid = relation
WHERE relation = (SELECT tableoid FROM items WHERE id = 7 LIMIT 1)
SQL
is(($holder eq 'east' ? $east : $west)->safe_psql('postgres', "SELECT count(*), count(DISTINCT cmin::text) FROM $copy WHERE n < 0"),
	'2000|2', 'inserts arrive in batches');
$db->query('DELETE FROM items WHERE n < 0');

my %queries = (
	'SELECT o.id, amount, n FROM %sorders o JOIN %sitems i USING (id)' => 'INNER JOIN',
	'SELECT id, sum(n) FROM %sitems GROUP BY id HAVING sum(n) > 11000' => 'GROUP BY',
	'SELECT id, sum(n * amount) FROM %sorders JOIN %sitems USING (id) GROUP BY id' => 'INNER JOIN.*GROUP BY');
for my $template (sort keys %queries)
{
	my ($spread, $plain) = map { $template =~ s/%s/$_/gr } '', 'plain_';

	$plan = plan_of($spread);
	is(count_of($plan, "Remote SQL: .*$queries{$template}"), 4, "runs on the servers: $spread") or diag $plan;
	is(contents($db, "($spread)"), contents($db, "($plain)"), 'with the right result');
}
is(count_of(plan_of('UPDATE orders SET amount = amount + 1'), 'Remote SQL: UPDATE .* \+ 1'), 4, 'so does an UPDATE');

# What stays enforced
fails($db, "INSERT INTO orders VALUES (1, 'x', 1)", qr/duplicate key value violates unique constraint "orders_pkey"/);
fails($db, "INSERT INTO orders VALUES (0, 'x', -1)", qr/violates check constraint "orders_amount_check"/);
fails($db, 'INSERT INTO orders VALUES (0, NULL, 1)', qr/violates not-null constraint/);
fails($db, "INSERT INTO orders VALUES (1, 'x', 1) ON CONFLICT (id) DO NOTHING", qr/cannot use ON CONFLICT with a key.*DO NOTHING, without a key/s);
fails($db, 'UPDATE orders SET id = 0 WHERE id = 1', qr/cannot change the bucket or partition key.*Delete the row/s);
fails($db, "INSERT INTO orders_b0 VALUES (0, 'x', 1)", qr/cannot insert directly.*Insert into table public.orders/s);
$db->query("INSERT INTO orders VALUES (1, 'x', 1) ON CONFLICT DO NOTHING; UPDATE orders SET id = id WHERE id = 1");
is(contents($db, 'orders'), contents($db, 'plain_orders'), 'none of that changed a row');

# Materialized tables
my $daily = 'SELECT ds, count(*), sum(amount) FROM orders GROUP BY ds';

sub catches_up
{
	my ($kind, $name) = @_;

	$db->query("CALL distbucket.catch_up('$_')") for qw(in_full by_changes);
	is(contents($db, $_), contents($db, "($daily)"), "$_ is right $name") for qw(in_full by_changes);
	return is($db->query(<<~'SQL'), $kind, "the refresh was $kind");
		SELECT kind FROM distbucket.refresh_history WHERE table_name = 'by_changes'::regclass
		ORDER BY started_at DESC LIMIT 1
		SQL
}

my $write = 'UPDATE orders SET amount = amount + 1 WHERE id < 50';
fails($db, "CREATE MATERIALIZED TABLE m REFRESH_MODE = CONTINUOUS AS $daily", qr/foreign table/);
$db->query(<<"SQL");
CALL distbucket.spread('orders', NULL);
CREATE MATERIALIZED TABLE in_full FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = FULL AS $daily;
CREATE MATERIALIZED TABLE by_changes FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = CONTINUOUS AS $daily;
$write; CALL distbucket.spread('orders', '{east, NULL}'); $write; CALL distbucket.spread('orders', NULL);
SQL
catches_up('full', 'after writes that only another server saw');
$db->query($write);
catches_up('incremental', 'at home');
$db->query(<<"SQL");
CREATE MATERIALIZED TABLE by_worker FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = CONTINUOUS AS $daily;
$write; CALL distbucket.spread('orders', '{east, west}'); $write;
SQL
catches_up('full', 'after a spread');
$db->query($write);
wait_for($main, "SELECT (SELECT sum(sum) FROM by_worker) = sum(amount) FROM orders", name => 'a worker follows too');
$db->query('DROP MATERIALIZED TABLE by_worker');
$db->query("$write; CALL distbucket.spread('orders', NULL); CALL distbucket.catch_up('by_changes'); $write");
catches_up('incremental', 'after the move home');
$db->query('DROP TABLE orders, items CASCADE');
is(tables_on($east, $west), '0 0', 'DROP TABLE drops the buckets on the servers');

# Every scheme, awkward names and awkward values, under settings that would garble them.
$db->query(<<'SQL');
CREATE SCHEMA "odd 'schema";
CREATE DOMAIN positive AS int CHECK (VALUE > 0);
CREATE TABLE model (gone int, "k""ey" int, d positive, f float8, t text COLLATE "C", b bytea, day date, i interval,
                    j json, a text[], twice int GENERATED ALWAYS AS (d * 2) STORED);
ALTER TABLE model DROP gone;
INSERT INTO model SELECT nullif(i, 5), i, 1 / 3.0::float8 * i, E'\\ '' \n' || repeat(md5(i::text), i), '\x00ff',
                         '2030-01-02', '-1 day -2 hours', '{"a":  1}', '{NULL, "NULL"}'
FROM generate_series(1, 300) i;
SET DateStyle = 'SQL, DMY'; SET IntervalStyle = sql_standard; SET extra_float_digits = -5;
SQL
my $odd = qq{"odd 'schema"."} . 'long; ' x 10 . 'xy"';
my $odd_literal = $odd =~ s/'/''/gr;
for my $scheme ('RANGE ("k""ey" DESC)', 'DIRECT HASH ("k""ey")', 'ROUND ROBIN',
	q{HASH ("k""ey") WITH ('bucket.function' = 'iceberg')})
{
	my $clauses = $scheme =~ s/( WITH.*|)$/ INTO 3$1/r;
	my $by_bucket = "(SELECT bucket, relation, t FROM $odd t JOIN distbucket.buckets ON relation = t.tableoid)";

	$db->query(<<~"SQL");
		CREATE TABLE $odd (LIKE model INCLUDING GENERATED) DISTRIBUTED BY $clauses;
		CREATE INDEX ON $odd (lower(left(t, 9))) WHERE d > 1;
		ALTER TABLE $odd REPLICA IDENTITY FULL;
		INSERT INTO $odd SELECT "k""ey", d, f, t, b, day, i, j, a FROM model;
		SQL
	my $before = contents($db, $by_bucket);

	$db->query("CALL distbucket.spread('$odd_literal', '{east, west}')");
	is($db->messages . contents($db, $by_bucket), $before, "$scheme keeps each row in its bucket");
	$db->query("CALL distbucket.spread('$odd_literal', NULL)");
	is($db->messages . contents($db, $by_bucket), $before, 'and brings it back there');
	is($db->query("SELECT count(*) FROM $odd JOIN model USING (d, f, i, day, twice)"), 300, 'unchanged');
	$db->query("DROP TABLE $odd");
}
$db->query('RESET ALL');

# A bucket moves in every partition. New partitions start here.
$db->query(<<'SQL');
CREATE TABLE events (day int, id int, PRIMARY KEY (day, id)) PARTITIONED BY (day) DISTRIBUTED BY (id) INTO 2;
ALTER TABLE events ADD PARTITION (1), PARTITION (2);
INSERT INTO events SELECT 1 + i % 2, i FROM generate_series(1, 100) i;
CALL distbucket.spread('events', '{east, west}');
INSERT INTO events SELECT 3, generate_series(1, 50);
ALTER TABLE events ADD IF NOT EXISTS PARTITION (3);
SQL
is(places($db, 'events'), '- - east west east west - -', 'the default partition and a new one are local');
fails($db, 'INSERT INTO events VALUES (3, 1)', qr/duplicate key/);
$db->query("CALL distbucket.spread('events', '{east, west}')");
is(places($db, 'events'), '- - east west east west east west', 'until the next spread');
$db->query('TRUNCATE events PARTITION (1); ALTER TABLE events DROP PARTITION (2)');
is($db->query('SELECT day, count(*) FROM events GROUP BY 1') . ', ' . tables_on($east, $west),
	'3|50, 2 2', 'a partition is emptied or dropped on the servers');
$db->query('ALTER TABLE events DROP PARTITION (1), PARTITION (3)');
is($db->try('INSERT INTO events VALUES (1, 1) ON CONFLICT (day, id) DO NOTHING'), '', 'the key is whole without them');

# A prepared lookup follows its buckets.
$db->query(<<'SQL');
CREATE TABLE looked_up DISTRIBUTED BY DIRECT HASH (id) INTO 2 AS SELECT id, -id AS n FROM generate_series(1, 8) id;
PREPARE lookup(int) AS SELECT n FROM looked_up WHERE id = $1;
SQL
for my $server (qw(NULL 'east' 'west' NULL))
{
	$db->query("CALL distbucket.move_bucket('looked_up', 1, $server)");
	is($db->query(join '', map { "EXECUTE lookup($_);" } 1 .. 8), join("\n", map { -$_ } 1 .. 8), "a lookup on $server");
	like($db->query('EXPLAIN EXECUTE lookup(1)'), $server eq 'NULL' ? qr/^Seq Scan.*\$1/s : qr/^Foreign Scan/, 'reads one bucket');
}

# Any other statement by key is planned for its values, in an SQL function as the executor starts.
$db->query(<<'SQL');
CALL distbucket.spread('looked_up', '{east}');
CREATE TABLE beside (id int) PARTITION BY LIST (id);
CREATE TABLE beside_all PARTITION OF beside DEFAULT;
INSERT INTO beside VALUES (1);
CREATE FUNCTION joined(key int) RETURNS bigint LANGUAGE sql
    AS 'SELECT count(*) FROM looked_up JOIN beside USING (id) WHERE looked_up.id = key';
CREATE FUNCTION widen_and_copy(key int) RETURNS void LANGUAGE sql
    AS 'ALTER TABLE beside ADD more int DEFAULT 5; INSERT INTO beside SELECT id FROM looked_up WHERE id = key';
SET plan_cache_mode = force_generic_plan;
SQL
my $reloader = session($main);
for my $run (qw(first second))
{
	$reloader->query('BEGIN; TRUNCATE beside_all; INSERT INTO beside_all VALUES (1)');
	$db->send('SELECT joined(1)');
	wait_for($main, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	$reloader->query('COMMIT');
	is($db->finish, 1, "its $run run sees a partition that was filled again while it waited");
}
$reloader->close;
$db->try('RESET plan_cache_mode; SELECT widen_and_copy(2)');
is($db->query(q{SELECT count(*) FROM beside WHERE to_jsonb(beside) @> '{"more": null}'}), 0,
	'and it writes no row without the default of a column that is newer than its plan');

# Bad calls
fails($db, "CALL distbucket.move_bucket('events', $_, 'east')", qr/has no bucket $_/) for -1, 2;
fails($db, "CALL distbucket.move_bucket('events', NULL, 'east')", qr/bucket must not be null/);
fails($db, "CALL distbucket.spread(NULL, '{east}')", qr/table must not be null/);
fails($db, "CALL distbucket.spread(0, '{east}')", qr/does not exist/);
fails($db, "CALL distbucket.spread('events', '{}')", qr/list of servers is empty/);
fails($db, "CALL distbucket.spread('events', '{east, east}')", qr/has "east" twice/);
fails($db, "CALL distbucket.spread('events', '{north}')", qr/server "north" does not exist/);
fails($db, "CALL distbucket.spread('model', '{east}')", qr/has no distribution/);
fails($db, "BEGIN; CALL distbucket.spread('events', '{east}'); ROLLBACK", qr/inside a transaction block/);
$db->close;

$main->safe_psql('postgres', 'CREATE DATABASE example');
$main->command_checks_all(
	[ qw(psql -XAt -v ON_ERROR_STOP=1 -v password=secret -f examples/servers.sql -d example),
		'-v', 'east_port=' . $east->port, '-v', 'west_port=' . $west->port ],
	0, [qr/Async Foreign Scan/], [], 'the example runs');

done_testing();
