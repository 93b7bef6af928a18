# Servers for the tests of buckets on other servers.
package Servers;

use strict;
use warnings;

use Distbucket;
use Exporter 'import';
use PostgreSQL::Test::Cluster;
use Test::More;

our @EXPORT = qw(start_servers tables_on contents places fails);

# Returns a server with distbucket, and one without for each name. The first reaches the others on
# the loopback interface, as foreign servers of those names.
sub start_servers
{
	my (@names) = @_;
	my $main = start_node('main');
	my @others;

	$main->safe_psql('postgres', 'CREATE EXTENSION postgres_fdw; CREATE EXTENSION dblink');
	for my $name (@names)
	{
		my $node = PostgreSQL::Test::Cluster->new($name);

		# Copying a data directory is quicker than making one.
		@others ? $node->init_from_backup($others[0], 'new') : $node->init;
		$node->backup_fs_cold('new') if !@others;
		$node->append_conf('postgresql.conf', "listen_addresses = '127.0.0.1'\nfsync = off\nlog_statement = none\nmax_prepared_transactions = 20");
		unlink $node->data_dir . '/pg_hba.conf';
		$node->append_conf('pg_hba.conf', "local all all trust\nhost all all 127.0.0.1/32 scram-sha-256");
		$node->start;
		$node->safe_psql('postgres', "CREATE ROLE shard LOGIN PASSWORD 'secret'; ALTER DATABASE postgres OWNER TO shard");
		$main->safe_psql('postgres', <<~"SQL");
			CREATE SERVER $name FOREIGN DATA WRAPPER postgres_fdw
			    OPTIONS (host '127.0.0.1', port '@{[ $node->port ]}', dbname 'postgres');
			CREATE USER MAPPING FOR CURRENT_USER SERVER $name OPTIONS (user 'shard', password 'secret');
			SQL
		push @others, $node;
	}
	return $main, @others;
}

# How many copies of buckets each server has, as "2 0".
sub tables_on
{
	my (@nodes) = @_;
	my $count = q{SELECT count(*) FROM pg_tables WHERE tablename ~ '_[0-9a-f]{12}$'};

	return join ' ', map { $_->safe_psql('postgres', $count) } @nodes;
}

# The count and a digest of the rows of a table or a subquery.
sub contents
{
	my ($session, $table) = @_;

	return $session->query("SELECT count(*), md5(string_agg(t::text, ',' ORDER BY t::text)) FROM $table t");
}

# The server of each bucket, as "east - west".
sub places
{
	my ($session, $table) = @_;

	return $session->query(<<~"SQL");
		SELECT string_agg(coalesce(server, '-'), ' ' ORDER BY partition, bucket)
		FROM distbucket.buckets WHERE table_name = '$table'::regclass
		SQL
}

# Asserts that the SQL raises an error like the pattern.
sub fails
{
	my ($session, $sql, $pattern) = @_;

	local $Test::Builder::Level = $Test::Builder::Level + 1;
	return like($session->try($sql), $pattern, "fails: $sql");
}

1;
