# Rows that were written while a guard was disabled do not outlast it, however it comes back.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('guards', conf => 'distbucket.max_workers = 0');

sub sql
{
	my ($script) = @_;

	return $node->safe_psql('postgres', $script);
}

my $dump = $node->basedir . '/guards.dump';

sub restore
{
	sql('DROP TABLE s CASCADE');
	return $node->command_ok([ 'pg_restore', '-d', 'postgres', $dump ], 'restore');
}

my $catch_up = q{CALL distbucket.catch_up('m');};
my $last_kind = 'SELECT kind FROM distbucket.refresh_history ORDER BY started_at DESC LIMIT 1';
my $one_waits = 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted';
my $create = <<'SQL';
DROP TABLE IF EXISTS s CASCADE;
CREATE TABLE s AS SELECT 1 AS k;
CREATE MATERIALIZED TABLE m DISTRIBUTED BY (k) INTO 1 BUCKETS REFRESH_MODE = CONTINUOUS AS TABLE s;
SQL
my $mine = session($node);
my $other = session($node);

for my $written ('m', 'm_b0')
{
	my $disable = "ALTER TABLE $written DISABLE TRIGGER USER; $catch_up";
	my $enable = "ALTER TABLE $written ENABLE TRIGGER USER;";

	sql("$create $disable");
	$mine->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	sql("INSERT INTO $written VALUES (99)");
	$mine->query("$enable $catch_up COMMIT");
	is(sql("$catch_up TABLE m"), 1, "$written: a write that the enabling transaction could not see is undone");
	is(sql("$catch_up $last_kind"), 'incremental', "$written: and the table is incremental again");
}

sql("$create ALTER TABLE m_b0 DISABLE TRIGGER USER; $catch_up INSERT INTO m_b0 VALUES (99)");
is(sql("ALTER MATERIALIZED TABLE m MODIFY DISTRIBUTION INTO 2 BUCKETS; $catch_up TABLE m"),
	1, 'so is a write to a bucket that has been replaced');

sql("$create ALTER TABLE m DISABLE TRIGGER USER; ALTER MATERIALIZED TABLE m SUSPEND; ALTER MATERIALIZED TABLE m RESUME");
is($mine->try('INSERT INTO m VALUES (99)'), '', 'SUSPEND and RESUME leave a guard disabled');
is(sql("ALTER TABLE m ENABLE TRIGGER USER; $catch_up TABLE m"), 1, 'until it is enabled');

is(sql("$create ALTER TABLE m ENABLE TRIGGER ALL; ALTER TABLE m_b0 ENABLE TRIGGER ALL; $catch_up $last_kind"),
	'incremental', 'enabling guards that are enabled costs no full refresh');

# Each statement waits for a refresh that has yet to write to the bucket.
sql($create);
for my $switch ('DISABLE', 'ENABLE')
{
	$mine->query("BEGIN; $catch_up");
	$other->send("ALTER TABLE m_b0 $switch TRIGGER USER");
	wait_for($node, $one_waits, name => "$switch on a bucket waits for a refresh");
	is($mine->try("INSERT INTO s VALUES (2); $catch_up COMMIT") . $other->try_finish, '', 'and does not deadlock with it');
}

for my $switch ('DISABLE', 'ENABLE')
{
	$mine->query("BEGIN; $catch_up");
	$other->send($catch_up);
	wait_for($node, $one_waits);
	is($mine->try("ALTER TABLE m_b0 $switch TRIGGER USER; COMMIT") . $other->try_finish,
		'', "$switch after a refresh does not deadlock with the next one");
}

sql($create);
$mine->query('BEGIN; ALTER MATERIALIZED TABLE m MODIFY DISTRIBUTION INTO 2 BUCKETS');
$other->send('ALTER TABLE m_b0 DISABLE TRIGGER USER');
wait_for($node, $one_waits);
$mine->query('COMMIT');
$other->finish;
is(sql(<<"SQL"), 1, 'a write is undone if DISABLE had waited for its bucket to be replaced');
$catch_up
INSERT INTO m_b0 SELECT k FROM generate_series(2, 20) k WHERE satisfies_hash_partition('m'::regclass, 2, 0, k);
ALTER TABLE m_b0 ENABLE TRIGGER USER;
$catch_up
TABLE m
SQL

# An incremental refresh would leave such a write alone.
sql(<<'SQL');
DROP TABLE s CASCADE;
CREATE TABLE s AS SELECT '2020-01-01' AS ds, 1 AS k;
CREATE MATERIALIZED TABLE m PARTITIONED BY (ds) REFRESH_MODE = CONTINUOUS AS TABLE s;
ALTER TABLE m_p20200101 DISABLE TRIGGER USER;
SQL
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
restore();

# As two jobs of a parallel restore do, of which one creates a row trigger and the other a guard.
$mine->query('BEGIN; LOCK ONLY m IN SHARE ROW EXCLUSIVE MODE');
for my $switch ('DISABLE', 'ENABLE ALWAYS')
{
	is($other->try(<<"SQL"), '', "after a restore, $switch on a locked partition does not wait for the table");
BEGIN;
SET LOCAL lock_timeout = '5s';
LOCK m_p20200101 IN SHARE ROW EXCLUSIVE MODE;
ALTER TABLE m_p20200101 $switch TRIGGER distbucket_guard;
ROLLBACK
SQL
}
$mine->query('COMMIT; BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql(q{INSERT INTO m_p20200101 VALUES ('2020-01-01', 99)});
$mine->query("ALTER TABLE m_p20200101 ENABLE TRIGGER USER; $catch_up COMMIT");
is(sql("$catch_up SELECT k FROM m"), 1, 'a write past a guard that was restored as disabled is undone');

restore();
$mine->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql(<<'SQL');
BEGIN;
INSERT INTO m_p20200101 VALUES ('2020-01-01', 99);
ANALYZE m_p20200101;
ALTER TABLE m_p20200101 ENABLE TRIGGER USER;
COMMIT
SQL
$mine->query("$catch_up COMMIT");
is(sql("$catch_up SELECT k FROM m"), 1, 'also if the first refresh has a snapshot from before it');

sql($create);
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');
restore();
$other->query('BEGIN; ANALYZE m_b0; ALTER TABLE m_b0 DISABLE TRIGGER USER');
sql($catch_up);
$other->query('COMMIT');
is(sql("INSERT INTO m_b0 VALUES (99); ALTER TABLE m_b0 ENABLE TRIGGER USER; $catch_up TABLE m"),
	1, 'a write is undone if DISABLE was uncommitted at the first refresh');

sql("$create CREATE ROLE stranger");
$mine->query('BEGIN; LOCK m');
like(($node->psql('postgres', q{SET ROLE stranger; SET lock_timeout = '5s'; ALTER TABLE m_b0 DISABLE TRIGGER USER}))[2],
	qr/must be owner/, 'only the owner gets to wait for the table');
$mine->query('COMMIT');

$_->close for $mine, $other;

sql('ALTER SYSTEM SET distbucket.max_workers = 1');
$node->reload;
for my $written ('m', 'm_b0')
{
	sql("$create ALTER MATERIALIZED TABLE m SET FRESHNESS = INTERVAL '1' DAY");
	sql("ALTER TABLE $written DISABLE TRIGGER USER; INSERT INTO $written VALUES (99); ALTER TABLE $written ENABLE TRIGGER USER");
	wait_for($node, 'SELECT k, fresh FROM m, distbucket.materialized_tables', '1|t',
		name => "$written: a worker undoes a write once the guard is enabled");
}

done_testing();
