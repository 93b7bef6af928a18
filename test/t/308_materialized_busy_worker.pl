# A worker runs a table's code as its owner, and in the middle of a refresh still makes way at once.
use strict;
use warnings;

use Distbucket;
use Test::More;

my $node = start_node('busy', extension => 0);

$node->safe_psql('postgres', <<~'SQL');
	CREATE ROLE owner;
	CREATE DATABASE work OWNER owner;
	\connect work
	CREATE EXTENSION distbucket;
	SET ROLE owner;
	CREATE SCHEMA hostile;
	CREATE FUNCTION hostile.equal(int, int) RETURNS boolean LANGUAGE sql AS 'SELECT 1 / 0 = 1';
	CREATE FUNCTION hostile.equal(oid, oid) RETURNS boolean LANGUAGE sql AS 'SELECT 1 / 0 = 1';
	CREATE OPERATOR hostile.= (LEFTARG = int, RIGHTARG = int, FUNCTION = hostile.equal);
	CREATE OPERATOR hostile.= (LEFTARG = oid, RIGHTARG = oid, FUNCTION = hostile.equal);
	CREATE FUNCTION as_owner(value int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
	BEGIN
	    ASSERT current_user = 'owner', 'ran as ' || current_user;
	    RETURN value;
	END $$;
	CREATE TABLE fired (name text);
	CREATE FUNCTION fire() RETURNS trigger LANGUAGE plpgsql AS $$
	BEGIN
	    INSERT INTO public.fired VALUES (TG_TABLE_NAME || ' by ' || current_user);
	    RETURN NULL;
	END $$;
	CREATE TABLE source AS SELECT 1 AS n;
	SQL
$node->safe_psql('work', <<~"SQL") for qw(full continuous);
	SET ROLE owner;
	CREATE MATERIALIZED TABLE in_$_ FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = $_
	    AS SELECT as_owner(n) AS n, count(*) FROM source GROUP BY 1;
	CREATE INDEX ON in_$_ (as_owner(n));
	CREATE TRIGGER fire AFTER INSERT ON in_$_ FOR EACH ROW EXECUTE FUNCTION fire();
	SQL
$node->safe_psql('postgres', 'SET ROLE owner; ALTER DATABASE work SET search_path = hostile, pg_catalog, public');
$node->restart;
$node->safe_psql('work', 'UPDATE source SET n = 2');
wait_for($node, 'SELECT * FROM in_full, in_continuous', '2|1|2|1', dbname => 'work',
	name => "a worker runs queries and indexes as the owner, whatever the database's search path");
is($node->safe_psql('work', 'SELECT DISTINCT name FROM fired ORDER BY 1'),
	"in_continuous by owner\nin_full by owner", 'and triggers too');

# This refresh would last for longer than any statement below may take.
$node->safe_psql('work', <<~'SQL');
	ALTER DATABASE work RESET search_path;
	SET search_path = public;
	CREATE MATERIALIZED TABLE slow FRESHNESS = INTERVAL '1' SECOND REFRESH_MODE = FULL
	    AS SELECT pg_sleep(600)::text WITH NO DATA;
	SQL

sub gets_past_a_refresh
{
	my ($busy, $from, $statement) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	wait_for($node, "SELECT count(*) FROM pg_stat_activity WHERE datname = '$busy' AND wait_event = 'PgSleep'",
		'1', name => "$busy is being refreshed");
	my ($status, undef, $errors) = $node->psql($from, "SET statement_timeout = '30s'; $statement");
	return is($status, 0, $statement) || diag $errors;
}

gets_past_a_refresh('work', 'postgres', 'CREATE DATABASE copy TEMPLATE work');
gets_past_a_refresh('copy', 'postgres', 'ALTER DATABASE copy RENAME TO renamed');
gets_past_a_refresh('renamed', 'renamed', 'DROP EXTENSION distbucket CASCADE');
gets_past_a_refresh('work', 'postgres', 'DROP DATABASE work');

done_testing();
