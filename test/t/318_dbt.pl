# The dbt package, on examples/dbt. Under "make dbt" each step runs dbt, and compares what it sends
# with test/lib/dbt_statements.sql. Otherwise the step replays those statements.
use strict;
use warnings;

use Distbucket;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

my $program = $ENV{REAL_DBT};
my $node = start_node('dbt', conf => "autovacuum = off\nlog_line_prefix = '%u '");
my $project = PostgreSQL::Test::Utils::tempdir() . '/shop';
my (undef, %recorded) = split /^-- step: (.*)\n/m, slurp_file('test/lib/dbt_statements.sql');

sub sql { return $node->safe_psql('postgres', shift) }

# Returns what dbt has sent since a place in the log, less its look-ups in the catalogs.
sub sent_since
{
	my @statements = slurp_file($node->logfile, shift) =~ /^builder LOG:  statement: (.*\n(?:\t.*\n)*)/mg;

	@statements = map { s{/\* \{"app": "dbt".*?\*/}{}sr =~ s/^\s+//mgr =~ s/[ \t]+$//mgr =~ s/[;\s]*\z/;\n/r } @statements;
	@statements = grep { !/^(select|with)\b/i || /wait_for|dbt_internal_test/ } @statements;
	return join('', @statements) =~ s/^(BEGIN;\n)+/BEGIN;\n/mgr =~ s/^BEGIN;\n(COMMIT|ROLLBACK);\n//mgr;
}

# Runs the dbt program. Returns whether it succeeded, and its output.
sub run_dbt
{
	my (@arguments) = @_;
	my @options = (qw(--no-send-anonymous-usage-stats --no-version-check --no-use-colors --project-dir), $project, '--profiles-dir', $project);
	local @ENV{qw(PGHOST PGPORT PGUSER PGDATABASE DO_NOT_TRACK HOME)} = ($node->host, $node->port, 'builder', 'postgres', 1, $project);
	my $succeeded = IPC::Run::run([ $program, @arguments, @options ], '>&', \my $output);

	return ($succeeded, $output);
}

# Runs dbt with the arguments, or replays the step of that name.
sub dbt
{
	my ($step, @arguments) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	if (!$program)
	{
		my $output = $node->safe_psql('postgres', $recorded{$step} // die("no statements for: $step\n"), extra_params => [ '-U', 'builder' ]);
		return unlike($output, qr/^f$|\|t$/m, "$step: no wait and no test fails");
	}

	my $start = -s $node->logfile;
	my ($succeeded, $output) = run_dbt(@arguments);
	$succeeded or die "dbt @arguments failed:\n$output\n";

	my $sent = sent_since($start);
	append_to_file("$PostgreSQL::Test::Utils::log_path/dbt_statements.sql", "-- step: $step\n$sent");
	return ok($sent eq ($recorded{$step} // ''), "$step: dbt sends what is replayed; else copy dbt_statements.sql from the outputs");
}

# Edits a model in the copy of the project.
sub edit
{
	my ($model, %changes) = @_;
	my $file = "$project/models/$model.sql";
	my $text = slurp_file($file);

	$text =~ s/\Q$_\E/$changes{$_}/ or die "$model has no $_\n" for sort keys %changes;
	unlink $file;
	append_to_file($file, $text);
	return;
}

# The package is put where "dbt deps" would put it.
system_or_bail('cp', '-R', 'examples/dbt', $project);
mkdir "$project/dbt_packages";
system_or_bail('cp', '-R', 'dbt', "$project/dbt_packages/distbucket");
sql(slurp_file('examples/dbt/setup.sql') . <<~'SQL');
	CREATE ROLE builder LOGIN;
	ALTER ROLE builder SET log_statement = 'all';
	GRANT CREATE ON DATABASE postgres TO builder;
	GRANT SELECT, TRIGGER ON orders, raw_shops TO builder;
	SQL

my $regions = 'SELECT region, amount FROM shop.regions ORDER BY 1';
my $oids = q{SELECT 'shop.daily'::regclass::oid, 'shop.regions'::regclass::oid};
my $indexes = q{SELECT substring(indexdef FROM '\(.*') FROM pg_indexes WHERE tablename = 'daily' AND indexname ~ '^dbt_'};
my $granted = q{SELECT has_table_privilege('analyst', 'shop.daily', 'SELECT')};

dbt('first build', 'build');
is(sql($regions), "north|30\nsouth|40", 'the tables are filled');
is(sql(q{SELECT refresh_mode, freshness FROM distbucket.materialized_tables WHERE table_name = 'shop.daily'::regclass}),
	'CONTINUOUS|01:00:00', 'with their mode and freshness');
like(sql('SHOW CREATE MATERIALIZED TABLE shop.daily'), qr/(?=.*PARTITIONED BY \(year\(\W?day)(?=.*HASH ?\(region\) INTO 2)/si, 'layout');
is(sql("$indexes; $granted"), "(day)\nt", 'indexes and grants');

my $first = sql($oids);
my $written = <<~'SQL';
	SELECT string_agg(oid || ' ' || xmin, ',' ORDER BY oid) FROM pg_class WHERE relnamespace = 'shop'::regnamespace;
	SELECT count(*) FROM distbucket.refresh_history WHERE rows_read > 0
	SQL
my $before = sql($written);
dbt('unchanged models', qw(run --select daily regions));
is(sql($written), $before, 'they change no relation and read no row');

sql('INSERT INTO orders VALUES (4, current_date, 2, 5)');
dbt('tests alone', 'test');
is(sql($regions), "north|30\nsouth|45", 'they see fresh rows');

sql(q{UPDATE raw_shops SET region = 'west' WHERE shop = 2});
dbt('rebuilt upstream models', 'run');
is(sql("$oids; $regions"), "$first\nnorth|30\nwest|45", 'they drop nothing, and their rows arrive');

my $full_runs = q{SELECT count(*) FROM distbucket.refresh_history WHERE kind = 'full'};
$before = sql($full_runs);
dbt('an unchanged view upstream', qw(run --select sales+));
is(sql($full_runs), $before, 'it costs no full refresh');

sql('DELETE FROM orders WHERE id = 1');
edit('daily', 'sum(amount) as amount' => 'count(*) as orders, sum(amount) as amount', q{['day']} => q{['region', 'day']}, q{['analyst']} => '[]');
dbt('an edited model', qw(run --select daily));
is(sql("$oids; SELECT sum(orders) FROM shop.daily; $indexes; $granted"), "$first\n3\n(region, day)\nf", 'it is applied in place');
is(sql(q{SELECT orders, amount FROM shop.daily WHERE day = '2020-01-01'}), '|10', 'and keeps the frozen rows');

edit('regions', q{'1 hour'} => q{'1 hour', full_refresh=false});

# The package refuses before it sends a statement, so there is nothing to replay.
if ($program)
{
	append_to_file("$project/models/per_day.sql", <<~'MODEL');
		{{ config(materialized='materialized_table', freshness_interval='1 day', partitioned_by='day',
		          properties={'partition.fields.day.date-formatter': 'yyyy-MM-dd'}) }}
		select day, sum(amount) as amount from {{ ref('sales') }} group by day
		MODEL

	# The views list these two to dbt's role, which cannot look up their names.
	sql(<<~'SQL');
		CREATE SCHEMA finance;
		CREATE MATERIALIZED TABLE finance.granted REFRESH_MODE = FULL AS SELECT 1 AS n;
		CREATE MATERIALIZED TABLE finance.monitored REFRESH_MODE = FULL AS SELECT 1 AS n;
		GRANT SELECT ON finance.granted TO builder;
		GRANT pg_monitor TO builder;
		SQL
	ok((run_dbt(qw(run --select sales)))[0], 'tables in a schema that is closed to dbt do not stop it');
	ok((run_dbt(qw(run --full-refresh --select per_day)))[0], 'a first run may be a full refresh');
	for my $model (qw(daily per_day))
	{
		like((run_dbt(qw(run --full-refresh --select), $model))[1], qr/would lose the history of \S+$model/, "$model is not rebuilt unasked");
	}

	my $materialization = 'materialized_table';
	for my $other (qw(table view materialized_view))
	{
		edit('per_day', "'$materialization'" => "'$other'");
		$materialization = $other;
		like((run_dbt(qw(run --select per_day)))[1], qr/would lose the history of \S+per_day/, "nor replaced by a $other");
	}
	ok((run_dbt('compile'))[0], 'such a model still compiles');
	is(sql(q{SELECT amount FROM shop.daily WHERE day = '2020-01-01'}), 10, 'the frozen rows are still there');
	is(sql(q{SELECT count(*) FROM distbucket.materialized_tables WHERE table_name = to_regclass('shop.per_day')}), 1, 'and so are the partitions');

	ok((run_dbt(qw(run --select per_day --vars), '{distbucket_discard_history: true}'))[0], 'it is replaced when told to');
	sql('DROP MATERIALIZED VIEW shop.per_day; DROP SCHEMA finance CASCADE; REVOKE pg_monitor FROM builder');
	unlink "$project/models/per_day.sql";
}
dbt('a full refresh', qw(build --full-refresh --select daily+ --vars), '{distbucket_discard_history: true}');
my ($old, $new) = map { [ split /\|/ ] } $first, sql($oids);
isnt($new->[0], $old->[0], 'it rebuilds the table');
is(sql($indexes), '(region, day)', 'with its index');
is($new->[1], $old->[1], 'and keeps the one downstream');
is(sql($regions), "north|20\nwest|45", 'which follows it');
is(sql(q{SELECT count(*) FROM pg_class WHERE relname ~ '__dbt_'}), 0, 'nothing is left behind');

edit('daily', q{'day < current_date - 7'} => 'false');
dbt('no more frozen rows', qw(run --select daily));
is(sql('SELECT count(frozen_where) FROM distbucket.materialized_tables'), 0, 'the condition is gone');

done_testing();
