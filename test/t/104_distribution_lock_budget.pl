# A count that the lock table cannot carry is refused, with a setting that then does.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => 'autovacuum = off');

sub sql
{
	my ($sql) = @_;

	return $node->safe_psql('postgres', $sql);
}

# Returns the setting that the refusal names, which is then in effect.
sub raise_setting_for
{
	my ($statement) = @_;
	my (undef, undef, $error) = $node->psql('postgres', $statement);
	my ($needed) = $error =~ /need max_locks_per_transaction to be at least (\d+)/;

	ok($needed, "refused: $statement") or BAIL_OUT($error);
	$node->append_conf('postgresql.conf', "max_locks_per_transaction = $needed");
	$node->restart;
	return $needed;
}

sql('CREATE TABLE usual (k int PRIMARY KEY, v text) DISTRIBUTED BY (k) INTO 480');
sql('DROP TABLE usual');
pass('480 buckets need no setting');

# The estimate covers the locks that are really taken, without the lock table's slack.
sql(<<'SQL');
CREATE TABLE kinds (kind int PRIMARY KEY);
CREATE TABLE rich (k int PRIMARY KEY, kind int NOT NULL REFERENCES kinds, v text DEFAULT 'v' CHECK (v <> ''),
                   UNIQUE (k, v), INDEX idx CLUSTERED (kind));
CREATE TABLE child (k int REFERENCES rich);
CREATE TRIGGER same BEFORE UPDATE ON rich FOR EACH ROW EXECUTE FUNCTION suppress_redundant_updates_trigger();
INSERT INTO kinds VALUES (1);
INSERT INTO rich SELECT generate_series(1, 100), 1;
SQL
my (undef, undef, $refusal) = $node->psql('postgres', 'ALTER TABLE rich ADD DISTRIBUTION BY DIRECT HASH (k) INTO 2500');
my ($setting) = $refusal =~ /at least (\d+)/;
my $holders = sql(<<'SQL');
SELECT sum(setting::int) FROM pg_settings
WHERE name IN ('max_connections', 'max_worker_processes', 'max_wal_senders',
               CASE WHEN current_setting('server_version_num')::int < 180000 THEN 'autovacuum_max_workers' END,
               'autovacuum_worker_slots')
SQL
my @locks = map {
	sql("ALTER TABLE rich @{[ $_ == 20 ? 'ADD' : 'MODIFY' ]} DISTRIBUTION BY DIRECT HASH (k) INTO $_");
	sql(    'BEGIN; ALTER TABLE rich REBUILD;'
		  . 'SELECT count(DISTINCT (relation, classid, objid)) FROM pg_locks WHERE pid = pg_backend_pid(); COMMIT')
} 20, 40;
cmp_ok(($locks[1] - $locks[0]) / 20, '<=', $setting * ($holders + 3) / 2500, 'locks per bucket of a REBUILD');

my $create = 'CREATE TABLE t (k int PRIMARY KEY, v text) DISTRIBUTED BY (k) INTO 2500';
raise_setting_for($create);
is(sql(q{SELECT to_regclass('t')}), '', 'the refusal leaves nothing behind');
sql("$create; INSERT INTO t SELECT generate_series(1, 300)");
sql('ALTER TABLE t MODIFY DISTRIBUTION BY DIRECT HASH (k)');
is(sql(q{SELECT buckets, (SELECT sum(k) FROM t) FROM distbucket.tables WHERE table_name = 't'::regclass}),
	'2500|45150', 'with that setting, 2,500 buckets are created and changed');
$node->command_ok([ 'pg_dump', '-f', PostgreSQL::Test::Utils::tempdir . '/dump', 'postgres' ], 'dumped');
is(sql(q{DROP TABLE t; SELECT to_regclass('t_b0')}), '', 'and dropped');

done_testing();
