# A transaction's snapshot can lack commits that its own DDL has come after, and can see frozen rows
# that are newer than itself. Neither may leave a table wrong once it has been caught up.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('old', conf => "distbucket.max_workers = 0\ndistbucket.full_refresh_fallback = off");

sub sql
{
	my ($script) = @_;

	return $node->safe_psql('postgres', $script);
}

sub keep
{
	my ($name, $query) = @_;

	return "CREATE MATERIALIZED TABLE $name REFRESH_MODE = CONTINUOUS AS $query;";
}

sub catch_up
{
	my (@names) = @_;

	return join '', map { "CALL distbucket.catch_up('$_');" } @names;
}

my $plain = 'CREATE TABLE s (k int, unused int);';
my $parted = 'CREATE TABLE s (k int) PARTITION BY LIST (k); CREATE TABLE part PARTITION OF s FOR VALUES IN (1);';
my $inherited = 'CREATE TABLE s (k int); CREATE TABLE part () INHERITS (s);';
my $detach = 'ALTER TABLE s DETACH PARTITION part;';
my $reader = keep(m => 'SELECT k FROM s');
my $readers = $reader . keep(n => 'SELECT k FROM s');
my $joiner = keep(m => 'SELECT k FROM s a JOIN s b USING (k)');
my $write = 'INSERT INTO s VALUES (1);';
my $write_part = 'INSERT INTO part VALUES (1);';
my $frozen = "BEGIN; CREATE TABLE late PARTITION OF s FOR VALUES IN (2); COPY late FROM stdin (FREEZE);\n2\n\\.\nCOMMIT";

# Each has what comes first, what others commit after the snapshot, and what the transaction then does.
my %cases = (
	'a new table that is caught up' => [ $plain, $write, $reader . catch_up('m') ],
	'a new chain' => [ $plain, $write, $reader . keep(n => 'SELECT k FROM m JOIN s USING (k)') ],
	'a new reader of a trimmed log' =>
	  [ $plain . $reader, $write . catch_up('m'), keep(n => 'SELECT k FROM s') . catch_up('n') ],
	'TRUNCATE' => [ $plain . $reader, $write, 'TRUNCATE s;' . catch_up('m') ],
	'a rewrite' => [ $plain . $joiner, $write, $write . 'ALTER TABLE s ALTER unused TYPE bigint;' . catch_up('m') ],
	'ATTACH' =>
	  [ $parted . $detach . $reader, $write_part, 'ALTER TABLE s ATTACH PARTITION part FOR VALUES IN (1);' . catch_up('m') ],
	'DETACH' => [ $parted . $reader, $write, $detach . catch_up('m') ],
	'DROP of a partition' => [ $parted . $reader, $write, 'DROP TABLE part;' . catch_up('m') ],
	'DROP of a child' => [ $inherited . $reader, $write_part, 'DROP TABLE part;' . catch_up('m') ],
	'two readers after a DETACH' => [ $parted . $readers . $detach, $write_part, catch_up('m', 'n') ],
	'two readers of a new child' =>
	  [ $plain . $readers . 'CREATE TABLE part () INHERITS (s);', $write_part, catch_up('m', 'n') ],
	'a partition of frozen rows' => [
		$parted
		  . 'CREATE TABLE wanted (k int);'
		  . keep(m => 'SELECT k FROM s JOIN wanted USING (k)')
		  . 'INSERT INTO wanted VALUES (2);',
		$frozen,
		catch_up('m')
	]);

sql('\i test/lib/verify.sql');
my $old = session($node);

for my $name (sort keys %cases)
{
	my ($setup, $others, $own) = @{ $cases{$name} };

	sql($setup);
	$old->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	sql($others);
	$old->query("$own COMMIT");
	is(sql('SELECT verify(true)'), 'ok', "$name: the next refresh is right");
	is(sql('SELECT verify()'), 'ok', "$name: and the one after it incremental");
	sql('DROP TABLE IF EXISTS s, part, wanted CASCADE');
}

