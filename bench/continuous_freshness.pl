# CONTINUOUS tables at a freshness of 1 second: the target -> what is measured.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;
use IPC::Run;
use List::Util qw(sum0);
use Time::HiRes qw(sleep);

my $SECONDS = $ENV{BENCH_SECONDS} // 20;
my $continuous = q{FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = CONTINUOUS};

sub cpu_seconds
{
	my ($pid) = @_;

	open my $file, '<', "/proc/$pid/schedstat" or die "process $pid has exited\n";
	my ($nanoseconds) = split ' ', <$file>;
	close $file;
	return $nanoseconds / 1e9;
}

sql('CREATE EXTENSION IF NOT EXISTS distbucket; CREATE SCHEMA idle');
sql(join '', map { <<~"SQL" } 1 .. 200);
	CREATE TABLE idle.source_$_ AS SELECT generate_series(1, 100) AS n;
	CREATE MATERIALIZED TABLE idle.total_$_ $continuous AS SELECT n % 10 AS k, sum(n) FROM idle.source_$_ GROUP BY 1;
	SQL
sleep 5;
my @pids = split /\n/, sql(q{SELECT pid FROM pg_stat_activity WHERE backend_type LIKE 'distbucket%'});
my $used = -sum0 map { cpu_seconds($_) } @pids;
sleep $SECONDS;
$used += sum0 map { cpu_seconds($_) } @pids;
sql('SELECT bool_and(fresh) FROM distbucket.materialized_tables') eq 't' or die "a table is not fresh\n";
report 'Share of a core for 200 idle tables', '%', 2, 100 * $used / $SECONDS, 'at most 1';

# The idle tables stay. One more session commits an order now and then, and waits to see it.
load_orders($ORDERS);
sql(<<~"SQL");
	CREATE SEQUENCE new_orders START @{[ $ORDERS + 1 ]} OWNED BY orders.id;
	CREATE MATERIALIZED TABLE daily $continuous
	    AS SELECT day, region, count(*), sum(amount) FROM orders JOIN customers c ON c.id = customer_id
	       GROUP BY day, region;
	CREATE INDEX ON daily (day);
	SQL
my $order = qq{INSERT INTO orders VALUES (nextval('new_orders'), 1 + floor(random() * @{[ $ORDERS / 20 ]}),
	date '2030-01-01' + floor(random() * 365)::int, 1, 'new')};
my $writers =
  IPC::Run::start([ qw(pgbench --no-vacuum --protocol=prepared --client=2 --rate=2000 --file=-), "--time=$SECONDS" ],
	\$order, \my $output, \my $errors);
$writers->pump_nb for 1 .. 2;
report 'Commit to visible at 2,000 a second, 99th percentile', 's', 1, sql(<<~"SQL"), 'at most 1';
	CREATE TEMP TABLE waits (number serial, committed timestamptz, seen timestamptz);
	DO \$\$
	DECLARE
	    until timestamptz = clock_timestamp() + interval '$SECONDS seconds';
	    arrived bigint;
	BEGIN
	    WHILE clock_timestamp() < until OR EXISTS (SELECT FROM waits WHERE seen IS NULL) LOOP
	        IF clock_timestamp() < until THEN
	            INSERT INTO orders VALUES (nextval('new_orders'), 1, '2040-01-01', 1, 'timed');
	            INSERT INTO waits (committed) VALUES (clock_timestamp());
	        END IF;
	        COMMIT;
	        arrived = (SELECT count FROM daily WHERE day = '2040-01-01');
	        UPDATE waits SET seen = clock_timestamp() WHERE seen IS NULL AND number <= arrived;
	        PERFORM pg_sleep(0.01);
	    END LOOP;
	END \$\$;
	SELECT extract(epoch FROM percentile_disc(0.99) WITHIN GROUP (ORDER BY seen - committed)) FROM waits;
	SQL
$writers->finish or die "pgbench failed: $errors\n";
report 'Transactions a second meanwhile', '', 2000, $output =~ /^tps = ([\d.]+)/m;
sql('DROP MATERIALIZED TABLE daily; DROP SCHEMA idle CASCADE');
