# Where the system forbids writable code, the server starts, warns once and works without the hook.
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;

# Stands in for a security policy: no memory may be both writable and executable.
my $policy = PostgreSQL::Test::Utils::tempdir() . '/policy';
append_to_file("$policy.c", <<~'C');
	#include <errno.h>
	#include <sys/mman.h>
	#include <sys/syscall.h>
	#include <unistd.h>
	int mprotect(void *address, size_t length, int protection)
	{
		if ((protection & PROT_WRITE) && (protection & PROT_EXEC))
			return errno = EACCES, -1;
		return syscall(SYS_mprotect, address, length, protection);
	}
	C
system_or_bail('cc', '-shared', '-fPIC', '-o', "$policy.so", "$policy.c");

my $node = do { local $ENV{LD_PRELOAD} = "$policy.so"; start_node('refused') };
my @warnings = slurp_file($node->logfile) =~ /WARNING:  (.*\n.*)/g;

is(scalar @warnings, 1, 'one warning');
like($warnings[0], qr/does not allow code to be modified\n.*distbucket\.execute/, 'with the way on');
is($node->safe_psql('postgres', 'SHOW distbucket.extended_syntax'), 'off', 'the setting tells');

$node->safe_psql('postgres', <<~'SQL');
	CALL distbucket.execute('CREATE TABLE t (id int) DISTRIBUTED BY (id) INTO 4');
	CALL distbucket.execute($$CREATE MATERIALIZED TABLE m FRESHNESS = INTERVAL '1' SECOND
	                          REFRESH_MODE = FULL AS SELECT count(*) FROM t$$);
	INSERT INTO t VALUES (1), (2);
	SQL
wait_for($node, 'TABLE m', '2', name => 'tables and workers do without it');

done_testing();
