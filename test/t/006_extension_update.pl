# From every version that can be installed, ALTER EXTENSION ... UPDATE gives the default version's
# objects, and goes on to a later one (test/update/next.sql) while workers refresh. A new version
# needs only its update script: it is found here.
use strict;
use warnings;

use Distbucket;
use EveryKind;
use Test::More;

my $node = start_node('update', conf => 'distbucket.full_refresh_fallback = off');

sub sql { return $node->safe_psql('postgres', shift) }

sub members
{
	return [ split /\n/, sql(<<~'SQL') ];
		SELECT concat_ws(' ', pg_describe_object(classid, objid, 0), CASE WHEN p.prokind <> 'a' THEN pg_get_functiondef(p.oid) END, p.proacl,
		                 pg_get_viewdef(c.oid), c.relacl, c.reloptions,
		                 (SELECT string_agg(pg_get_indexdef(indexrelid), ' ' ORDER BY pg_get_indexdef(indexrelid))
		                  FROM pg_index WHERE indrelid = c.oid))
		FROM pg_depend JOIN pg_extension e ON refclassid = e.tableoid AND refobjid = e.oid
		     LEFT JOIN pg_proc p ON classid = p.tableoid AND objid = p.oid
		     LEFT JOIN pg_class c ON classid = c.tableoid AND objid = c.oid
		WHERE extname = 'distbucket' AND deptype = 'e' ORDER BY 1
		SQL
}

sub start_over
{
	my ($version) = @_;

	$node->safe_psql('template1', 'DROP DATABASE postgres; CREATE DATABASE postgres');
	return sql("CREATE EXTENSION distbucket VERSION '$version'");
}

my $default_members = members();
start_over('next');
my $next_members = members();
isnt("@$next_members", "@$default_members", 'the later version differs');

for my $version (
	split /\n/, sql(q{SELECT version FROM pg_available_extension_versions WHERE name = 'distbucket' AND version <> 'next'}))
{
	start_over($version);
	fill($node);
	my $picture = picture($node);
	sql('ALTER EXTENSION distbucket UPDATE');
	is_deeply(members(), $default_members, "$version: an update gives the objects of a new installation");

	# This session has used the old objects, and stays connected.
	my $earlier = session($node);
	$earlier->query(q{CALL distbucket.catch_up('chained'); TABLE recomputed});
	sql(q{ALTER EXTENSION distbucket UPDATE TO 'next'});
	is_deeply(members(), $next_members, "$version: so does one to a later version");
	is_deeply(picture($node), $picture, "$version: the tables are as they were");
	is($earlier->query(q{CALL write(); CALL distbucket.catch_up('chained'); SELECT difference('chained') IS NULL}),
		't', "$version: a session from before the update works");
	$earlier->close;
	goes_on_working($node, "updated from $version");
}

done_testing();
