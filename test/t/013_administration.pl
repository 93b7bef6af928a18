# Routine administration neither damages what distbucket keeps for itself, nor shows what is in it.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('administration');
my $dump = $node->basedir . '/all.sql';

sub sql { return $node->safe_psql('postgres', shift) }
sub error_of { return ($node->psql('postgres', shift))[2] }

sql(<<~'SQL');
	CREATE ROLE alice;
	CREATE ROLE bob;
	CREATE ROLE auditor IN ROLE pg_read_all_data;
	GRANT CREATE ON SCHEMA public TO alice, bob;
	SET ROLE alice;
	CREATE TABLE audit_log (k int, v text) DISTRIBUTED BY (k) INTO 2;
	INSERT INTO audit_log SELECT i % 3, 'secret-' || i % 3 FROM generate_series(1, 90) i;
	CREATE MATERIALIZED TABLE counted FRESHNESS = INTERVAL '1' HOUR REFRESH_MODE = CONTINUOUS
	    AS SELECT v, count(*), sum(k) FROM audit_log GROUP BY v;
	ALTER TABLE counted ENABLE ROW LEVEL SECURITY;
	CREATE TABLE raw (v text);
	CREATE MATERIALIZED TABLE summed FRESHNESS = INTERVAL '1' SECOND AS SELECT sum(v::int) FROM raw;
	GRANT SELECT, TRIGGER ON summed TO bob;
	SET ROLE bob;
	CREATE MATERIALIZED TABLE below FRESHNESS = INTERVAL '1' HOUR AS TABLE summed;
	SET ROLE alice;
	INSERT INTO raw VALUES ('secret-card');
	INSERT INTO audit_log TABLE audit_log;
	ALTER TABLE audit_log ENABLE ROW LEVEL SECURITY;
	ALTER TABLE raw ENABLE ROW LEVEL SECURITY;
	SQL

my $errors = <<~'SQL';
	SELECT last_error, reason, (SELECT max(error) FROM distbucket.refresh_history h WHERE h.table_name = t.table_name)
	FROM distbucket.materialized_tables t WHERE table_name = 'summed'::regclass
	SQL
my $text = 'invalid input syntax for type integer: "secret-card"';
wait_for($node, "SET ROLE alice; $errors", "$text|its refresh fails: $text|$text", name => 'the owner sees an error');
is(sql("SET ROLE $_; $errors"), 'SQLSTATE 22P02|its refresh fails: SQLSTATE 22P02|SQLSTATE 22P02', "$_ sees its code")
  for qw(bob auditor);
my $error = error_of(q{SET ROLE bob; CALL distbucket.catch_up('below')});
ok($error =~ /upstream table "summed": SQLSTATE 22P02/ && $error !~ /secret/, 'also when refreshing a table downstream');
like(error_of("SET ROLE auditor; TABLE distbucket.$_"), qr/permission denied/, "$_ is closed to pg_read_all_data")
  for qw(refresh_state refresh_runs);

my $statistics = <<~'SQL';
	SET bytea_output = escape;
	SELECT count(*) FROM pg_stats WHERE concat(most_common_vals, histogram_bounds) ~ 'secret' AND tablename ~ '^(distbucket|refresh)'
	SQL
sql('ANALYZE');
cmp_ok(sql($statistics), '>', 0, 'logs and stores have statistics');
is(sql("SET ROLE $_; $statistics"), 0, "which $_ cannot see") for qw(auditor alice);
sql('DELETE FROM raw');

my $refresh_all = q{SELECT format('REFRESH MATERIALIZED VIEW %I.%I', schemaname, matviewname) FROM pg_matviews \gexec};
my $runs = q{SELECT string_agg(kind, ' ' ORDER BY started_at) FROM distbucket.refresh_history WHERE table_name = 'counted'::regclass};
sql($refresh_all);
is(sql("CALL distbucket.catch_up('counted'); $runs"), 'full incremental', 'refreshing all of pg_matviews loses nothing');

like(error_of(<<~'SQL'), qr/cannot rename or move/, 'an owner cannot move a store');
	SET ROLE alice;
	SELECT format('ALTER MATERIALIZED VIEW %I.%I SET SCHEMA public', schemaname, matviewname)
	FROM pg_matviews WHERE matviewowner = 'alice' \gexec
	SQL
