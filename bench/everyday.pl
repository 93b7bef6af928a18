# Everyday queries after ten changes: REFRESH MATERIALIZED VIEW -> an incremental refresh.
# Then the pages that it reads: at a tenth of the rows -> at all of them.
use strict;
use warnings;

use FindBin;
use lib $FindBin::Bin;
use Bench;

my $ROWS = $ENV{BENCH_EVENTS} // 2_000_000;

# The events are spread over the 40 days before now(), so some cross a bound between any two refreshes.
my @QUERIES = (
	'sliding window' => q{SELECT kind, count(*), sum(amount) FROM events WHERE at > now() - interval '30 days' GROUP BY 1},
	'whole days' => 'SELECT at::date AS day, count(*) FROM events WHERE at >= current_date - 30 GROUP BY 1',
	'two windows in FILTER' => <<~'SQL',
		SELECT kind, count(*) FILTER (WHERE at > now() - interval '1 day') AS day,
		       count(*) FILTER (WHERE at > now() - interval '7 days') AS week FROM events GROUP BY 1
		SQL
	'hourly median' =>
	  q{SELECT date_trunc('hour', at) AS hour, percentile_disc(0.5) WITHIN GROUP (ORDER BY amount) FROM events GROUP BY 1},
	'distinct count' => 'SELECT at::date AS day, count(DISTINCT who) FROM events GROUP BY 1',
	'extremes' => 'SELECT kind, min(at), max(at) FROM events GROUP BY 1',
	'latest of each' => 'SELECT DISTINCT ON (kind) kind, at, amount FROM events ORDER BY kind, at DESC',
	'rollup' => 'SELECT at::date AS day, kind, count(*), sum(amount) FROM events GROUP BY ROLLUP (1, 2)',
	'running total' =>
	  'SELECT at::date AS day, sum(sum(amount)) OVER (ORDER BY at::date) FROM events GROUP BY 1',
);

# Deleting the oldest event takes a group's min.
sub change_events
{
	sql(<<~'SQL');
		INSERT INTO events (at, kind, who, amount) SELECT now(), i, i, i FROM generate_series(1, 6) i;
		UPDATE events SET amount = amount + 1 WHERE id IN (SELECT id FROM events ORDER BY id DESC OFFSET 20 LIMIT 2);
		DELETE FROM events WHERE id IN (SELECT id FROM events ORDER BY id DESC OFFSET 30 LIMIT 1);
		DELETE FROM events WHERE id = (SELECT min(id) FROM events);
		SQL
	return;
}

sub load_events
{
	my ($rows) = @_;

	sql(<<~"SQL");
		CREATE TABLE events (id bigserial PRIMARY KEY, at timestamptz, kind int, who int, amount int);
		INSERT INTO events (at, kind, who, amount)
		SELECT now() - interval '960 hours' * (1 - i / $rows.0), i % 20, i % 50021, i % 997 FROM generate_series(1, $rows) i;
		CREATE INDEX ON events (at);
		CREATE INDEX ON events (kind, at);
		VACUUM ANALYZE events;
		SQL
	return;
}

# Returns the pages of the source, the table, its stores and their indexes that one refresh reads.
sub pages_of_refresh
{
	my $pages = <<~'SQL';
		WITH heaps AS (SELECT oid FROM pg_class WHERE relname ~ ('^(events$|ours$|distbucket_' || 'ours'::regclass::oid || '_)')
		                                          AND relkind IN ('r', 'm'))
		SELECT sum(pg_stat_get_xact_blocks_fetched(oid)) AS pages
		FROM (TABLE heaps UNION ALL SELECT indexrelid FROM heaps JOIN pg_index ON indrelid = oid) relations
		SQL

	change_events();
	return sql("BEGIN; $pages \\gset\nCALL distbucket.catch_up('ours'); SELECT pages - :pages FROM ($pages) later; COMMIT");
}

my %pages;

sql('CREATE EXTENSION IF NOT EXISTS distbucket');
for my $rows (int($ROWS / 10), $ROWS)
{
	my @queries = @QUERIES;

	load_events($rows);
	while (my ($name, $query) = splice @queries, 0, 2)
	{
		sql(<<~"SQL");
			CREATE MATERIALIZED TABLE ours FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = CONTINUOUS AS $query \\;
			ALTER MATERIALIZED TABLE ours SUSPEND;
			SQL
		change_events();
		timed_increment('ours');
		push @{ $pages{$name} }, pages_of_refresh();
		if ($rows == $ROWS)
		{
			sql("CREATE MATERIALIZED VIEW theirs AS $query");
			report $name, 's',
			  compare(sub { timed('REFRESH MATERIALIZED VIEW theirs') }, sub { change_events(); timed_increment('ours') }),
			  'at most 0.01';
			report "$name: pages at ten times the rows", '', @{ $pages{$name} }, 'at most 1.5';
			sql('DROP MATERIALIZED VIEW theirs');
		}
		sql('DROP MATERIALIZED TABLE ours');
	}
	sql('DROP TABLE events');
}
