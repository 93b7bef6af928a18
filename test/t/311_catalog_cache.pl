# A session that has refreshed a table before reads little from the catalogs to do so again, however
# many buckets the source has. Yet it notices every change to what it has cached.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('cache',
	conf => "distbucket.max_workers = 0\ndistbucket.full_refresh_fallback = off\nautovacuum = off");
my $reader = session($node);
my $other = session($node);
my $query = 'SELECT k, sum(v) AS v FROM s GROUP BY k';
my $plain = 'CREATE TABLE s (k int, v int)';
my $distributed = "$plain DISTRIBUTED BY HASH (k) INTO 64 BUCKETS";
my $nested = <<~"SQL";
	$plain PARTITION BY RANGE (k);
	CREATE TABLE middle PARTITION OF s FOR VALUES FROM (0) TO (10) PARTITION BY LIST (k);
	CREATE TABLE one PARTITION OF middle FOR VALUES IN (1);
	CREATE TABLE two PARTITION OF middle FOR VALUES IN (2);
	CREATE TABLE spare (k int, v int);
	INSERT INTO spare VALUES (3, 3)
	SQL

# Refreshes "m" after one new row, and returns how often that scanned each catalog's indexes.
sub refresh
{
	my $scans = <<~'SQL';
		SELECT sum(pg_stat_get_xact_numscans(indexrelid)) FROM pg_index
		WHERE indrelid IN ('pg_trigger'::regclass, 'pg_depend'::regclass, 'pg_inherits'::regclass)
		GROUP BY indrelid ORDER BY indrelid::regclass::text
		SQL

	$other->query('INSERT INTO s VALUES (1, 1)') unless @_;
	my @counts = split /\n/, $reader->query("BEGIN; $scans; CALL distbucket.catch_up('m'); $scans; COMMIT");
	return { map { (qw(pg_depend pg_inherits pg_trigger))[$_] => $counts[ $_ + 3 ] - $counts[$_] } 0 .. 2 };
}