$node->command_ok([ 'pg_dump', '-f', $dump, '-t', $_, 'postgres' ], "pg_dump -t $_") for '*_log*', '*.*_log*';
for ([ '-n', '*' ], [ '-t', '*.*' ])
{
	$node->command_ok([ 'pg_dump', '-f', $dump, @$_, 'postgres' ], "pg_dump @$_");
	ok(PostgreSQL::Test::Utils::slurp_file($dump) !~ /information_schema\.distbucket_/, 'has no log or store');
}

# PostgreSQL's own schemas cannot be restored, with or without us.
sql('CREATE DATABASE all_schemas');
$node->safe_psql('all_schemas', 'CREATE EXTENSION distbucket');
$node->command_ok([ 'pg_dump', '-f', $dump, '-n', '*', '-N', 'pg_*', 'postgres' ], 'a dump that includes information_schema');
$node->psql('all_schemas', "\\i $dump", on_error_stop => 0, stderr => \my $ignored);
is($node->safe_psql('all_schemas', q{CALL distbucket.catch_up('below'); SELECT count(*) FROM audit_log}), 180, 'restores our tables');
sql("GRANT SELECT ON ALL TABLES IN SCHEMA $_ TO bob") for qw(pg_catalog information_schema distbucket);
sql('CREATE DATABASE copy; ALTER DATABASE postgres OWNER TO bob; ALTER ROLE bob LOGIN');
$node->command_ok([ 'vacuumdb', '-q', '-U', 'bob', 'postgres' ], "vacuumdb by the database's owner");
$node->command_ok([ 'pg_dump', '-f', $dump, 'postgres' ], 'a dump after grants on everything');
$node->command_ok([ 'psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f', $dump, 'copy' ], 'restores');

# From here on, each statement is the first of a session that has not loaded the library.
sql(<<~'SQL');
	CREATE TABLE in_turn DISTRIBUTED BY ROUND ROBIN INTO 2 AS SELECT generate_series(1, 10) AS id;
	GRANT SELECT, TRIGGER ON in_turn TO bob;
	SQL
$node->append_conf('postgresql.conf', "shared_preload_libraries = ''");
$node->restart;

sub first_error
{
	my ($statement, $user) = @_;

	return ($node->psql('postgres', $statement, extra_params => [ defined $user ? ('-U', $user) : () ]))[2];
}

like(first_error('CREATE OR REPLACE TRIGGER distbucket_layout BEFORE TRUNCATE ON in_turn EXECUTE FUNCTION tsvector_update_trigger()', 'bob'),
	qr/must be owner/, 'without preloading, a definition cannot be replaced');
like(first_error('DROP TABLE in_turn_b0'), qr/is a bucket/, 'nor a bucket dropped');
like(first_error('REFRESH MATERIALIZED VIEW distbucket.refresh_state'), qr/must be loaded/, 'nor the state emptied');
for my $relation (split /\n/, sql(q{SELECT oid::regclass FROM pg_class WHERE relkind = 'm' AND relname ~ '^(distbucket|refresh)_'}))
{
	like(first_error("SET ROLE auditor; $_"), qr/permission denied|cannot copy from/, 'nor read: ' . s/\d+/N/r)
	  for "TABLE $relation", "COPY $relation TO STDOUT";
}
is(sql(q{VACUUM; SELECT count(*) FROM pg_settings WHERE name ~ '^distbucket'}), 0, 'VACUUM needs no library');
sql(<<~'SQL');
	CREATE FUNCTION audit() RETURNS event_trigger LANGUAGE plpgsql AS 'BEGIN CREATE TEMP TABLE seen (); DROP TABLE seen; END';
	CREATE EVENT TRIGGER audit ON ddl_command_start WHEN TAG IN ('REVOKE') EXECUTE FUNCTION audit();
	SQL
sql('REVOKE SELECT ON in_turn FROM bob');
like(first_error('TABLE in_turn_b0', 'bob'), qr/permission denied/, 'an event trigger that runs DDL first hides no statement');
sql('DROP EVENT TRIGGER audit; GRANT SELECT ON in_turn TO bob');
sql('REVOKE SELECT ON in_turn FROM bob');
like(first_error('TABLE in_turn_b0', 'bob'), qr/permission denied/, 'a REVOKE reaches the buckets');
sql('ALTER TABLE in_turn RENAME TO turned');
is(sql('SELECT count(*) FROM turned_b0'), 5, 'and so does a new name');
sql('DROP EXTENSION distbucket CASCADE');
is(sql('SELECT count(*) FROM turned'), 10, 'DROP EXTENSION keeps a table that needed it');

done_testing();
