# Distributed tables against the same layouts written by hand: baseline -> distbucket.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

load_orders(2_000_000);

sql('ALTER TABLE orders ADD DISTRIBUTION BY (id) INTO 16');
report 'Redistribute 16 to 32 buckets', 's', compare(
	sub {
		timed_then_dropped('copied', 'BEGIN;' . by_hand('copied', 'LIKE orders', 32) . <<~'SQL');
			INSERT INTO copied SELECT * FROM orders;
			ALTER TABLE copied ADD PRIMARY KEY (id);
			CREATE INDEX ON copied (customer_id);
			COMMIT;
			SQL
	},
	sub {
		sql('CHECKPOINT');
		my $seconds = timed('ALTER TABLE orders MODIFY DISTRIBUTION INTO 32 BUCKETS');
		sql('ALTER TABLE orders MODIFY DISTRIBUTION INTO 16 BUCKETS; VACUUM orders');
		return $seconds;
	}),
  'at most 0.9';

# Tables partitioned by hand are planned as PostgreSQL would, with or without its settings.
sql(join '', <<~'SQL', map { by_hand("hand_$_", 'LIKE orders', 16) } qw(a b));
	CREATE TABLE ours_a DISTRIBUTED BY (id) INTO 16 AS TABLE orders;
	CREATE TABLE ours_b DISTRIBUTED BY (id) INTO 16 AS TABLE orders;
	SQL
sql('INSERT INTO hand_a TABLE orders; INSERT INTO hand_b TABLE orders; VACUUM ANALYZE');

my $settings = 'SET enable_partitionwise_join = on; SET enable_partitionwise_aggregate = on;';
for my $query (
	[ 'Join', 'SELECT sum(a.amount + b.amount) FROM @_a a JOIN @_b b USING (id)' ],
	[ 'GROUP BY', 'SELECT max(total) FROM (SELECT sum(amount) AS total FROM @_a GROUP BY id) s' ])
{
	my ($name, $by_hand, $ours) = ($query->[0], map { $query->[1] =~ s/@/$_/gr } qw(hand ours));

	report "$name on the bucket key, against default settings", 's',
	  compare(sub { timed($by_hand) }, sub { timed($ours) });
	report "$name on the bucket key, against partitionwise settings", 's',
	  compare(sub { timed("$settings $by_hand") }, sub { timed($ours) }), 'at most 1.1';
}
sql('DROP TABLE hand_a, hand_b, ours_a, ours_b');
