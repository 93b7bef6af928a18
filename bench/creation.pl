# Creating buckets: hand-written statements in one transaction -> distbucket.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

sql('CREATE EXTENSION IF NOT EXISTS distbucket');

my $columns = 'id bigint PRIMARY KEY, note text';
report 'Create 480 buckets', 's', compare(
	sub { timed_then_dropped('wide', 'BEGIN;' . by_hand('wide', $columns, 480) . 'COMMIT;') },
	sub { timed_then_dropped('wide', "CREATE TABLE wide ($columns) DISTRIBUTED BY (id) INTO 480") });
