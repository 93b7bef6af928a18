# Dumps hold the rows on other servers, and no copy of a database changes its original's.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Cluster;
use PostgreSQL::Test::Utils;
use Servers;
use Test::More;

my ($main, $east, $west) = start_servers(qw(east west));
my $directory = PostgreSQL::Test::Utils::tempdir();
my @psql = ('psql', '-Xq', '-v', 'ON_ERROR_STOP=1');

$main->append_conf('postgresql.conf', "wal_level = replica\nmax_wal_senders = 4");
$main->restart;
$main->safe_psql('postgres', <<'SQL');
CREATE ROLE alice;
CREATE ROLE backup LOGIN IN ROLE pg_read_all_data;
CREATE ROLE stranger LOGIN;
GRANT CREATE ON SCHEMA public TO alice;
GRANT USAGE ON FOREIGN SERVER east, west TO alice;
CREATE USER MAPPING FOR alice SERVER east OPTIONS (user 'shard', password 'secret');
CREATE USER MAPPING FOR alice SERVER west OPTIONS (user 'shard', password 'secret');
SET ROLE alice;
CREATE FUNCTION not_in_a_dump() RETURNS bool IMMUTABLE LANGUAGE plpgsql AS
    $$ BEGIN RETURN current_user = 'alice' OR current_setting('application_name') <> 'pg_dump'; END $$;
CREATE DOMAIN watched AS int CHECK (public.not_in_a_dump());
CREATE TABLE t (id int PRIMARY KEY, gone int, v text NOT NULL CHECK (v <> ''), w watched,
                twice int GENERATED ALWAYS AS (id * 2) STORED, INDEX by_v CLUSTERED (v))
    DISTRIBUTED BY (id) INTO 3 WITH (fillfactor = 80);
ALTER TABLE t DROP gone, REPLICA IDENTITY USING INDEX t_pkey;
INSERT INTO t SELECT i, E'\t\\' || i, i FROM generate_series(1, 3000) i;
CREATE TABLE events (day int, id int, UNIQUE (day, id)) PARTITIONED BY (day) DISTRIBUTED BY (id) INTO 2;
CREATE INDEX ON events (id);
ALTER TABLE events ADD PARTITION (1), PARTITION (2);
INSERT INTO events SELECT 1 + i % 2, i FROM generate_series(1, 100) i;
CREATE FUNCTION after_insert() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
CREATE TRIGGER after_insert AFTER INSERT ON events FOR EACH ROW EXECUTE FUNCTION after_insert();
ALTER TABLE events ENABLE REPLICA TRIGGER after_insert; -- pg_restore -j may create it before the rows are in
GRANT SELECT (id) ON t TO stranger;
SQL

sub rows_in
{
	my ($node, $database) = @_;
	my $session = session($node, dbname => $database);
	my $rows = join ' ', map { contents($session, $_) } qw(t events);

	$session->close;
	return $rows;
}

sub schema_of
{
	my ($database) = @_;
	my ($text) = run_command([ 'pg_dump', '-s', $main->connstr($database) ]);

	return $text =~ s/^\\(un)?restrict.*//mgr;
}

sub spread_all
{
	return $main->safe_psql('postgres', "CALL distbucket.spread('t', '{east, west, NULL}'); CALL distbucket.spread('events', '{east, west}')");
}

sub new_database
{
	return $main->safe_psql('postgres', 'DROP DATABASE IF EXISTS copy WITH (FORCE); CREATE DATABASE copy');
}

my $rows = rows_in($main, 'postgres');
my $schema = schema_of('postgres');
my $standing = q{SELECT (SELECT count(*) FROM pg_foreign_table), bool_and(indisvalid) FROM pg_index};
spread_all();

