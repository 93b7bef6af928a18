# A database with one table of every kind, and the checks that it has come through an upgrade, a
# restore or a failover whole. Only fill needs the parser hook.
package EveryKind;

use strict;
use warnings;

use Distbucket;
use Exporter 'import';
use Test::More;

our @EXPORT = qw(fill picture goes_on_working);

sub fill
{
	my ($node) = @_;

	$node->safe_psql('postgres', "\\i test/lib/every_kind.sql\nCALL write(); CALL write()");
	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return wait_for($node, 'TABLE lagging; SELECT id FROM flink_default', '', name => 'there is a table of every kind');
}

# Definitions, Iceberg's ids, and every row with its bucket, as lines. It leaves out the text of
# materialized tables' queries, which each version of PostgreSQL prints in its own way.
sub picture
{
	my ($node) = @_;

	return [ split /\n/, $node->safe_psql('postgres', <<~'SQL') ];
		SELECT distbucket.show('SHOW CREATE TABLE ' || name) FROM written;
		SELECT distbucket.iceberg_metadata('iceberg');
		SELECT regexp_replace(distbucket.show('SHOW CREATE MATERIALIZED TABLE ' || table_name), '\sAS\s+SELECT.*', '')
		FROM distbucket.materialized_tables ORDER BY table_name::text;
		SELECT concat_ws(' ', table_name, partition, bucket, relation, bounds) FROM distbucket.buckets ORDER BY 1;
		SELECT placed_rows(name::regclass)
		FROM (TABLE written UNION ALL SELECT table_name::text FROM distbucket.materialized_tables) every_table ORDER BY 1;
		SQL
}

# Asserts that writes arrive with no manual step, and that the tables can be changed and dropped.
sub goes_on_working
{
	my ($node, $name) = @_;
	my $sql = sub { return $node->safe_psql('postgres', shift) };

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	wait_for($node, 'TABLE lagging', '', name => "$name: what was pending arrives");
	$sql->('CALL write()');
	wait_for($node, 'TABLE lagging', '', name => "$name: so does a new write");
	my $since = $sql->('SELECT now()');
	$sql->('CALL write()');
	wait_for($node, 'TABLE lagging', '', name => "$name: and the next");
	is($sql->(<<~"SQL"), 'incremental|3', "$name: incrementally");
		SELECT kind, count(DISTINCT table_name)
		FROM distbucket.refresh_history JOIN distbucket.materialized_tables USING (table_name)
		WHERE started_at > '$since' AND refresh_mode = 'CONTINUOUS' GROUP BY kind
		SQL
	like(($node->psql('postgres', 'DELETE FROM gathered'))[2], qr/cannot change materialized table/, "$name: guarded");
	is($sql->(<<~'SQL'), "0\n61", "$name: Iceberg's buckets hold, and no id is used twice");
		SELECT count(*) FROM iceberg JOIN distbucket.buckets ON relation = iceberg.tableoid
		WHERE bucket <> distbucket.iceberg_bucket(id, 2);
		ALTER TABLE iceberg ADD highest int;
		SELECT distbucket.iceberg_metadata('iceberg') #> '{iceberg,schemaV2,fields,-1,id}'
		SQL

	$sql->(<<~'SQL');
		CALL distbucket.execute('ALTER TABLE hashed MODIFY DISTRIBUTION INTO 3 BUCKETS CONCURRENTLY');
		CALL distbucket.execute('ALTER TABLE in_turn MODIFY DISTRIBUTION BY RANGE (id)');
		CALL distbucket.execute('ALTER MATERIALIZED TABLE gathered DROP DISTRIBUTION');
		CALL write();
		INSERT INTO flink VALUES (5000, 7);
		INSERT INTO hashed VALUES (5000, 7);
		SQL
	wait_for($node, 'TABLE lagging', '', name => "$name: layouts change, and partitions are added");
	return is($sql->(<<~'SQL'), "0\n0\nhelpers lagging written", "$name: dropped tables leave nothing behind");
		DROP TABLE plain, hashed, ranged, direct, in_turn, usql, flink, iceberg CASCADE;
		SELECT count(*) FROM helpers;
		SELECT count(*) FROM distbucket.refresh_state;
		SELECT string_agg(typname, ' ' ORDER BY typname) FROM pg_type
		WHERE typnamespace = 'public'::regnamespace AND typcategory <> 'A'
		SQL
}

1;
