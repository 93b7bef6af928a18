# Transfers on three servers, with kill -9 of each in each phase of a commit, while others commit
# too. The total never changes. The environment can set:
#   SOAK_CRASHES  210 by default
use strict;
use warnings;

use Distbucket;
use PostgreSQL::Test::Utils;
use Test::More;
use Time::HiRes qw(sleep);
use Transfers;

my $CRASHES = $ENV{SOAK_CRASHES} || 210;
my $nodes = start_bank();

for my $round (0 .. $CRASHES - 1)
{
	my $load = start_load($nodes, '-T', 600);

	sleep 0.1 + rand 0.2;
	crash_in($nodes, $PHASES[ $round / 3 % @PHASES ], (qw(main east west))[ $round % 3 ],
		sub { stop_load($nodes, $load, 1) });
}
wait_for($nodes->{main}, 'SELECT count(*) FROM distbucket.commit_decisions', 0, timeout => 90);

my $log = slurp_file($nodes->{main}->logfile);
my @settled = map { scalar(() = $log =~ /$_ transaction "distbucket_/g) } 'committed', 'rolled back';
ok($settled[0] > 0 && $settled[1] > 0, 'transactions in doubt went both ways');
append_to_file("$ENV{TESTLOGDIR}/summary.txt",
	"$CRASHES crashes; of the transactions in doubt, $settled[0] were committed and $settled[1] rolled back\n");

done_testing();