# Every transaction keeps the sum at 100. So a refresh stores 100, or fails with the given conflict.
my $gain = 'UPDATE s SET v = 100 WHERE k = 2;';
my $add_late = 'CREATE TABLE late PARTITION OF s FOR VALUES IN (3);';
my $attach = 'ALTER TABLE s ATTACH PARTITION outside FOR VALUES IN (3);';
my $move = 'UPDATE s SET k = 3 WHERE k = 1;';
my $partitions = 'change to the partitions';
my %transfers = (
	'a dropped partition' => [ "$gain DROP TABLE part;", '', 'rewrite' ],
	'a truncated partition' => [ "$gain TRUNCATE part;", '', 'rewrite' ],
	'a detached partition' => [ "$gain $detach", '', $partitions ],
	'a write to a newer partition' => [ $add_late, $move, $partitions ],
	'a write to an attached partition' => [ $attach, $move, $partitions ],
	'an attached partition' => [ "DELETE FROM part; UPDATE outside SET v = 50; $attach", '' ],
	'frozen rows' => [ "DELETE FROM part; $add_late COPY late FROM stdin (FREEZE);\n3\t50\n\\.\n", '' ]);

for my $mode ('CONTINUOUS', 'FULL')
{
	for my $name (sort keys %transfers)
	{
		my ($others, $own, $event) = @{ $transfers{$name} };

		sql(<<~"SQL");
			CREATE TABLE s (k int, v int) PARTITION BY LIST (k);
			CREATE TABLE part PARTITION OF s FOR VALUES IN (1);
			CREATE TABLE other PARTITION OF s FOR VALUES IN (2);
			CREATE TABLE outside AS SELECT 3 AS k, 0 AS v;
			INSERT INTO s VALUES (1, 50), (2, 50);
			CREATE MATERIALIZED TABLE m REFRESH_MODE = $mode AS SELECT sum(v) FROM s;
			SQL
		$old->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
		sql("BEGIN; $others COMMIT");
		like($old->try("$own ALTER MATERIALIZED TABLE m REFRESH"),
			$event ? qr/could not serialize access due to a concurrent $event of "s"/ : qr/^$/, "$mode, $name: the outcome");
		$old->query('COMMIT');
		is(sql('TABLE m;' . catch_up('m') . 'TABLE m'), "100\n100", "$mode, $name: the sum is one that the source has had");
		sql('DROP TABLE IF EXISTS s, part, outside CASCADE');
	}
}

# New buckets must not be left out of a table that only a policy reads.
sql(<<~"SQL");
	CREATE ROLE restricted;
	GRANT CREATE ON SCHEMA public TO restricted;
	$plain $write
	CREATE TABLE wanted AS SELECT 1 AS k;
	GRANT SELECT ON s, wanted TO restricted;
	ALTER TABLE s ENABLE ROW LEVEL SECURITY;
	CREATE POLICY only_wanted ON s USING (k IN (TABLE wanted));
	SET ROLE restricted;
	CREATE MATERIALIZED TABLE m REFRESH_MODE = FULL AS SELECT k FROM s;
	SQL
$old->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql('ALTER TABLE wanted ADD DISTRIBUTION BY (k) INTO 2 BUCKETS');
like($old->try('ALTER MATERIALIZED TABLE m REFRESH'),
	qr/could not serialize access due to a concurrent rewrite of "wanted"/, 'a table that a policy reads can conflict too');
$old->query('ROLLBACK');
sql('DROP TABLE s, wanted CASCADE');

# After a rewrite, a table looks empty to an older snapshot. A change of layout could hide one.
sql('CREATE ACCESS METHOD other_heap TYPE TABLE HANDLER heap_tableam_handler');
my $add = 'ADD DISTRIBUTION BY (k) INTO 1 BUCKETS;';
my $modify = 'MODIFY DISTRIBUTION INTO 3 BUCKETS;';
my $rewrite = 'SET ACCESS METHOD other_heap;';
my $rewrite_bucket = "ALTER TABLE %_b0 $rewrite";

