# Statements with tokens dropped, doubled, swapped or cut get an ordinary error, never an internal one.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $ROUNDS = $ENV{MANGLE_ROUNDS} // 3000;
srand($ENV{MANGLE_SEED} // 1);

my @statements = split /\n/, <<~'SQL';
	CREATE TABLE n (a int?, [b c] string COMMENT 'é', `d` SQL.MAP<string, ARRAY<byte>>, INDEX i CLUSTERED (a DESC)) PARTITIONED BY ([b c]) DISTRIBUTED BY RANGE (a DESC) INTO 2
	CREATE TABLE IF NOT EXISTS n (a long CONSTRAINT k PRIMARY KEY NOT ENFORCED, r ROW<x int NOT NULL 'x', y float>) WITH ('k' = 'v', fillfactor = 50) USING heap
	CREATE TABLE n (a int DEFAULT (1) CHECK (a > 0), CONSTRAINT [u] UNIQUE ([a]), LIKE p) COMMENT $$c$$ DISTRIBUTED BY DIRECT HASH (a) INTO 2 BUCKETS
	CREATE TEMP TABLE n (id, ds) PARTITIONED BY (truncate(2, id)) DISTRIBUTED BY ROUND ROBIN AS SELECT id, ds FROM t WITH NO DATA
	CREATE OR ALTER MATERIALIZED TABLE m (id bigint, PRIMARY KEY (id) NOT ENFORCED) PARTITIONED BY (ds) WITH ('partition.fields.ds.date-formatter' = 'yyyy-MM') FRESHNESS = INTERVAL '1' DAY REFRESH_MODE = FULL AS SELECT id, ds FROM t
	CREATE CLUSTERED INDEX i ON p (x ASC) PARTITIONED BY (day(y)) DISTRIBUTED HASH (x) INTO 2
	ALTER TABLE IF EXISTS t MODIFY DISTRIBUTION BY (id, ds) INTO 3 BUCKETS
	ALTER TABLE t ADD IF NOT EXISTS PARTITION ('a' || 'b'), PARTITION (ds = 'c')
	ALTER TABLE t DROP IF EXISTS PARTITION (ds = E'a')
	ALTER TABLE t ADD COLUMN x ushort? COMMENT 'x', ADD y ARRAY<ARRAY<int>>
	ALTER TABLE t SET ('partition.auto-create' = 'false', toast.autovacuum_enabled = off)
	ALTER TABLE t RESET ('k', fillfactor) ; ALTER TABLE t REBUILD ; ALTER TABLE t DROP DISTRIBUTION
	TRUNCATE TABLE t PARTITION (U&'a')
	ALTER MATERIALIZED TABLE m REFRESH PARTITION (ds = 'a') ; ALTER MATERIALIZED TABLE m RESUME WITH ('a' = 'b')
	ALTER MATERIALIZED TABLE m AS WITH w AS (TABLE t) SELECT id, ds, 1 AS one FROM w
	ALTER MATERIALIZED TABLE m SET FRESHNESS = INTERVAL '90 seconds' ; ALTER MATERIALIZED TABLE m RENAME TO U&"o"
	DROP MATERIALIZED TABLE IF EXISTS m, public.n CASCADE
	SHOW MATERIALIZED TABLES IN public NOT LIKE 'm%' ; SHOW CREATE MATERIALIZED TABLE m ; DESC t ; USE DATABASE postgres
	SQL
my @tokens = map { [/'[^']*'|\w+|\S/g] } @statements;
my @spare = ((map { @$_ } @tokens), '//', "\n", '--', '/*', '"', "'", '$1', '@', '-1', '1e99', "''", '""');

sub mangle
{
	my @parts = $statements[ rand @statements ] =~ /(?:'[^']*'|\w+|\S)\s*/g;

	for (0 .. rand 2)
	{
		my $at = int rand @parts;
		my @edits = (
			sub { splice @parts, $at, 1 },
			sub { splice @parts, $at, 1 + rand 6 },
			sub { splice @parts, $at, 0, $spare[ rand @spare ] . ' ' },
			sub { splice @parts, $at, 1, $spare[ rand @spare ] . ' ' },
			sub { splice @parts, $at, 0, @parts[ $at .. $at + rand(@parts - $at) ] },
			sub { splice @parts, $at });
		$edits[ rand @edits ]->() if @parts;
	}
	return join '', @parts;
}

my $node = start_node('mangled', conf => "distbucket.max_workers = 0\nclient_min_messages = error");
$node->safe_psql('postgres', <<~'SQL');
	CREATE TABLE t (id int, ds text) PARTITIONED BY (ds) DISTRIBUTED BY (id) INTO 2 AS SELECT 1 AS id, 'a' AS ds;
	CREATE TABLE p (x int, y date);
	CREATE MATERIALIZED TABLE m (id bigint) PARTITIONED BY (ds) REFRESH_MODE = FULL AS TABLE t;
	ALTER MATERIALIZED TABLE m SUSPEND;
	CREATE TABLE outcomes (statement text, state text);

	-- Runs the statement and undoes it.
	CREATE PROCEDURE attempt(statement text) LANGUAGE plpgsql AS $$
	BEGIN
	    EXECUTE statement;
	    RAISE SQLSTATE 'OK000';
	EXCEPTION WHEN OTHERS THEN
	    INSERT INTO outcomes VALUES (statement, SQLSTATE);
	END $$;
	SQL

sub attempt
{
	my @texts = @_;

	$node->safe_psql('postgres', join '', 'TRUNCATE outcomes;', map { "CALL attempt(\$text\$$_ \$text\$);\n" } @texts);
	return;
}

attempt(@statements);
is($node->safe_psql('postgres', "SELECT * FROM outcomes WHERE state <> 'OK000'"), '', 'the originals run');

attempt(map { mangle() } 1 .. $ROUNDS);
is($node->safe_psql('postgres', "SELECT * FROM outcomes WHERE state LIKE 'XX%'"), '', 'no internal error');
is($node->safe_psql('postgres', 'SELECT count(*) FROM outcomes'), $ROUNDS, 'all were tried');

done_testing();
