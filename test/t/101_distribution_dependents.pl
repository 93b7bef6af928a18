# A table with every kind of dependent object goes through every layout, and through dumps.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

my $node = start_node('main', conf => 'wal_level = logical');
my $directory = PostgreSQL::Test::Utils::tempdir;

sub sql
{
	my ($sql, $database) = @_;

	return $node->safe_psql($database // 'postgres', $sql);
}

sub schema
{
	my ($database, @options) = @_;
	my ($dump) = run_command([ 'pg_dump', '-s', @options, '-d', $node->connstr($database) ]);

	return $dump =~ s/^(--|\\(un)?restrict|SET ).*\n//gmr =~ s/\n+/\n/gr;
}

sql(<<'SQL');
CREATE EXTENSION amcheck;
CREATE ROLE reader;
CREATE TABLE kinds (kind int PRIMARY KEY);
CREATE TABLE log (entry text);
CREATE TABLE t (
    id int GENERATED ALWAYS AS IDENTITY CONSTRAINT t_key PRIMARY KEY,
    gone int,
    number serial,
    kind int NOT NULL DEFAULT 1 CONSTRAINT t_kind REFERENCES kinds ON UPDATE CASCADE,
    parent int REFERENCES t DEFERRABLE,
    body text COLLATE "C" CHECK (body <> ''),
    twice int GENERATED ALWAYS AS (kind * 2) STORED,
    CONSTRAINT t_deferred UNIQUE (id, number) DEFERRABLE INITIALLY DEFERRED
) WITH (fillfactor = 80, toast.autovacuum_enabled = false);
ALTER TABLE t DROP gone, ALTER body SET STORAGE EXTERNAL, ALTER kind SET STATISTICS 50,
    ALTER kind SET (n_distinct = 3);
CREATE TABLE child (id int CONSTRAINT child_t REFERENCES t ON DELETE CASCADE);
CREATE TABLE unchecked (id int);
CREATE TABLE spread (id int REFERENCES t ON DELETE SET NULL) DISTRIBUTED BY (id) INTO 2;

INSERT INTO kinds VALUES (1), (2), (3);
INSERT INTO t (kind, parent, body)
SELECT 1 + i % 3, nullif(1, i), repeat(md5(i::text), 1 + i % 2 * 100) FROM generate_series(1, 200) i;
INSERT INTO child SELECT id FROM t;
INSERT INTO spread SELECT id FROM t;
INSERT INTO unchecked VALUES (-1);
ALTER TABLE unchecked ADD FOREIGN KEY (id) REFERENCES t NOT VALID;
ALTER TABLE t ADD CONSTRAINT t_unchecked CHECK (number > 5) NOT VALID;
ALTER TABLE t ADD late int DEFAULT 9;

CREATE INDEX t_expression ON t (left(body, 9)) WITH (fillfactor = 50) WHERE kind > 1;
CREATE INDEX t_brin ON t USING brin (number);
CREATE UNIQUE INDEX t_identity ON t (id, kind) INCLUDE (number);
ALTER TABLE t CLUSTER ON t_identity, REPLICA IDENTITY USING INDEX t_identity;
CREATE STATISTICS t_statistics ON kind, number FROM t;
CREATE VIEW t_view AS SELECT id, body FROM t GROUP BY id;
CREATE MATERIALIZED VIEW t_summary AS SELECT count(*) FROM t;
CREATE FUNCTION label(t) RETURNS text RETURN $1.id || ':' || $1.kind;
CREATE FUNCTION total() RETURNS bigint BEGIN ATOMIC SELECT count(*) FROM t; END;
CREATE TABLE copies (copy t);
INSERT INTO copies SELECT t FROM t WHERE id = 2;
CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS
    'BEGIN INSERT INTO public.log VALUES (tg_name); RETURN coalesce(NEW, OLD); END';
CREATE TRIGGER before_row BEFORE INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER statement AFTER INSERT ON t REFERENCING NEW TABLE n EXECUTE FUNCTION note();
CREATE CONSTRAINT TRIGGER deferred AFTER INSERT ON t INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION note();
CREATE TRIGGER disabled AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION note();
ALTER TABLE t DISABLE TRIGGER disabled;
CREATE RULE t_rule AS ON UPDATE TO t DO ALSO NOTIFY changed;
CREATE POLICY t_policy ON t TO reader USING (kind = 1);
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
GRANT SELECT, UPDATE (body) ON t TO reader;
CREATE PUBLICATION t_publication FOR TABLE t WHERE (kind > 0) WITH (publish_via_partition_root);
COMMENT ON TABLE t IS 'table';
COMMENT ON COLUMN t.body IS 'column';
COMMENT ON INDEX t_brin IS 'index';
COMMENT ON CONSTRAINT t_key ON t IS 'key';
COMMENT ON CONSTRAINT t_kind ON t IS 'outgoing';
COMMENT ON CONSTRAINT child_t ON child IS 'incoming';
COMMENT ON TRIGGER before_row ON t IS 'trigger';
ANALYZE t;
SQL

my $contents = <<'SQL';
SELECT md5(string_agg(t::text || label(t), ',' ORDER BY id)), total(), (SELECT count(*) FROM t_view),
       (SELECT count(*) FROM child), (SELECT count(id) FROM spread), (SELECT count(*) FROM log),
       (SELECT md5(copy::text) FROM copies), (SELECT count(*) FROM t WHERE number <= 5)
FROM t
SQL

my $behaviour = <<'SQL';
BEGIN;
CREATE FUNCTION fails(statement text) RETURNS text LANGUAGE plpgsql AS
    'BEGIN EXECUTE statement; RETURN ''accepted''; EXCEPTION WHEN OTHERS THEN RETURN sqlstate; END';
INSERT INTO t (body) VALUES ('new') RETURNING id > 200, number > 200, twice, late;
SET CONSTRAINTS ALL IMMEDIATE;
SELECT string_agg(entry, ' ' ORDER BY entry) FROM log;
SELECT fails('INSERT INTO child VALUES (0)'), fails('INSERT INTO t (kind) VALUES (0)'),
       fails('INSERT INTO t (parent) VALUES (0)'), fails('DELETE FROM t WHERE id = 1'),
       fails('INSERT INTO t (id) OVERRIDING SYSTEM VALUE VALUES (9)'), fails('INSERT INTO t (number) VALUES (0)');
DELETE FROM t WHERE id > 100;
SELECT (SELECT count(*) FROM child), (SELECT count(id) FROM spread);
SET ROLE reader;
SELECT count(*) FROM t;
ROLLBACK;
SQL

my $identities = q{SELECT 't'::regclass::oid, 't'::regtype::oid, 't_key'::regclass::oid};
my %plain = map { $_ => sql($_) } $contents, $behaviour, $identities;
my $plain_schema = schema('postgres');
my ($has_catcheck) = grep { -x "$_/pg_catcheck" } split /:/, $ENV{PATH};

sub is_sound
{
	my ($name, $database) = @_;

	is(sql($contents, $database), $plain{$contents}, "$name: same rows");
	is(sql($behaviour, $database), $plain{$behaviour}, "$name: same behaviour");
	$node->command_ok([ 'pg_amcheck', '--heapallindexed', '--parent-check', '-s', 'public', $database ],
		"$name: pg_amcheck");
	return;
}

sub catalogs_are_sound
{
	my ($name) = @_;

  SKIP:
	{
		skip 'pg_catcheck is not installed', 1 unless $has_catcheck;
		$node->command_ok([ 'pg_catcheck', '--postgresql', 'postgres' ], "$name: pg_catcheck");
	}
	return;
}

for my $change (
	'ADD DISTRIBUTION BY HASH (id) INTO 3',
	'MODIFY DISTRIBUTION BY RANGE (id DESC)',
	'REBUILD',
	'DROP DISTRIBUTION CONCURRENTLY',
	'ADD DISTRIBUTION BY HASH (id) INTO 2 CONCURRENTLY',
	'MODIFY DISTRIBUTION BY DIRECT HASH (id) INTO 3',
	'MODIFY DISTRIBUTION INTO 4 BUCKETS CONCURRENTLY')
{
	sql("ALTER TABLE t $change");
	is_sound($change, 'postgres');
}
catalogs_are_sound('distributed');
is(sql($identities), $plain{$identities}, 'the table, its type and its key keep their OIDs');
my $concurrent_schema = schema('postgres');
sql('ALTER TABLE t MODIFY DISTRIBUTION INTO 4 BUCKETS');
is($concurrent_schema, schema('postgres'), 'CONCURRENTLY gives the same schema');

# The other kinds of layout, to be dumped along with it.
sql(<<'SQL');
CREATE TABLE ranges DISTRIBUTED BY RANGE (k DESC, v) INTO 3 AS SELECT i AS k, 'v' AS v FROM generate_series(1, 30) i;
CREATE TABLE turns (k int, twice int GENERATED ALWAYS AS (k * 2) STORED) DISTRIBUTED BY ROUND ROBIN INTO 3;
INSERT INTO turns SELECT 1 FROM generate_series(1, 30);
CREATE TABLE waiting (k int, INDEX idx CLUSTERED (k)) DISTRIBUTED BY (k);
DO 'BEGIN FOR i IN 1..300 LOOP INSERT INTO waiting VALUES (i); END LOOP; END';
SQL
my $layouts = 'SELECT table_name::text, scheme, keys, buckets FROM distbucket.tables ORDER BY 1';
my $placement = join ' UNION ALL ',
  map { "(SELECT tableoid::regclass::text, count(*) FROM $_ GROUP BY 1 ORDER BY 1)" } qw(t ranges turns waiting);
my $distributed_schema = schema('postgres');

$node->command_ok([ 'pg_dump', '-f', "$directory/plain", 'postgres' ], 'plain dump');
$node->command_ok([ 'pg_dump', '-s', '-f', "$directory/schema", 'postgres' ], 'schema-only dump');
$node->command_ok([ 'pg_dump', '-Fc', '-f', "$directory/custom", 'postgres' ], 'custom dump');
$node->command_ok([ 'pg_dump', '-Fd', '-j2', '-f', "$directory/parallel", 'postgres' ], 'parallel dump');

# pg_restore -j does not hold a partitioned table's NOT VALID check or triggers back until its rows are in.
my ($entries) = run_command([ 'pg_restore', '--list', "$directory/parallel" ]);
append_to_file("$directory/" . (/t_unchecked|TRIGGER (?!.*distbucket_)/ ? 'last' : 'first'), "$_\n") for split /\n/, $entries;

my @psql = ('psql', '-Xq', '-v', 'ON_ERROR_STOP=1', '-f');
my %restores = (
	plain => [ @psql, "$directory/plain" ],
	schema => [ @psql, "$directory/schema" ],
	custom => [ 'pg_restore', '--single-transaction', "$directory/custom" ],
	parallel => [ 'pg_restore', '-j4', '-L', "$directory/first", "$directory/parallel" ]);

for my $kind (sort keys %restores)
{
	my ($program, @arguments) = @{ $restores{$kind} };

	sql(qq{CREATE DATABASE "$kind"});
	$node->command_ok([ $program, '-d', $kind, @arguments ], "$kind: restores");
	$node->command_ok([ $program, '-d', $kind, '-L', "$directory/last", "$directory/parallel" ], 'and then the check and the triggers')
	  if $kind eq 'parallel';
	is(schema($kind), $distributed_schema, "$kind: same schema");
	is(sql($layouts, $kind), sql($layouts), "$kind: same layouts");
	is(sql($placement, $kind), sql($placement), "$kind: same placement") if $kind ne 'schema';
	sql("ALTER TABLE $_ MODIFY DISTRIBUTION INTO 2 BUCKETS", $kind) for qw(t ranges turns waiting);
	is_sound("$kind, then changed", $kind) if $kind ne 'schema';
}

# pg_dump --clean tries to drop the inherited constraints of any partition, which is harmless.
$node->command_ok([ 'pg_dump', '--clean', '--if-exists', '-f', "$directory/clean", 'postgres' ], 'clean dump');
my (undef, $errors) = run_command([ 'psql', '-Xq', '-d', $node->connstr('postgres'), '-f', "$directory/clean" ]);
is(join("\n", grep { /ERROR/ && !/cannot drop (inherited constraint|index \S+ because index)/ } split /\n/, $errors),
	'', 'clean: restores');
is(schema('postgres'), $distributed_schema, 'clean: same schema');

sql('DROP TABLE ranges, turns, waiting; ALTER TABLE t DROP DISTRIBUTION');
is_sound('DROP DISTRIBUTION', 'postgres');
catalogs_are_sound('plain again');
is(schema('postgres'), $plain_schema, 'the schema is what it was');
is(sql(q{SELECT count(*) FROM pg_class WHERE relname ~ '^(distbucket_old|pg_temp)_'}), 0, 'nothing is left over');

done_testing();
