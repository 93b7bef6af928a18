# DDL that has waited for another transaction's does what it would have done after it.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('behind', conf => 'distbucket.max_workers = 0');
my $first = session($node);
my $second = session($node);

my $create = <<'SQL';
SET client_min_messages = warning;
DROP SCHEMA IF EXISTS public, other CASCADE;
CREATE SCHEMA public;
CREATE SCHEMA other;
CREATE TABLE t (k int, v int, CONSTRAINT sorted PRIMARY KEY (k));
ALTER TABLE t CLUSTER ON sorted;
ALTER TABLE t ADD DISTRIBUTION BY (k) INTO 2 BUCKETS;
INSERT INTO t SELECT generate_series(1, 20);
CREATE TABLE spare (k int, v int) DISTRIBUTED BY (v) INTO 3 BUCKETS;
SQL
my $describe = <<'SQL';
SELECT format('%s %s %s', oid::regclass, relowner::regrole, relrowsecurity) FROM pg_class
WHERE relnamespace::regnamespace::text IN ('public', 'other') ORDER BY 1;
SELECT format('SHOW CREATE TABLE %s', table_name) FROM distbucket.tables ORDER BY 1 \gexec
SQL
my $modify = 'ALTER TABLE t MODIFY DISTRIBUTION BY RANGE (k) INTO 5 BUCKETS';
my $swap = 'DROP TABLE t; ALTER TABLE spare RENAME TO t';

$node->safe_psql('postgres', 'CREATE ROLE heir');
for my $case (
	map({ ([ $_, 'ALTER INDEX sorted RENAME TO renamed' ], [ $_, 'ALTER TABLE t RENAME CONSTRAINT sorted TO renamed' ]) }
		$modify, "ALTER TABLE t SET ('a' = 'b')"),
	[ $swap, 'ALTER TABLE t RENAME TO renamed' ],
	[ $swap, 'ALTER TABLE t SET SCHEMA other' ],
	[ $swap, 'ALTER TABLE t OWNER TO heir' ],
	[ $swap, 'ALTER TABLE t ENABLE ROW LEVEL SECURITY' ])
{
	my ($ahead, $behind) = @$case;
	my $expected = $node->safe_psql('postgres', "$create $ahead; $behind; $describe");

	$node->safe_psql('postgres', $create);
	$first->query("BEGIN; $ahead");
	$second->send($behind);
	wait_for($node, 'SELECT count(*) > 0 FROM pg_locks WHERE NOT granted');
	$first->query('COMMIT');
	is($second->try_finish . $node->safe_psql('postgres', $describe), $expected, "$behind, behind $ahead");
}

$_->close for $first, $second;
done_testing();
