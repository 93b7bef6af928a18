# Statements that would give wrong rows on a table with buckets on other servers.
use strict;
use warnings;

use Distbucket;
use Servers;
use Test::More;

my ($main, $east, $west) = start_servers(qw(east west));
my $db = session($main);

$db->query(<<'SQL');
CREATE TABLE plain (id int PRIMARY KEY, v int);
INSERT INTO plain SELECT i, i FROM generate_series(1, 6000) i;
CREATE TABLE t (id int PRIMARY KEY, gone int, v int) DISTRIBUTED BY DIRECT HASH (id) INTO 3;
ALTER TABLE t DROP gone;
CREATE INDEX ON t (v);
INSERT INTO t TABLE plain;
CALL distbucket.move_bucket('t', 1, 'east');
CALL distbucket.move_bucket('t', 2, 'west');
CREATE TABLE steps AS SELECT * FROM (VALUES (1), (1), (4), (7)) _ (n);
ANALYZE steps, t;
SQL
$db->query(<<"SQL") for qw(t plain);
CREATE VIEW ${_}_view AS TABLE $_;
CREATE FUNCTION ${_}_rows() RETURNS SETOF $_ STABLE LANGUAGE sql AS 'TABLE $_';
CREATE FUNCTION ${_}_value(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN (SELECT v FROM $_ WHERE id = \$1); END';
SQL

# The error of a statement on a table that it calls @, or else the rows that it leaves.
sub outcome
{
	my ($sql, $table) = @_;
	my $result = $db->try('BEGIN; ' . $sql =~ s/@/$table/gr) || contents($db, $table);

	$db->query('ROLLBACK');
	return $result;
}

# A statement never reads its own writes.
my $nested_loops = join ' ', map { "SET LOCAL enable_$_ = off;" } qw(hashjoin mergejoin memoize);
my $refused = qr/cannot both write to table "t" and read it.*temporary table/s;
like(outcome($_, 't'), $refused, "refused: $_") for
	'INSERT INTO @ VALUES (10000, 0) RETURNING (SELECT count(*) FROM @)',
	'WITH gone AS (DELETE FROM @ RETURNING *) INSERT INTO @ SELECT id + 10000, v FROM gone',
	'WITH gone AS (DELETE FROM @ RETURNING id) SELECT count(*) FROM gone UNION ALL SELECT count(*) FROM @';
is(outcome($_, 't'), outcome($_, 'plain'), "as on a plain table: $_") for
	'UPDATE @ SET v = v + (SELECT max(v) FROM @)',
	'UPDATE @ SET v = CASE WHEN id % 3 = 2 THEN (SELECT max(v) FROM @) ELSE v * 2 END',
	'DELETE FROM @ WHERE v > (SELECT avg(v) FROM @)',
	'SET LOCAL enable_async_append = off; INSERT INTO @ SELECT id + 10000, v FROM @',
	'INSERT INTO @ SELECT id + 10000, v FROM @',
	'INSERT INTO @ SELECT id + 10000, v FROM @_view RETURNING id',
	'INSERT INTO @ SELECT id + 10000, v FROM @_rows()',
	q{SET LOCAL work_mem = 64; INSERT INTO @ SELECT 10000 + id % 7, v FROM @ ORDER BY v DESC ON CONFLICT DO NOTHING},
	'UPDATE @ SET v = 9 + (SELECT count(*) FROM @ b WHERE b.v < @.v) WHERE id < 9',
	'UPDATE @ SET (v) = (SELECT b.v FROM @ b WHERE b.id = @.id - 1) WHERE id < 9',
	'UPDATE @ SET id = 10000 + (SELECT max(v) FROM @ WHERE id = 1) * 3 WHERE id = 3',
	'DELETE FROM @ USING @ b WHERE @.v = b.v + 1',
	'INSERT INTO @ SELECT id + 10000, v FROM @ WHERE id = 3',
	'INSERT INTO @ SELECT id + 10000, v FROM plain',
	'UPDATE @ SET v = (SELECT -v FROM @ WHERE id = 2) WHERE id = 1',
	'UPDATE @ SET v = (SELECT sum(v) FROM @) WHERE id = 3',
	'UPDATE @ SET v = top FROM (SELECT max(n) FROM steps) _ (top)',
	'UPDATE @ SET v = -b.v FROM @ b WHERE @.id = 1 AND b.id = @.id',
	'DELETE FROM @ USING steps WHERE id = n',
	'WITH gone AS (DELETE FROM @ WHERE v < 9 RETURNING id) INSERT INTO steps TABLE gone',
	'CREATE TEMP TABLE aside AS TABLE @; INSERT INTO @ SELECT id + 10000, v FROM aside',

	# A nested loop would scan the target again for each step.
	map { "$nested_loops $_" }
	'UPDATE @ SET v = v + 3 FROM steps WHERE v = n',
	'WITH done AS (UPDATE @ SET v = v + 3 FROM steps WHERE id = n RETURNING v) SELECT sum(v) FROM done';

like($db->query("BEGIN; $nested_loops EXPLAIN VERBOSE UPDATE t SET v = 0 FROM steps WHERE id = n; ROLLBACK"),
	qr/Read All First.*Nested Loop/s, 'so it finds all its rows first');

# Nor does a cursor or a STABLE function read what was written after its snapshot.
like(outcome($_, 't'), qr/cannot read table "t" as it was before.*temporary table/s, "refused: $_") for
	'DECLARE c CURSOR FOR TABLE @; INSERT INTO @ VALUES (10000, 0); FETCH ALL c',
	'DECLARE c CURSOR FOR SELECT FROM @ WHERE v = 1; DELETE FROM @ WHERE id = 1; FETCH ALL c',
	'DECLARE c CURSOR FOR SELECT FROM @ WHERE id = 1; WITH w AS (DELETE FROM @) SELECT; FETCH ALL c',
	"DECLARE c CURSOR FOR TABLE @; COPY @ FROM stdin;\n10000\t0\n\\.\nFETCH ALL c",
	'UPDATE @ SET v = @_value(id - 3) WHERE id IN (4, 7, 10)',
	'INSERT INTO @ SELECT i, @_value(i - 3) FROM generate_series(10000, 10009, 3) i RETURNING id';
is(outcome($_, 't'), outcome($_, 'plain'), "as on a plain table: $_") for
	'DO $$ DECLARE r record; BEGIN FOR r IN SELECT * FROM @ WHERE v < 40 LOOP UPDATE @ SET v = v + 1 WHERE id = r.id; END LOOP; END $$',
	'DECLARE c CURSOR FOR SELECT FROM @ WHERE id = 1; DELETE FROM @ WHERE id = 2; FETCH ALL c',
	'DECLARE c CURSOR FOR SELECT FROM @ WHERE id = 1; DELETE FROM @ WHERE id = 10000; FETCH ALL c',
	'INSERT INTO @ VALUES (10000, @_value(1)); UPDATE @ SET v = @_value(10000) WHERE id = 4';

# Rows of this server that are updated meanwhile are checked again, as ever.
my $other = session($main);
$other->query('BEGIN; UPDATE t SET v = -v WHERE id IN (3, 6, 9)');
$db->send('BEGIN; UPDATE t SET v = v + (SELECT b.v FROM t b WHERE b.id = t.id + 1) WHERE id < 10 AND v > -9');
wait_for($main, "SELECT pg_blocking_pids(@{[ $db->pid ]}) <> '{}'", name => 'the update waits');
$other->query('COMMIT');
$db->finish;
is($db->query(q{SELECT string_agg(v::text, ' ' ORDER BY id) FROM t WHERE id < 10; ROLLBACK}),
	'3 5 1 9 11 1 15 17 -9', 'and then sees the new versions');
$other->close;

# A subquery that stops early has no fetch pending when the statement is sent.
unlike($db->query('EXPLAIN UPDATE t SET v = (SELECT v FROM t WHERE v = 7 LIMIT 1)'), qr/Async/, 'it is synchronous');
is(outcome($_, 't'), outcome($_, 'plain'), "as on a plain table: $_")
  for 'UPDATE @ SET v = (SELECT v FROM @ WHERE v = 7 LIMIT 1)';

# Cached plans are refused too, but only for the values that call for it.
$db->query(<<'SQL');
PREPARE by_key(int, int) AS UPDATE t SET v = 0 WHERE id = $1 RETURNING (SELECT v FROM t WHERE id = $2);
CREATE TABLE days (day int, id int) PARTITIONED BY (day) DISTRIBUTED BY (id) INTO 1 BUCKETS;
ALTER TABLE days ADD PARTITION (1), PARTITION (2);
PREPARE by_day(int) AS INSERT INTO days_p2 VALUES (2, 0) RETURNING (SELECT count(*) FROM days WHERE day = $1);
PREPARE doubling AS INSERT INTO days TABLE days RETURNING (SELECT count(*) FROM days);
EXECUTE doubling;
CALL distbucket.spread('days', '{east}');
SQL
for my $mode (qw(auto force_generic_plan))
{
	my $begin = "SET LOCAL plan_cache_mode = $mode;";

	unlike(outcome($begin . 'EXECUTE by_key(1, 2); EXECUTE by_day(1);' x 7, 't'), qr/ERROR/, "other buckets, $mode");
	like(outcome("$begin EXECUTE $_", 't'), qr/cannot both write/, "refused: $_, $mode")
	  for 'by_key(1, 4)', 'by_day(2)', 'doubling';
}

like(outcome('CREATE TABLE child (day int, id int, FOREIGN KEY (day, id) REFERENCES days_p1 (day, id))', 't'),
	qr/cannot reference table "days_p1", which has buckets/, 'a partition is refused as its table is');

# A key that could fail is not computed unless its guard holds.
my $guarded = q{SELECT v FROM t WHERE $1 ~ '^[0-9]+$' AND id = $1::int};
$db->query("PREPARE guarded(text) AS $guarded");
is($db->try("EXECUTE guarded('1');" x 10 . "EXECUTE guarded('x')"), '', 'a guard keeps a key from failing');

fails($db, 'SELECT count(*) FROM t TABLESAMPLE SYSTEM (0)', qr/cannot sample bucket "t_b1".*random\(\)/s);
is($db->query('SELECT count(*) FROM t TABLESAMPLE SYSTEM (0) WHERE id = 3'), 0, 'a local bucket can be sampled');
like(outcome('DECLARE c CURSOR FOR SELECT * FROM t FOR UPDATE; FETCH c; DELETE FROM t WHERE CURRENT OF c', 't'),
	qr/cannot use WHERE CURRENT OF.*by its key/s, 'WHERE CURRENT OF fails');
like(outcome($_->[0], 't'), $_->[1], "refused: $_->[0]") for
	[ 'SELECT FROM @ FOR UPDATE SKIP LOCKED', qr/cannot use SKIP LOCKED on bucket "t_b1".*HINT/s ],
	[ 'SELECT FROM @_view FOR SHARE NOWAIT', qr/cannot use NOWAIT on bucket "t_b1".*HINT/s ],
	[ 'MERGE INTO @ USING steps ON id = n WHEN MATCHED THEN DELETE', qr/cannot MERGE into bucket "t_b1".*Use UPDATE/s ],
	[ 'WITH w AS (INSERT INTO @_view VALUES (1, 1) ON CONFLICT (id) DO UPDATE SET v = 0) SELECT', qr/ON CONFLICT with a key/ ],
	[ 'UPDATE @ SET id = 10000 WHERE v = 12', qr/cannot move a row into bucket "t_b1".*insert it with the new key/s ];
is($db->query('SELECT id FROM t WHERE id = 3 FOR UPDATE NOWAIT'), 3, 'a local bucket takes NOWAIT');

# A user's condition does not run on the rows that a security barrier hides.
$db->query(<<'SQL');
CREATE TABLE documents DISTRIBUTED BY (id) INTO 2 AS
    SELECT id, CASE id WHEN 1 THEN ' ME' ELSE 'other' END tenant, CASE id WHEN 1 THEN '1 kB' ELSE 'secret' END body
    FROM generate_series(1, 9) id;
CALL distbucket.spread('documents', '{east}');
CREATE VIEW mine WITH (security_barrier) AS SELECT * FROM documents WHERE lower(btrim(tenant)) = 'me';
SQL
is($db->query("BEGIN; $_ RETURNING mine.id; ROLLBACK"), 1, "only the view's rows: $_") for
	'UPDATE mine SET body = body WHERE pg_size_bytes(body) > 0',
	'DELETE FROM mine WHERE pg_size_bytes(body) > 0',
	'DELETE FROM mine USING documents d WHERE d.id = mine.id AND pg_size_bytes(mine.body) > 0';

# An error names what the table has here.
is($db->query(<<'SQL') . $db->messages, 'NOTICE:  t t_pkey', 'a driver can tell which constraint is broken');
DO $$
DECLARE relation text; broken text;
BEGIN
    INSERT INTO t VALUES (1, 1);
EXCEPTION WHEN unique_violation THEN
    GET STACKED DIAGNOSTICS relation = TABLE_NAME, broken = CONSTRAINT_NAME;
    RAISE NOTICE '% %', relation, broken;
END $$
SQL

# No row gets into the wrong bucket.
like(outcome('SET LOCAL session_replication_role = replica; INSERT INTO t_b1 VALUES (9000, 0)', 't'),
	qr/cannot insert directly/, 'not in the role of a replica');

# Each role has a connection, and so a snapshot, of its own.
my $reader = session($main);
$db->query(<<'SQL');
CREATE ROLE clerk;
CREATE USER MAPPING FOR clerk SERVER east OPTIONS (user 'shard', password 'secret');
CREATE TABLE late DISTRIBUTED BY (id) INTO 2 AS SELECT generate_series(1, 100) id;
GRANT SELECT ON days, late TO clerk;
SQL
$reader->query('PREPARE total AS SELECT count(*) FROM late; BEGIN ISOLATION LEVEL REPEATABLE READ; SET ROLE clerk; TABLE days; RESET ROLE');
$db->query("CALL distbucket.move_bucket('late', 0, 'east')");
is($reader->query('EXECUTE total'), 100, 'a role that has not been to the server sees a moved bucket');
fails($reader, 'SET ROLE clerk; EXECUTE total', qr/could not serialize access due to a concurrent move/);
$_->close for $reader, $db;

done_testing();
