# The older partitions of a table with a date formatter outlast a restore, and a tick misses no row.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('history', conf => "timezone = 'UTC'\nmax_prepared_transactions = 2");
my $dump = $node->basedir . '/history.dump';

sub sql
{
	my ($script, $database) = @_;

	return $node->safe_psql($database // 'postgres', $script);
}

sub restore
{
	my ($database, @options) = @_;

	sql("CREATE DATABASE $database");
	return $node->command_ok([ 'pg_restore', '-d', $database, @options, $dump ], "restore into $database");
}

# In this zone it is about noon. The table's last tick was two days ago, and five days are purged.
my $zone = sql(q{SELECT format('AAA%s', extract(hour FROM now()) - 12)});
sql(<<~"SQL");
	SET TimeZone = '$zone';
	CREATE TABLE sales AS SELECT current_date - ago AS day, ago, 1 AS amount FROM generate_series(2, 7) ago;
	CREATE MATERIALIZED TABLE daily PARTITIONED BY (day) WITH ('partition.fields.day.date-formatter' = 'yyyy-MM-dd')
	    FRESHNESS = INTERVAL '1' DAY AS SELECT day, ago, sum(amount) FROM sales GROUP BY 1, 2;
	ALTER MATERIALIZED TABLE daily SUSPEND;
	SELECT format('COMMENT ON TRIGGER distbucket_materialized ON daily IS %L',
	              'last_tick=' || substr(obj_description(oid), 11)::bigint - 2 * 86400 * 1000000::bigint)
	FROM pg_trigger WHERE tgname = 'distbucket_materialized' \\gexec
	DELETE FROM sales WHERE ago > 2;
	INSERT INTO sales SELECT current_date - ago, ago, 1 FROM generate_series(0, 2) ago;
	SQL
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'postgres' ], 'dump');

my $sums = q{SELECT string_agg(ago || ':' || sum, ' ' ORDER BY ago), (SELECT fresh FROM distbucket.materialized_tables) FROM daily};
my $resume = 'ALTER MATERIALIZED TABLE daily RESUME';

restore('whole');
sql($resume, 'whole');
wait_for($node, $sums, '0:1 1:1 2:2 3:1 4:1 5:1 6:1 7:1|t',
	dbname => 'whole', name => 'a restore keeps the history, and makes up the ticks that were pending');

my @reload = ('pg_restore', '--data-only', '--disable-triggers', '-d', 'whole', $dump);
my $reloaded = "CALL distbucket.catch_up('daily'); $sums";

sql('TRUNCATE sales', 'whole');
$node->command_fails_like(\@reload, qr/holds history.*truncate it first/s, 'a data-only restore over history is refused');
is(sql($reloaded, 'whole'), '0:1 1:1 2:2 3:1 4:1 5:1 6:1 7:1|t', 'and doubles no row');
sql('ALTER MATERIALIZED TABLE daily SUSPEND; ALTER TABLE daily DISABLE TRIGGER USER; TRUNCATE daily, sales', 'whole');
$node->command_ok(\@reload, 'the table can be emptied and reloaded while its guard is off');
is(sql("ALTER TABLE daily ENABLE TRIGGER USER; $resume; $reloaded", 'whole'),
	'0:1 1:1 2:1 3:1 4:1 5:1 6:1 7:1|t', 'and then gets the partitions that the dump lacks');

restore('uncommented', '--no-comments');
like(($node->psql('uncommented', 'ALTER MATERIALIZED TABLE daily SET REFRESH_MODE = CONTINUOUS'))[2],
	qr/would lose rows/, 'a table whose last tick is not known has history too');
sql($resume, 'uncommented');
wait_for($node, $sums, '0:1 1:1 2:1 3:1 4:1 5:1 6:1 7:1|t',
	dbname => 'uncommented', name => 'it gets the partitions that it lacks');

sql(<<~'SQL', 'uncommented');
	CREATE ROLE keeper;
	GRANT ALL ON sales TO keeper;
	GRANT ALL ON SCHEMA public TO keeper;
	ALTER TABLE daily OWNER TO keeper, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
	SQL
sql('CREATE DATABASE secured');
$node->command_ok([ 'pg_dump', '--no-comments', '-f', "$dump.sql", 'uncommented' ], 'dump');
is(sql("\\o /dev/null\n\\i $dump.sql\n\\o\nRESET ALL; CALL distbucket.catch_up('daily'); $sums", 'secured'),
	'0:1 1:1 2:1 3:1 4:1 5:1 6:1 7:1|t', 'and no other, though row security hides its rows from its owner');

restore('bare', '--schema-only');
sql("INSERT INTO sales VALUES ('2020-01-01', 9, 1); $resume", 'bare');
wait_for($node, $sums, '9:1|t', dbname => 'bare', name => 'an empty table is filled whole');

# Each tick replaces the partitions of two seconds.
sql(<<~'SQL');
	DROP TABLE sales CASCADE;
	CREATE TABLE moments (second text DEFAULT to_char(now(), 'YYYYMMDD HH24MISS'), note text);
	CREATE MATERIALIZED TABLE relayed FRESHNESS = INTERVAL '1' MINUTE AS TABLE moments;
	CREATE MATERIALIZED TABLE seconds PARTITIONED BY (second) FRESHNESS = INTERVAL '2' SECOND REFRESH_MODE = FULL
	    WITH ('partition.fields.second.date-formatter' = 'yyyyMMdd HHmmss') AS TABLE relayed;
	INSERT INTO moments SELECT to_char(now() + i * interval '1 second', 'YYYYMMDD HH24MISS'), 'each'
	FROM generate_series(0, 3) i;
	SQL
