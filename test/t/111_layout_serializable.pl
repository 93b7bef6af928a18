# SERIALIZABLE finds the conflicts of a transaction that read a table before its layout changed.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('main', conf => "autovacuum = off\ndistbucket.max_workers = 0");
my ($main, $first, $second) = map { session($node) } 1 .. 3;
my $BEGIN = 'BEGIN ISOLATION LEVEL SERIALIZABLE';
my $CONFLICT = qr/could not serialize access due to read\/write dependencies/;
my $BUCKETS = 'DISTRIBUTED BY DIRECT HASH (id) INTO 2 BUCKETS';
my $MODIFY = 'ALTER TABLE t MODIFY DISTRIBUTION INTO 3 BUCKETS';

# Write skew: the first reads t and writes "other", and the second does the reverse. The change comes
# between the first's commit and the second's write. Returns the second's error, or the change's.
sub skew
{
	my (%given) = @_;
	my %case = (
		layout => $BUCKETS,
		read => 'SELECT count(*) FROM t',
		change => $MODIFY,
		write => 'INSERT INTO t VALUES (5, 1)',
		%given);

	$main->query(<<~"SQL");
		DROP TABLE IF EXISTS t, other;
		CREATE TABLE other AS SELECT 0 AS n;
		CALL distbucket.execute('CREATE TABLE t (id int, day int, PRIMARY KEY (id, day)) $case{layout}');
		SQL
	$main->query($case{fill} // 'INSERT INTO t VALUES (1, 1), (2, 1)');
	$second->query("$BEGIN; TABLE other");
	$first->query("$BEGIN; $case{read}; UPDATE other SET n = 1; COMMIT");
	my $error = $main->try($case{change}) || $second->try($case{write}) || $second->try('COMMIT');

	$second->query('ROLLBACK');
	return $error;
}

my $BY_INDEX = 'SET LOCAL enable_seqscan = off; SELECT * FROM t WHERE id = 5';
my $PARTITIONS = "PARTITIONED BY (day) $BUCKETS";

like(skew(change => $_), $CONFLICT, $_)
  for 'SELECT 1', $MODIFY, "$MODIFY CONCURRENTLY", 'ALTER TABLE t DROP DISTRIBUTION',
  'ALTER TABLE t DROP DISTRIBUTION CONCURRENTLY', "BEGIN; $MODIFY; ROLLBACK", "$MODIFY; ALTER TABLE t REBUILD";
like(skew(write => $_), $CONFLICT, $_)
  for 'UPDATE t SET day = 2', 'DELETE FROM t WHERE id = 1', 'INSERT INTO t_b2 VALUES (5, 1)',
  "COPY t FROM STDIN;\n5\t1\n\\.\nSELECT 1", 'TRUNCATE t', 'TRUNCATE t_b1', 'DROP TABLE t';
like(skew(read => $BY_INDEX), $CONFLICT, "a gap in a bucket's index");
like(skew(layout => 'WITH (fillfactor = 90)', read => $BY_INDEX, change => "ALTER TABLE t ADD DISTRIBUTION BY (id) INTO 2 $_"),
	$CONFLICT, "a gap in a plain table's index $_")
  for '', 'CONCURRENTLY';

my @partitioned = (layout => $PARTITIONS, change => 'ALTER TABLE t ADD PARTITION (1)');

like(skew(@partitioned), $CONFLICT, 'rows that leave a default partition');
like(skew(@partitioned, fill => 'SELECT 1'), $CONFLICT, 'a new partition beside an empty default one');
like(skew(@partitioned, write => 'ALTER TABLE t DROP PARTITION (1)'), $CONFLICT, 'DROP PARTITION');

is(skew(read => 'SELECT 1'), '', 'no conflict without a read');
is(skew(write => 'SELECT * FROM t FOR UPDATE'), '', 'or without a write');
$_->close for $main, $first, $second;

# A writer may now lack the library.
$node->append_conf('postgresql.conf', q{shared_preload_libraries = ''});
$node->restart;
$_ = session($node) for $main, $first, $second;
my $EXECUTE = "CALL distbucket.execute('$MODIFY')";

like(skew(change => $EXECUTE), qr/cannot change the layout of table "t" while serializable/, 'without preloading, a change is refused');
is($main->try($EXECUTE), '', 'until the overlapping transactions have ended');
like(skew(read => "SELECT count(*) FROM t; $EXECUTE", change => 'SELECT 1'), $CONFLICT, "and a transaction's own reads count");

done_testing();