# Makes a source and a table over it, and fills the reader's cache.
sub start_over
{
	my ($source, $definition) = @_;

	$other->query('DROP MATERIALIZED TABLE IF EXISTS m; DROP TABLE IF EXISTS s, spare, one, two CASCADE');
	$other->query("$source; INSERT INTO s VALUES (1, 1), (2, 2)");
	$other->query('CREATE MATERIALIZED TABLE m REFRESH_MODE = CONTINUOUS AS ' . ($definition // $query));
	refresh() for 1 .. 3;
	return;
}

sub is_right
{
	my ($name) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return is($reader->query('TABLE m ORDER BY k'), $reader->query("$query ORDER BY k"), $name);
}

sub definition
{
	return $reader->query(q{SELECT distbucket.show('SHOW CREATE MATERIALIZED TABLE m')});
}

for my $source ([ 'a plain table', $plain ], [ '64 buckets', $distributed ])
{
	my ($name, $sql) = @$source;

	start_over($sql);
	my $scans = refresh();
	is($scans->{pg_trigger}, 0, "$name: a refresh reads no trigger again");
	is($scans->{pg_depend}, 0, "$name: a refresh reads no dependency again");
	cmp_ok($scans->{pg_inherits}, '<=', 2, "$name: a refresh scans pg_inherits only to lock the leaves");
	is_right("$name: the table is right");
}

start_over($plain);
$other->query('ALTER TABLE m ALTER v SET STATISTICS 10');
my $reread = refresh()->{pg_trigger};
ok($reread >= 1 && $reread <= 4, "an invalidated definition is not read for each use ($reread scans)");

# A commit is visible before its invalidations arrive, but holds its locks until they have been sent.
# After many transactions, those on the relations are looked for, rather than those on the XIDs.
start_over($distributed);
my $bucket = $other->query(q{SELECT min(relid::text) FROM pg_partition_tree('s') WHERE isleaf});
$other->query('DO $$ BEGIN FOR i IN 1 .. 300 LOOP PERFORM pg_current_xact_id(); COMMIT; END LOOP; END $$');
$other->query("INSERT INTO s VALUES (1, 1); BEGIN; LOCK $bucket IN SHARE ROW EXCLUSIVE MODE");
cmp_ok(refresh('no new row')->{pg_trigger}, '>=', 3 * 64, 'the cache is not used while a bucket is locked for DDL');
$other->query('COMMIT');

# The XID of an open subtransaction looks like that of a commit that still holds its locks.
start_over($distributed);
$bucket = $other->query(q{SELECT min(relid::text) FROM pg_partition_tree('s') WHERE isleaf});
$other->query("BEGIN; LOCK $bucket IN SHARE ROW EXCLUSIVE MODE; SAVEPOINT a; CREATE TABLE spare ()");
$node->safe_psql('postgres', 'SELECT pg_current_xact_id()');
cmp_ok(refresh('no new row')->{pg_trigger}, '>=', 3 * 64, 'nor while an XID that seems to have ended is locked');
$other->query('ROLLBACK');

my $unlogged = 'ALTER TABLE two DISABLE TRIGGER ALL; INSERT INTO s VALUES (2, 5);';
my $enable = <<~'SQL';
	SELECT format('ALTER TABLE two ENABLE ALWAYS TRIGGER %I', tgname) FROM pg_trigger WHERE tgrelid = 'two'::regclass \gexec
	SQL
my %changes = (
	'a disabled trigger' => $unlogged,
	'a trigger that was disabled for a while' => "$unlogged\n$enable",
	'ATTACH below the top' => 'ALTER TABLE middle ATTACH PARTITION spare FOR VALUES IN (3)',
	'DETACH' => 'ALTER TABLE middle DETACH PARTITION two',
	'DETACH CONCURRENTLY' => 'ALTER TABLE middle DETACH PARTITION two CONCURRENTLY',
	'DROP of a partition' => 'DROP TABLE two');

for my $change (sort keys %changes)
{
	for my $who ([ 'this', $reader ], [ 'another', $other ])
	{
		start_over($nested);
		$who->[1]->query($changes{$change});
		refresh();
		is_right("$change, in $who->[0] session");
	}
}

start_over("$plain; CREATE TABLE spare (k int, v int); INSERT INTO spare VALUES (3, 3)");
for my $change ('INHERIT', 'NO INHERIT')
{
	$other->query("ALTER TABLE spare $change s");
	refresh();
	is_right($change);
	refresh() for 1 .. 2;
}

# If the reader kept a checksum that others do not compute, they would take turns at full refreshes.
my $last_kind = 'SELECT kind FROM distbucket.refresh_history ORDER BY started_at DESC LIMIT 1';
my %harmless = (
	'a rollback' => "BEGIN; $unlogged CALL distbucket.catch_up('m'); ROLLBACK",
	'a rollback to a savepoint' => "BEGIN; SAVEPOINT a; $unlogged CALL distbucket.catch_up('m'); ROLLBACK TO a; COMMIT",
	'VACUUM FULL of pg_trigger' => 'VACUUM FULL pg_trigger',
	'VACUUM FULL of pg_inherits' => 'VACUUM FULL pg_inherits');

for my $change (sort keys %harmless)
{
	start_over($nested);
	$reader->query($harmless{$change});
	refresh();
	$node->safe_psql('postgres', q{INSERT INTO s VALUES (1, 1); CALL distbucket.catch_up('m')});
	is($reader->query($last_kind), 'incremental', "after $change, a new session computes the same checksum");
	is_right("after $change, the table is right");
}

start_over($plain);
my $before = definition();
my $alter = q{ALTER MATERIALIZED TABLE m SET FRESHNESS = INTERVAL '7' MINUTE};
$reader->query("BEGIN; SAVEPOINT a; $alter");
my $altered = definition();
isnt($altered, $before, 'a session sees its own change of a definition');
$reader->query('ROLLBACK TO a');
is(definition(), $before, 'and its rollback');
$other->query($alter);
is(definition(), $altered, 'and, in the same transaction, the change of another session');
$reader->query('COMMIT');

start_over("$plain; CREATE VIEW between_them AS TABLE s", 'SELECT k, sum(v) AS v FROM between_them GROUP BY k');
$other->query(<<~'SQL');
	CREATE MATERIALIZED TABLE upstream REFRESH_MODE = CONTINUOUS AS TABLE s;
	CREATE OR REPLACE VIEW between_them AS TABLE upstream
	SQL
refresh();
is_right('a replaced view brings a new table into the refresh');

$_->close for $reader, $other;
done_testing();
