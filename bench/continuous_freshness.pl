# What idle CONTINUOUS tables cost, and how soon a commit shows: the target -> what is measured.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;
use IPC::Run;
use List::Util qw(sum0);
use POSIX qw(sysconf _SC_CLK_TCK);
use Time::HiRes qw(sleep);

my $SECONDS = $ENV{BENCH_SECONDS} // 20;
my $DATABASES = $ENV{BENCH_DATABASES} // 50;

sub continuous
{
	my ($seconds) = @_;

	return "FRESHNESS = INTERVAL '$seconds' SECOND REFRESH_MODE = CONTINUOUS";
}

# The fields of /proc/PID/stat that follow the name, or none if the process has exited.
sub process_fields
{
	my ($pid) = @_;

	open my $file, '<', "/proc/$pid/stat" or return;
	my @fields = split ' ', <$file> =~ s/^.*\) //r;
	close $file;
	return @fields;
}

# The processor time of the whole server. Workers come and go, and the postmaster inherits theirs.
sub cpu_seconds
{
	my ($postmaster) = @_;
	my $ticks = sum0((process_fields($postmaster))[ 11 .. 14 ]);

	for my $pid (map { m{(\d+)$} } glob '/proc/[0-9]*')
	{
		my @fields = process_fields($pid);

		$ticks += $fields[11] + $fields[12] if @fields && $fields[1] == $postmaster;
	}
	return $ticks / sysconf(_SC_CLK_TCK);
}

# Autovacuum would visit each database too, with or without us.
sub report_idle
{
	my ($name, $target) = @_;
	my $postmaster = sql(q{SELECT split_part(pg_read_file('postmaster.pid'), E'\n', 1)});

	sql('ALTER SYSTEM SET autovacuum = off; SELECT pg_reload_conf(); CHECKPOINT');
	sleep $SECONDS / 2;
	my $used = -cpu_seconds($postmaster);
	sleep 3 * $SECONDS;
	$used += cpu_seconds($postmaster);
	sql('ALTER SYSTEM RESET autovacuum; SELECT pg_reload_conf()');
	sql('SELECT bool_and(fresh) FROM distbucket.materialized_tables') eq 't' or die "a table is not fresh\n";
	report "Share of a core for $name", '%', $target, 100 * $used / (3 * $SECONDS), 'at most 1';
	return;
}

sub idle_table
{
	my ($number, $seconds) = @_;

	return <<~"SQL";
		CREATE TABLE idle.source_$number AS SELECT generate_series(1, 100) AS n;
		CREATE MATERIALIZED TABLE idle.total_$number @{[ continuous($seconds) ]}
		    AS SELECT n % 10 AS k, sum(n) FROM idle.source_$number GROUP BY 1;
		SQL
}

my $first_table = 'CREATE EXTENSION IF NOT EXISTS distbucket; CREATE SCHEMA idle;' . idle_table(0, 0.02);
sql($first_table);
report_idle('an idle table at 20 ms', 1);

sql("CREATE DATABASE idle_$_;\n\\connect idle_$_\n$first_table") for 2 .. $DATABASES;
report_idle("$DATABASES idle databases", 1);
sql("DROP DATABASE idle_$_") for 2 .. $DATABASES;

sql(join '', map { idle_table($_, 1) } 1 .. 199);
report_idle('200 idle tables', 2);

# The idle tables stay.
load_orders($ORDERS);
sql(<<~"SQL");
	CREATE SEQUENCE new_orders START @{[ $ORDERS + 1 ]} OWNED BY orders.id;
	CREATE MATERIALIZED TABLE daily @{[ continuous(1) ]}
	    AS SELECT day, region, count(*), sum(amount) FROM orders JOIN customers c ON c.id = customer_id
	       GROUP BY day, region;
	CREATE INDEX ON daily (day);
	SQL
my $order = qq{INSERT INTO orders VALUES (nextval('new_orders'), 1 + floor(random() * @{[ $ORDERS / 20 ]}),
	date '2030-01-01' + floor(random() * 365)::int, 1, 'new')};

# One more session commits an order now and then, and looks for it every hundredth of the freshness,
# or millisecond. It keeps its notes in arrays, so that they load the server little.
for my $milliseconds (1000, 10)
{
	my $pause = $milliseconds < 100 ? 0.001 : $milliseconds / 100_000;

	sql("ALTER MATERIALIZED TABLE daily SET FRESHNESS = INTERVAL '@{[ $milliseconds / 1000 ]}' SECOND");
	my $writers =
	  IPC::Run::start([ qw(pgbench --no-vacuum --protocol=prepared --client=2 --rate=2000 --file=-), "--time=$SECONDS" ],
		\(my $script = $order), \my $output, \my $errors);
	$writers->pump_nb for 1 .. 2;
	report "Commit to visible at $milliseconds ms, 99th percentile", 'ms', $milliseconds, sql(<<~"SQL"), 'at most 1';
		CREATE TEMP TABLE waits (wait interval);
		DO \$\$
		DECLARE
		    until timestamptz = clock_timestamp() + interval '$SECONDS seconds';
		    earlier bigint = (SELECT count(*) FROM orders WHERE status = 'timed');
		    committed timestamptz[] = '{}';
		    waited interval[] = '{}';
		    arrived bigint;
		BEGIN
		    WHILE clock_timestamp() < until OR cardinality(waited) < cardinality(committed) LOOP
		        IF clock_timestamp() < until AND (random() < 0.1 OR $pause > 0.001) THEN
		            INSERT INTO orders VALUES (nextval('new_orders'), 1, '2040-01-01', 1, 'timed');
		            COMMIT;
		            committed = committed || clock_timestamp();
		        END IF;
		        COMMIT;
		        arrived = (SELECT count FROM daily WHERE day = '2040-01-01') - earlier;
		        WHILE cardinality(waited) < arrived LOOP
		            waited = waited || (clock_timestamp() - committed[cardinality(waited) + 1]);
		        END LOOP;
		        PERFORM pg_sleep($pause);
		    END LOOP;
		    INSERT INTO waits SELECT unnest(waited);
		END \$\$;
		SELECT 1000 * extract(epoch FROM percentile_disc(0.99) WITHIN GROUP (ORDER BY wait)) FROM waits;
		SQL
	$writers->finish or die "pgbench failed: $errors\n";
	report 'Transactions a second meanwhile', '', 2000, $output =~ /^tps = ([\d.]+)/m;
}
sql('DROP MATERIALIZED TABLE daily; DROP SCHEMA idle CASCADE');
