# Ticks of a date formatter: which partitions they redo, and from how fresh an upstream table.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('ticks', conf => "distbucket.max_workers = 0\ntimezone = 'UTC'");

sub sql { return $node->safe_psql('postgres', shift) }

# Makes it seem that the server has been down for so long.
sub rewind
{
	my ($interval) = @_;

	return sql(<<~"SQL");
		BEGIN;
		UPDATE pg_class SET relkind = 'r', relhasrules = false
			WHERE oid = 'distbucket.refresh_state'::regclass;
		UPDATE distbucket.refresh_state SET last_tick = last_tick - interval '$interval',
			refreshed_at = refreshed_at - interval '$interval',
			data_timestamp = data_timestamp - interval '$interval';
		UPDATE pg_class SET relkind = 'm', relhasrules = true
			WHERE oid = 'distbucket.refresh_state'::regclass;
		COMMIT;
		SQL
}

# A zone where it is about noon, and whose clocks went forward two days ago.
my $zone = sql(<<~'SQL');
	SELECT format('AAA%sBBB,%s,%s', extract(hour FROM now()) - 11,
		extract(doy FROM now() - interval '2 days') - 1, extract(doy FROM now() + interval '99 days') - 1)
	SQL
my $daily = q{PARTITIONED BY (day) WITH ('partition.fields.day.date-formatter' = 'yyyy-MM-dd')
	FRESHNESS = INTERVAL '1' DAY};
my $hourly = q{PARTITIONED BY (hour) WITH ('partition.fields.hour.date-formatter' = 'yyyy-MM-dd HH')
	FRESHNESS = INTERVAL '1' HOUR};

sql(<<~"SQL");
	SET TimeZone = '$zone';
	CREATE TABLE source AS SELECT ago, current_date - ago AS day, 0 AS version FROM generate_series(0, 6) ago;
	CREATE MATERIALIZED TABLE days $daily AS TABLE source;
	UPDATE source SET version = 1;
	CALL distbucket.catch_up('days');
	SQL
my $redone = 'SELECT array_agg(ago ORDER BY ago) FROM days WHERE version = 1';
is(sql($redone), '{0}', 'between ticks, only the current partition is redone');
rewind('24 hours');
is(sql("CALL distbucket.catch_up('days'); $redone"), '{0,1}', 'midnight redoes yesterday');
rewind('90 hours');
is(sql("CALL distbucket.catch_up('days'); $redone"),
	'{0,1,2,3,4}', 'missed ticks are made up across a change of the clock');

# Zones where it is about noon, and whose clocks go back at a time of a day from now.
sub zone_going_back
{
	my ($days, $hour) = @_;

	return sql(<<~"SQL");
		SELECT format('AAA%sBBB,%s,%s/$hour', extract(hour FROM now()) - 12,
			extract(doy FROM now() - interval '99 days') - 1, extract(doy FROM now() + interval '$days days') - 1)
		SQL
}

# The hour that comes twice is the last of a day, the first, or the second.
for my $hour (0, 1, 2)
{
	my $in_zone = "SET TimeZone = '@{[ zone_going_back(-2, $hour) ]}';";

	sql(<<~"SQL");
		$in_zone
		CREATE TABLE clock AS SELECT at, to_char(at, 'YYYY-MM-DD HH24') AS hour, at::date AS day, 0 AS version
			FROM generate_series(date_trunc('hour', now()) - interval '150 hours', now(), '1 hour') at;
		CREATE MATERIALIZED TABLE by_day $daily AS TABLE clock;
		CREATE MATERIALIZED TABLE by_hour $hourly AS TABLE clock;
		UPDATE clock SET version = 1;
		SQL
	is(sql('SELECT count(*) - count(DISTINCT hour) FROM clock'), 1, "the clock goes back at $hour:00");
	rewind('96 hours');
	is( sql(<<~"SQL"), "{1,2,3,4}|97\n96|t", 'and no tick is skipped or added');
		$in_zone
		CALL distbucket.catch_up('by_day');
		CALL distbucket.catch_up('by_hour');
		CALL distbucket.catch_up('by_hour');
		SELECT array_agg(DISTINCT current_date - day), count(*) FROM by_day WHERE version = 1 AND day < current_date;
		SELECT count(*) FILTER (WHERE at < (SELECT max(at) FROM clock)), max(at) - min(at) = (count(*) - 1) * interval '1 hour'
		FROM by_hour WHERE version = 1;
		SQL
	sql('DROP TABLE clock CASCADE');
}

is( sql(<<~"SQL"), "25|t", 'on a day of 25 hours, the next tick is still at midnight');
	SET TimeZone = '@{[ zone_going_back(0, 20) ]}';
	DROP TABLE days;
	CREATE MATERIALIZED TABLE days $daily AS TABLE source;
	SELECT extract(epoch FROM next_refresh - current_date::timestamptz)::int / 3600, next_refresh = current_date + 1
	FROM distbucket.materialized_tables;
	SQL

sql(<<~"SQL");
	DROP TABLE days;
	CREATE MATERIALIZED TABLE upstream REFRESH_MODE = FULL AS TABLE source;
	ALTER MATERIALIZED TABLE upstream SUSPEND;
	CREATE MATERIALIZED TABLE days $daily AS TABLE upstream;
	CREATE TABLE events AS SELECT now() - ago * interval '1 hour' AS at, 0 AS version
		FROM generate_series(0, 150) ago;
	CREATE MATERIALIZED TABLE hours $hourly
		AS SELECT to_char(at, 'YYYY-MM-DD HH24') AS hour, at::date AS day, version FROM events;
	CREATE MATERIALIZED TABLE rollup $daily AS SELECT day, min(version) AS version FROM hours GROUP BY day;
	UPDATE source SET version = 2;
	UPDATE events SET version = 1;
	SQL