# As above, with @ for the table and its kind, and % for its name.
my %conflicts = (
	'a rewrite' => [ '', "ALTER TABLE % $rewrite", '' ],
	'a rewrite of a new bucket' => [ '', "ALTER @ $add $rewrite_bucket", '' ],
	'a rewrite of a former bucket' => [ "ALTER @ $add", "$rewrite_bucket ALTER @ $modify", '' ],
	'a rewrite before its own change of layout' => [ "ALTER @ $add", $rewrite_bucket, "ALTER @ $modify" ],
	'a rewrite before it drops the distribution' => [ "ALTER @ $add", $rewrite_bucket, 'ALTER @ DROP DISTRIBUTION;' ]);

for my $mode ('CONTINUOUS', 'FULL')
{
	for my $changed ('TABLE s', 'MATERIALIZED TABLE m')
	{
		my $table = substr $changed, -1;
		my $create = "$plain $write CREATE MATERIALIZED TABLE m REFRESH_MODE = $mode AS SELECT k FROM s;";

		for my $name (sort keys %conflicts)
		{
			my ($setup, $others, $own) = map { s/@/$changed/gr =~ s/%/$table/gr } @{ $conflicts{$name} };

			sql($create . $setup);
			$old->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
			sql($others);
			like($old->try("$own ALTER MATERIALIZED TABLE m REFRESH"),
				qr/could not serialize access due to a concurrent rewrite/, "$mode, $table: $name is a conflict");
			$old->query('ROLLBACK');
			sql('DROP TABLE s CASCADE');
		}

		sql($create);
		for my $refresh (catch_up('m'), 'ALTER MATERIALIZED TABLE m REFRESH;')
		{
			for my $change ($add, $modify, 'DROP DISTRIBUTION;')
			{
				sql($write);
				is($old->query("BEGIN ISOLATION LEVEL REPEATABLE READ; ALTER $changed $change $refresh COMMIT; SELECT difference('m')"),
					'', "$mode: its own ALTER $changed $change is none, before $refresh");
			}
		}
		sql('DROP TABLE s CASCADE');
	}
}

# A transaction that writes the table's state sees two versions of that row, its own and the one
# of its snapshot. Here its own is on an earlier page, and so is found first.
sql("$plain $reader" . <<'SQL');
CREATE MATERIALIZED TABLE downstream REFRESH_MODE = FULL AS TABLE m;
CREATE PROCEDURE refresh_until_state_is_on(page int) LANGUAGE plpgsql AS $$ BEGIN
    FOR i IN 1 .. 2000 LOOP
        CALL distbucket.catch_up('m');
        IF (SELECT (ctid::text::point)[0] FROM distbucket.refresh_state WHERE table_id = 'm'::regclass) = page THEN
            RETURN;
        END IF;
    END LOOP;
    RAISE 'the row did not move';
END $$;
VACUUM FULL distbucket.refresh_state;
CALL refresh_until_state_is_on(1);
VACUUM (INDEX_CLEANUP on) distbucket.refresh_state;
SQL
my $resume = 'ALTER MATERIALIZED TABLE m SUSPEND; ALTER MATERIALIZED TABLE m RESUME;';
my $conflict = qr/could not serialize access due to a concurrent refresh of "m"/;

sql($write);
$old->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql('CALL refresh_until_state_is_on(0)');
$old->query("$resume SAVEPOINT resumed");
like($old->try(catch_up('m')), $conflict, 'a concurrent refresh is a conflict after RESUME too');
like($old->try('ROLLBACK TO resumed; ALTER MATERIALIZED TABLE downstream REFRESH'),
	$conflict, 'also downstream, where the time of that refresh would be taken for the snapshot\'s');
$old->query('ROLLBACK');

# The snapshot sees none of the rows of a table that is newer than itself.
for my $own ("$resume ALTER MATERIALIZED TABLE m REFRESH", 'ALTER MATERIALIZED TABLE m AS SELECT k + 1 AS k FROM s')
{
	sql('DROP MATERIALIZED TABLE IF EXISTS downstream, m');
	$old->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
	sql('CREATE MATERIALIZED TABLE m REFRESH_MODE = FULL AS SELECT k FROM s');
	is($old->query('SHOW CREATE MATERIALIZED TABLE m'), sql('SHOW CREATE MATERIALIZED TABLE m'), 'a newer table can be shown');
	like($old->try($own), $conflict, "but is a conflict for $own");
	$old->query('ROLLBACK');
}
$old->close;

done_testing();