# Any dump restores to what the table was at home.
for my $case (
	[ 'plain', [], [ @psql, '-f' ] ],
	[ 'inserts', [ '--rows-per-insert=500', '--column-inserts' ], [ @psql, '-1', '-f' ] ],
	[ 'custom', [ '-Fc', '--include-foreign-data=*' ], [qw(pg_restore -e -j3)] ],
	[ 'directory', [qw(-Fd -j2 --load-via-partition-root)], [qw(pg_restore -e)] ])
{
	my ($name, $options, $restore) = @$case;

	new_database();
	$main->command_ok([ 'pg_dump', @$options, '-f', "$directory/$name", 'postgres' ], "$name: pg_dump");
	$main->command_ok([ $restore->[0], '-d', 'copy', @$restore[ 1 .. $#$restore ], "$directory/$name" ], "$name: the restore");
	is(rows_in($main, 'copy') . $main->safe_psql('copy', $standing), "${rows}0|t", "$name: all rows are at home");
	is(schema_of('copy'), $schema, "$name: in the tables that they were in before the spread");
}

# PostgreSQL would give the indexes of these buckets one name, and number it.
my $long = 'long' x 10;
$main->safe_psql('postgres', <<"SQL");
CREATE TABLE $long (${long}_a int, ${long}_b int, UNIQUE (${long}_a, ${long}_b)) DISTRIBUTED BY (${long}_a) INTO 4;
CALL distbucket.move_bucket('$long', 3, 'east');
SQL
new_database();
$main->command_ok([ 'pg_dump', '-Fc', '-t', "$long*", '-f', "$directory/long", 'postgres' ], 'long names: pg_dump');
my ($contents) = run_command([ 'pg_restore', '-l', "$directory/long" ]);
my @entries = split /^/, "$contents\n";
append_to_file("$directory/order", join '', grep({ /TABLE|CONSTRAINT public $long / } @entries),
	grep({ /TRIGGER/ } @entries), grep({ /CONSTRAINT public ${long}_b|INDEX ATTACH/ } @entries));
$main->safe_psql('copy', 'CREATE EXTENSION distbucket');
$main->command_ok([ qw(pg_restore -e -d copy -L), "$directory/order", "$directory/long" ], 'long names: in any order of a parallel restore');
is($main->safe_psql('copy', $standing), '0|t', 'long names: the key is whole');
$main->safe_psql('postgres', "DROP TABLE $long");

new_database();
$main->command_ok([ 'pg_dump', '-s', '-f', "$directory/schema", 'postgres' ], 'a schema-only dump');
$main->command_ok([ @psql, '-f', "$directory/schema", 'copy' ], 'restores');
is($main->safe_psql('copy', 'SELECT count(*) FROM t; TRUNCATE t; ALTER TABLE t DROP v'), 0, 'to an empty table');
is(rows_in($main, 'postgres'), $rows, 'that stands alone');

$main->command_like([ qw(pg_dump -U backup -a -t), 't*', 'postgres' ], qr/(?:^\d+\t.*?){3000}/ms, 'a role that may read needs no mapping');
$main->command_fails_like([ qw(pg_dump -U stranger -a -t), 't*', 'postgres' ], qr/permission denied/, 'one that may not gets nothing');
my $as_dump = 'SET synchronize_seqscans = off; BEGIN READ ONLY ISOLATION LEVEL REPEATABLE READ; SELECT 1;';
my $stranger = session($main, user => 'stranger');
my $backup = session($main, user => 'backup');
fails($stranger, "$as_dump COPY t_b1 TO stdout; ROLLBACK", qr/permission denied/);
fails($backup, "$as_dump DECLARE _pg_dump_cursor CURSOR FOR SELECT current_user FROM t_b1; ROLLBACK", qr/user mapping not found/);
$_->close for $stranger, $backup;

$west->stop;
$main->command_fails_like([qw(pg_dump postgres)], qr/could not connect to server "west"/, 'a dump fails without a server');
$west->start;

# Copies
my $refusal = qr/belong to another database.*CALL distbucket.adopt\('public.t'\)/s;
my @changes = (
	"UPDATE t SET v = 'scrubbed'", 'UPDATE t SET v = random()::text', 'DELETE FROM t', 'TRUNCATE t',
	"INSERT INTO t SELECT generate_series(-9, -1), 'new', 0", 'SELECT FROM t FOR UPDATE', 'ALTER TABLE t DROP v',
	'CREATE INDEX ON t (w)');

sub leaves_original_alone
{
	my ($node, $database, $name) = @_;
	my $copy = session($node, dbname => $database);

	$copy->query('SET ROLE alice');
	is(rows_in($node, $database), $rows, "$name reads the rows");
	like($copy->try($_), $refusal, "$name refuses: $_") for @changes;
	$copy->query("CALL distbucket.spread('t', NULL); $changes[0]; DROP TABLE events; CALL distbucket.drop_leftovers()");
	like($copy->messages, qr/stays on server "east"/, "$name drops nothing there");
	is($copy->query('SELECT count(*) FROM t'), 3000, "$name can have rows of its own");
	$copy->close;
	return is(rows_in($main, 'postgres'), $rows, "$name has not changed the original");
}

sub clone
{
	my ($name, $conf, %options) = @_;
	my $node = PostgreSQL::Test::Cluster->new($name);

	$main->backup($name);
	$node->init_from_backup($main, $name, %options);
	$node->append_conf('postgresql.conf', $conf);
	$node->start;
	return $node;
}

$main->safe_psql('template1', 'DROP DATABASE copy WITH (FORCE); CREATE DATABASE copy TEMPLATE postgres');
leaves_original_alone($main, 'copy', 'a template copy');

# The clone's list of leftovers has a table that is about to become a bucket.
my ($mover, $gate) = map { session($main) } 1, 2;
$gate->query('CREATE TABLE moving DISTRIBUTED BY (id) INTO 1 BUCKETS AS SELECT 1 id; BEGIN; LOCK pg_foreign_table IN SHARE MODE');
$mover->send("CALL distbucket.spread('moving', '{east}')");
wait_for($main, 'SELECT count(*) FROM pg_locks WHERE NOT granted', 1);
$main->backup('clone');
$gate->query('COMMIT');
$mover->finish;
$_->close for $mover, $gate;
my $clone = PostgreSQL::Test::Cluster->new('clone');
$clone->init_from_backup($main, 'clone');
$clone->start;
leaves_original_alone($clone, 'postgres', 'a base backup');
is($main->safe_psql('postgres', 'TABLE moving; DROP TABLE moving'), 1, 'nor dropped a table that it took for a leftover');
$clone->stop;

$clone = clone('bare', "shared_preload_libraries = ''");
my $bare = session($clone);
like($bare->try($_), qr/does not allow|read-only unless|belong to another/, "a copy without the library refuses: $_")
  for grep { !/FOR UPDATE/ } @changes;
$bare->close;
$clone->stop;
is(rows_in($main, 'postgres'), $rows, 'and has not changed the original');

# A failover, in the middle of a commit that the standby has seen decided.
my $standby = clone('standby', '', has_streaming => 1);
is(rows_in($standby, 'postgres'), $rows, 'a standby reads the rows');
$main->safe_psql('postgres', q{ALTER SYSTEM SET synchronous_standby_names = 'absent'});
$main->restart;
my $writer = session($main);
$writer->send("UPDATE t SET v = 'last'");
wait_for($main, "SELECT wait_event FROM pg_stat_activity WHERE pid = @{[ $writer->pid ]}", 'SyncRep');
wait_for($standby, 'SELECT count(*) FROM distbucket.commit_decisions', 2);
$main->stop('immediate');
$writer->try_finish;
$writer->close;
$standby->promote;

my $heir = session($standby);
is($heir->query('SELECT count(*) FROM distbucket.in_doubt'), 2, 'the promoted standby sees what is in doubt');
fails($heir, $changes[0], $refusal);
fails($heir, "SET ROLE stranger; CALL distbucket.adopt('t'); RESET ROLE", qr/must be owner/);
fails($heir, "CALL distbucket.adopt('t_b1')", qr/without the rest of its table.*adopt\('public.t'\)/s);
$heir->query("CALL distbucket.adopt('t'); CALL distbucket.adopt('t')");
is($heir->query("SELECT count(*) FROM t WHERE v = 'last'"), 3000, 'adopting completes the commit');
is($heir->try("$changes[0]; $changes[4]; ALTER INDEX t_pkey RENAME TO t_key; DROP INDEX t_by_v"), '', 'and allows writes and DDL');
fails($heir, 'INSERT INTO t SELECT id, v, w FROM t_b1 LIMIT 1', qr/unique constraint "t_key"/);
is($east->safe_psql('postgres', q{SELECT count(*) FROM pg_indexes WHERE tablename ~ '^t_b'}), 1, 'which finds the indexes there');
my $adopted = contents($heir, 't');
$heir->close;

$main->adjust_conf('postgresql.auto.conf', 'synchronous_standby_names', undef);
$main->start;
my $former = session($main);
fails($former, $_, qr/does not exist.*may have adopted table "t".*distbucket.adopt/s) for 'SELECT count(*) FROM t', @changes[ 0, 4 ];
fails($former, $_, qr/does not exist/) for @changes[ 3, 6 ];
is($former->try('UPDATE events SET id = id'), '', 'the former holder keeps what was not adopted');
$former->query('DROP TABLE t');
is($standby->safe_psql('postgres', 'SELECT count(*) FROM t'), $adopted =~ s/\|.*//r, 'and drops none of what was');

# A copy that is out of date adopts nothing.
$heir = session($standby);
$heir->query('BEGIN; TABLE events');
$former->query("SET lock_timeout = '1s'; CALL distbucket.move_bucket('events', 1, NULL); RESET lock_timeout");
like($former->messages, qr/could not drop leftover/, 'a reader keeps the old tables of a move from being dropped');
$heir->query('ROLLBACK');
fails($heir, "CALL distbucket.adopt('events')", qr/has been moved since this copy.*newer copy/s);
$former->query('CALL distbucket.drop_leftovers()');
fails($heir, "CALL distbucket.adopt('events')", qr/no longer on server "west".*newer copy/s);
is($former->query('SELECT count(*) FROM events'), 100, 'and takes nothing from the holder');
$heir->query('DROP TABLE t');
is(tables_on($east, $west) . $west->safe_psql('postgres', q{SELECT count(*) FROM pg_proc WHERE proname ~ '^t_b'}),
	'2 00', 'an adopted table is dropped whole');
$_->close for $heir, $former;

done_testing();