rewind('120 hours');
sql("CALL distbucket.catch_up('rollup')");
is(sql('SELECT min(version) FROM rollup WHERE day BETWEEN current_date - 4 AND current_date - 2'),
	1, 'a tick waits for the ticks that its upstream table has to make up');

# Yesterday has ended on this table's clock, and goes on for an hour or more on that of the upstream one.
my ($here, $west) = map { sql("SELECT format('AAA%s', extract(hour FROM now()) + $_)") } -12, 2;
sql(<<~"SQL");
	SET TimeZone = '$here';
	CREATE TABLE labels (day date);
	SET TimeZone = '$west';
	CREATE MATERIALIZED TABLE western $daily AS TABLE labels;
	SET TimeZone = '$here';
	CREATE MATERIALIZED TABLE eastern $daily AS TABLE western;
	INSERT INTO labels VALUES (current_date - 1);
	CALL distbucket.catch_up('eastern');
	SQL
is(sql('SELECT count(*) FROM eastern; DROP TABLE labels CASCADE'), 1, 'a partition stays open while it is open upstream');

# A transaction that began yesterday, as far as its row tells, commits after the snapshot was taken.
my $reader = session($node);
sql(<<~"SQL");
	SET TimeZone = '$here';
	CREATE TABLE labels (day date);
	CREATE MATERIALIZED TABLE isolated $daily AS TABLE labels;
	SQL
rewind('24 hours');
$reader->query('BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT 1');
sql("SET TimeZone = '$here'; INSERT INTO labels VALUES (current_date - 1)");
$reader->query(q{CALL distbucket.catch_up('isolated'); COMMIT});
$reader->close;
is(sql(q{CALL distbucket.catch_up('isolated'); SELECT count(*) FROM isolated; DROP TABLE labels CASCADE}),
	1, 'a snapshot that has been overtaken closes no partition');

# Two suspended tables whose next tick is after that of their reader. One is due, and one is not.
my $morning = sql(q{SELECT format('AAA%s', extract(hour FROM now()) - 6)});
sql(<<~"SQL");
	SET TimeZone = '$here';
	CREATE TABLE labels (day date);
	CREATE MATERIALIZED TABLE paused @{[ $daily =~ s/'1' DAY/'1' SECOND REFRESH_MODE = FULL/r ]} AS TABLE labels;
	CREATE MATERIALIZED TABLE held $daily AS TABLE paused;
	SET TimeZone = '$morning';
	CREATE MATERIALIZED TABLE overdue $daily AS TABLE labels;
	SET TimeZone = '$here';
	CREATE MATERIALIZED TABLE failed $daily AS TABLE overdue;
	ALTER MATERIALIZED TABLE overdue SUSPEND;
	SQL
rewind('24 hours');
sql(q{ALTER MATERIALIZED TABLE paused SET FRESHNESS = INTERVAL '100000' DAY; ALTER MATERIALIZED TABLE paused SUSPEND});

sql('ALTER SYSTEM SET distbucket.max_workers = 2');
$node->reload;
wait_for(
	$node,
	q{SELECT last_error ~ 'upstream.*suspended' FROM distbucket.materialized_tables
	  WHERE table_name = 'days'::regclass},
	name => 'a tick is not spent on a stale upstream table', timeout => 30);
wait_for($node, q{SELECT last_error ~ 'overdue.*suspended' FROM distbucket.materialized_tables WHERE table_name = 'failed'::regclass},
	name => 'nor on one that has missed a later tick', timeout => 30);
wait_for($node, q{SELECT fresh, count(started_at) FROM distbucket.materialized_tables LEFT JOIN distbucket.refresh_history
	USING (table_name) WHERE table_name = 'held'::regclass GROUP BY 1}, 'f|1', name => 'nor on one whose own tick is yet to come');
sql('ALTER MATERIALIZED TABLE upstream RESUME');
wait_for($node, 'SELECT version FROM days WHERE ago = 3', '2', timeout => 30);

sql(<<~'SQL');
	CREATE TABLE moments (second text);
	CREATE MATERIALIZED TABLE seconds PARTITIONED BY (second) FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL
		WITH ('partition.fields.second.date-formatter' = 'yyyyMMdd HHmmss') AS TABLE moments;
	ALTER MATERIALIZED TABLE seconds SUSPEND;
	INSERT INTO moments SELECT to_char(now() + i * interval '1 second', 'YYYYMMDD HH24MISS')
		FROM unnest('{-3600, 0, 1, 2}'::int[]) i;
	ALTER MATERIALIZED TABLE seconds RESUME;
	SQL
wait_for($node, 'SELECT count(*) FROM seconds', '3', name => 'the worker serves each tick');

sql(<<~"SQL");
	CREATE MATERIALIZED TABLE untimed $daily REFRESH_MODE = CONTINUOUS AS TABLE source;
	UPDATE source SET version = 3;
	CALL distbucket.catch_up('untimed');
	SQL
is(sql('SELECT min(version) FROM untimed'), 3, 'a CONTINUOUS table has no ticks');

done_testing();