wait_for($node, 'SELECT count(*) FROM seconds', 4, name => 'a tick serves every partition since the one before');

my $by_second = q{PARTITIONED BY (second) WITH ('partition.fields.second.date-formatter' = 'yyyyMMdd HHmmss')
	REFRESH_MODE = FULL};
my $writer = session($node);
my $pid = $writer->query('SELECT pg_backend_pid()');
my $reason = q{SELECT reason FROM distbucket.materialized_tables WHERE NOT fresh AND table_name = 'seconds'::regclass};
my $waits = 'its tick waits for a transaction that began before it';

$writer->query('BEGIN READ ONLY; SELECT 1');
sql(q{INSERT INTO moments (note) VALUES ('beside')});
wait_for($node, q{SELECT count(*) FROM seconds WHERE note = 'beside'}, 1, name => 'a tick does not wait for a reader');

$writer->query('COMMIT; BEGIN; SAVEPOINT reading; SET TRANSACTION READ ONLY; SELECT 1; ROLLBACK TO reading');
wait_for($node, $reason, "$waits, in process $pid", name => 'a tick waits for a transaction that has yet to write');
$writer->query(q{INSERT INTO moments (note) VALUES ('late'); PREPARE TRANSACTION 'late'});
my $prepared = sql('SELECT now()');
wait_for($node, "SELECT now() > '$prepared'::timestamptz + interval '1 second'");
is(sql($reason), "$waits, prepared as 'late'", 'and for one that is prepared');
like(($node->psql('postgres', "CREATE MATERIALIZED TABLE early $by_second FRESHNESS = INTERVAL '1' DAY AS TABLE moments"))[2],
	qr/cannot tell which partitions.*prepared as 'late'/s, 'a first fill cannot close partitions meanwhile');
sql('ALTER MATERIALIZED TABLE relayed REFRESH; ALTER MATERIALIZED TABLE seconds REFRESH');
sql(q{COMMIT PREPARED 'late'});
wait_for($node, q{SELECT count(*) FROM seconds WHERE note = 'late'}, 1, name => 'its row comes down the chain');

sql(<<~"SQL");
	DROP TABLE relayed CASCADE;
	TRUNCATE moments;
	CREATE MATERIALIZED TABLE slow $by_second FRESHNESS = INTERVAL '5' SECOND AS TABLE moments;
	CREATE MATERIALIZED TABLE quick $by_second FRESHNESS = INTERVAL '2' SECOND AS TABLE slow;
	INSERT INTO moments SELECT to_char(now() + i * interval '1 second', 'YYYYMMDD HH24MISS') FROM generate_series(0, 5) i;
	SQL
wait_for($node, 'SELECT count(*) FROM quick', 6, name => 'no row is lost between ticks that do not line up', timeout => 40);

# The dump is made at a later time than the restore, so its bound must come with it.
sql('CREATE DATABASE frozen');
sql(<<~'SQL', 'frozen');
	CREATE EXTENSION distbucket;
	SET distbucket.debug_clock = '2130-01-10';
	CREATE FUNCTION public.is_final(n bigint) RETURNS boolean IMMUTABLE RETURN n > 0;
	CREATE TABLE sales AS SELECT date '2130-01-01' + d AS day FROM generate_series(0, 3) d;
	CREATE MATERIALIZED TABLE daily PARTITIONED BY (day) FROZEN WHERE (day < current_date - 7 AND is_final(n))
	    AS SELECT day, count(*) AS n FROM sales GROUP BY day;
	ALTER MATERIALIZED TABLE daily SUSPEND;
	DELETE FROM sales WHERE day < '2130-01-04';
	SQL
$node->command_ok([ 'pg_dump', '-Fc', '-f', $dump, 'frozen' ], 'dump of frozen rows');
restore('thawing', '--jobs=2');
is(sql(<<~'SQL', 'thawing'), '1 2 4|((day < (CURRENT_DATE - 7)) AND public.is_final(n))', 'frozen rows outlast a restore');
	CALL distbucket.catch_up('daily');
	SELECT string_agg(extract(day FROM day)::text, ' ' ORDER BY day), distbucket.frozen_where('daily') FROM daily
	SQL

# A purge is not taken for a missed change, unless the table was behind its freshness.
sql(<<~'SQL', 'frozen');
	ALTER MATERIALIZED TABLE daily SET FRESHNESS = INTERVAL '0.1 seconds';
	CREATE MATERIALIZED TABLE in_time FRESHNESS = INTERVAL '1' DAY FROZEN WHERE (day < current_date - 7) AS TABLE sales;
	CALL distbucket.catch_up('daily');
	DELETE FROM sales;
	SQL
wait_for($node, q{SELECT staleness > '1.2 s' + 2 * (SELECT sum(duration) FROM distbucket.refresh_history) FROM distbucket.materialized_tables WHERE table_name = 'daily'::regclass},
	't', dbname => 'frozen', name => 'a suspended table falls behind');
is(sql(<<~'SQL', 'frozen'), "daily|t\nin_time|f", 'and only it has a range to refresh');
	SET distbucket.debug_clock = '2130-02-01';
	CALL distbucket.catch_up('daily');
	CALL distbucket.catch_up('in_time');
	SELECT table_name, refresh_where IS NOT NULL FROM distbucket.materialized_tables ORDER BY table_name::text
	SQL

done_testing();
