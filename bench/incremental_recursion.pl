# WITH RECURSIVE over a tree with a node for each order, after ten leaves have moved: catch_up -> REFRESH MATERIALIZED VIEW.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

sql(<<~"SQL");
	CREATE EXTENSION IF NOT EXISTS distbucket;
	CREATE TABLE nodes (id int PRIMARY KEY, parent int) \\;
	INSERT INTO nodes SELECT i, nullif((i + 8) / 10, 0) FROM generate_series(1, $ORDERS) i \\;
	CREATE INDEX ON nodes (parent);
	VACUUM ANALYZE nodes;
	SQL

# Gives leaves, which are in the upper half, parents in the first twentieth.
sub move_leaves
{
	my $leaves = join ', ', map { $ORDERS - int rand $ORDERS / 2 } 1 .. 10;

	sql("UPDATE nodes SET parent = 1 + floor(random() * $ORDERS / 20) WHERE id IN ($leaves)");
	return timed_increment('ours');
}

for my $union ('UNION ALL', 'UNION')
{
	my $query = <<~"SQL";
		WITH RECURSIVE tree AS (SELECT id, parent, 0 AS depth FROM nodes WHERE parent IS NULL $union
		    SELECT n.id, n.parent, depth + 1 FROM tree JOIN nodes n ON n.parent = tree.id) TABLE tree
		SQL

	sql(<<~"SQL");
		CREATE MATERIALIZED VIEW theirs AS $query;
		CREATE MATERIALIZED TABLE ours FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = CONTINUOUS AS $query \\;
		ALTER MATERIALIZED TABLE ours SUSPEND;
		VACUUM ANALYZE ours;
		SQL
	report "recursive $union", 's', compare(\&move_leaves, sub { timed('REFRESH MATERIALIZED VIEW theirs') }), 'at least 100';
	sql('DROP MATERIALIZED TABLE ours; DROP MATERIALIZED VIEW theirs');
}
sql('DROP TABLE nodes');
