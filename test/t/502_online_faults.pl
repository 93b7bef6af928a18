# CONCURRENTLY is cancelled, fails or crashes in each phase. The table stays whole in its old
# layout, and what is left over goes by itself.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('main', conf => "autovacuum = off\nrestart_after_crash = on");
my ($changer, $holder, $keeper);

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

sub connect_all
{
	($changer, $holder, $keeper) = map { session($node) } 1 .. 3;
	return;
}

# gate(n) waits for advisory lock n, and then fails if the fuse has been lit.
sql(<<'SQL');
CREATE EXTENSION amcheck;
CREATE SEQUENCE fuse;
CREATE FUNCTION gate(n int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    IF NOT pg_try_advisory_lock_shared(n) THEN
        PERFORM pg_advisory_lock_shared(n);
        PERFORM pg_advisory_unlock_shared(n);
        RETURN n / (pg_sequence_last_value('public.fuse') IS NULL)::int;
    END IF;
    PERFORM pg_advisory_unlock_shared(n);
    RETURN n;
END $$;
CREATE FUNCTION at_end() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN PERFORM public.gate(3); END';
CREATE EVENT TRIGGER at_end ON ddl_command_end WHEN TAG IN ('ALTER TABLE') EXECUTE FUNCTION at_end();

CREATE TABLE t (k int PRIMARY KEY, gate int, body text);
ALTER TABLE t ALTER body SET STORAGE EXTERNAL;
INSERT INTO t SELECT i, 1, repeat(md5(i::text), i / 1000 * 100) FROM generate_series(1, 1010) i;
CREATE TABLE mirror AS TABLE t;
CREATE INDEX ON t (gate(gate));
SQL

my $change = 'ADD DISTRIBUTION BY (k) INTO 3';

sub start_behind
{
	my ($session, $sql) = @_;

	$session->query($sql);
	$changer->send("ALTER TABLE t $change CONCURRENTLY");
	return wait_behind($session);
}

sub wait_behind
{
	my ($session) = @_;

	return wait_for($node, "SELECT @{[ $session->pid ]} = ANY (pg_blocking_pids(@{[ $changer->pid ]}))", name => 'it waits');
}

# Each leaves the change waiting for $holder, which lets go with $release.
my $release = 'ROLLBACK; SELECT pg_advisory_unlock_all()';
my $next = 2000;
my %stop_at = (
	'waiting for writers' => sub { start_behind($holder, 'BEGIN; DELETE FROM t WHERE k = 1') },
	'moving rows' => sub {
		my $index = sql(q{SELECT reltoastrelid::regclass || '_index' FROM pg_class c, t WHERE c.oid = t.tableoid AND k = 1010});
		start_behind($holder, "BEGIN; SET LOCAL allow_system_table_mods = on; ALTER INDEX $index SET TABLESPACE pg_default");
	},
	'building indexes' => sub { start_behind($holder, 'SELECT pg_advisory_lock(1)') },
	'waiting to switch' => sub { start_behind($holder, 'BEGIN; SELECT FROM t LIMIT 0') },
	'catching up' => sub {
		start_behind($keeper, 'BEGIN; SELECT FROM t LIMIT 0');
		$next++;
		sql(join '', map { "INSERT INTO $_ VALUES ($next, $next); UPDATE $_ SET body = 'x' || body WHERE k = 1005;" } qw(t mirror));
		$holder->query("SELECT pg_advisory_lock($next)");
		$keeper->query('COMMIT');
		wait_behind($holder);
	},
	'committing' => sub { start_behind($holder, 'SELECT pg_advisory_lock(3)') });
my @phases = ('waiting for writers', 'moving rows', 'building indexes', 'waiting to switch', 'catching up', 'committing');

my $leftovers = <<'SQL';
SELECT (SELECT count(*) FROM pg_class WHERE relname ~ '^distbucket_(new_|old_|[0-9]+(_0)?$)')
     + (SELECT count(*) FROM pg_trigger WHERE tgname ~ '^distbucket_capture')
     + (SELECT count(*) FROM distbucket.log_positions) + (SELECT count(*) FROM distbucket.progress)
     + (SELECT count(*) FROM pg_ls_tmpdir())
SQL

# A crash at the switch leaves the first page of each new index, as one in any DDL would.
my $lost_files = <<'SQL';
SELECT count(*)
FROM (SELECT 'base/' || oid FROM pg_database WHERE datname = current_database()) d (path), pg_ls_dir(path) file
WHERE file ~ '^\d+$' AND (pg_stat_file(path || '/' || file, true)).size > 8192
  AND NOT EXISTS (SELECT FROM pg_class WHERE pg_relation_filenode(oid)::text = file)
SQL
my $layout = q{SELECT array_agg(relid::oid) FROM pg_partition_tree('t')};

sub is_whole
{
	my ($name, $expected_layout) = @_;

	wait_for($node, "$leftovers; $lost_files", "0\n0", name => "$name: nothing is left over");
	is( sql("SELECT count(*) FROM ((TABLE t EXCEPT ALL TABLE mirror) UNION ALL (TABLE mirror EXCEPT ALL TABLE t)) d; $layout"),
		"0\n$expected_layout", "$name: the table is whole");
	return;
}

sub crash
{
	kill 'KILL', $changer->pid;
	$changer->try_finish;
	1 while $holder->try('SELECT') eq '';
	wait_for($node, 'SELECT true', name => 'the server comes back') or die "the server did not come back\n";
	connect_all();
	return;
}

connect_all();
my $old = sql($layout);
for my $phase (@phases)
{
	$stop_at{$phase}->();
	is(sql('SELECT pid, table_name, phase FROM distbucket.progress'), $changer->pid . "|t|$phase", "$phase: progress")
	  if $phase ne 'committing';
	is(sql('SELECT rows_done FROM distbucket.progress'), 999, 'with the rows done') if $phase eq 'moving rows';
	sql('SELECT pg_cancel_backend(' . $changer->pid . ')');
	like($changer->try_finish, qr/canceling statement/, "$phase: cancelled");
	$holder->query($release);
	is_whole("$phase, cancelled", $old);
}

sql('ALTER TABLE t ADD DISTRIBUTION BY RANGE (k) INTO 2');
($old, $change) = (sql($layout), 'MODIFY DISTRIBUTION BY (k) INTO 3');
for my $phase (@phases)
{
	$stop_at{$phase}->();
	sql('CHECKPOINT');
	isnt(sql($lost_files), 0, "$phase: the new layout has files") if $phase eq 'catching up';
	crash();
	is_whole("$phase, crashed", $old);
}

$change = 'DROP DISTRIBUTION';
for my $phase ('building indexes', 'catching up', 'committing')
{
	$stop_at{$phase}->();
	sql(q{SELECT nextval('fuse')});
	$holder->query($release);
	like($changer->try_finish, qr/division by zero/, "$phase: fails");
	sql('ALTER SEQUENCE fuse RESTART');
	is(sql($leftovers), 0, "$phase: the statement itself cleans up") if $phase ne 'committing';
	is_whole("$phase, failed", $old) if $phase ne 'committing';
}

# This begins among the leftovers of the last, and meets a row that its layout cannot take.
$change = 'MODIFY DISTRIBUTION BY DIRECT HASH (k)';
$stop_at{'waiting to switch'}->();
sql("INSERT INTO $_ VALUES (-1, 1)") for qw(t mirror);
$holder->query($release);
like($changer->try_finish, qr/is violated by some row/, 'a negative key that arrives meanwhile');
is_whole('refused key', $old);
$_->close for $changer, $holder, $keeper;

# A change that has committed survives a crash, with the rows that it caught up on.
for my $round ([ 'replica', 'MODIFY DISTRIBUTION BY (k) INTO 4' ], [ 'minimal', 'DROP DISTRIBUTION' ],
	[ 'minimal', 'ADD DISTRIBUTION BY (k) INTO 2' ])
{
	(my $level, $change) = @$round;
	$node->append_conf('postgresql.conf', "wal_level = $level\nmax_wal_senders = 0\nwal_skip_threshold = 0");
	$node->restart;
	connect_all();
	$stop_at{'catching up'}->();
	$holder->query($release);
	$changer->finish;
	$_->close for $changer, $holder, $keeper;
	my $new = sql($layout);
	$node->stop('immediate');
	$node->start;
	isnt($new, $old, "$change: done");
	is_whole("$change under wal_level $level", $new);
	$node->command_ok([ qw(pg_amcheck --heapallindexed --parent-check -s public), 'postgres' ], "$change: pg_amcheck");
}

done_testing();
