# The recipe for Alembic in docs/recipes.md works as printed. ALEMBIC names the program.
use strict;
use warnings;

use Distbucket;
use IPC::Run;
use PostgreSQL::Test::Utils;
use Test::More;

plan skip_all => 'ALEMBIC is not set' unless $ENV{ALEMBIC};

my $node = start_node('alembic');
my $project = PostgreSQL::Test::Utils::tempdir();
my ($migration, $filter) = slurp_file('docs/recipes.md') =~ /With Alembic:\n\n```text\n(.*?)^```.*?^```python\n(.*?)^```/ms;

my $models = <<~'PYTHON';
	from alembic import context
	import sqlalchemy as sa

	target_metadata = sa.MetaData()
	sa.Table("orders", target_metadata,
	         sa.Column("id", sa.Integer, primary_key=True),
	         sa.Column("shop", sa.Integer, index=True),
	         sa.Column("number", sa.Integer, unique=True),
	         sa.Column("receipt", sa.Integer, unique=True, index=True))
	sa.Table("events", target_metadata,
	         sa.Column("id", sa.Integer, primary_key=True),
	         sa.Column("at", sa.DateTime, nullable=False),
	         sa.Column("order_id", sa.ForeignKey("orders.id")))
	connection = sa.create_engine("postgresql+psycopg2://").connect()
	PYTHON
my $unfiltered = "context.configure(connection=connection, target_metadata=target_metadata)\n";

sub write_file
{
	my ($name, $text) = @_;

	unlink "$project/$name";
	append_to_file("$project/$name", $text);
	return;
}

# Runs Alembic with some lines for env.py, and returns its output.
sub alembic
{
	my ($configuration, @arguments) = @_;
	local @ENV{qw(PGHOST PGPORT PGDATABASE)} = ($node->host, $node->port, 'postgres');

	write_file('env.py', "$models$configuration\nwith context.begin_transaction():\n    context.run_migrations()\n");
	IPC::Run::run([ $ENV{ALEMBIC}, '--config', "$project/alembic.ini", @arguments ], '>&', \my $output);
	return $output;
}

mkdir "$project/versions";
write_file('alembic.ini', "[alembic]\nscript_location = $project\n");
write_file('versions/first.py', <<~"PYTHON" . $migration =~ s/^/    /mgr);
	from alembic import context, op

	revision, down_revision = "first", None

	def upgrade():
	    context.get_context().opts["target_metadata"].create_all(op.get_bind())
	    op.execute("INSERT INTO orders VALUES (1, 1); INSERT INTO events VALUES (1, '2020-01-01', 1)")
	    op.execute("CREATE MATERIALIZED TABLE per_shop AS SELECT shop, avg(id) FROM orders GROUP BY shop")
	PYTHON

is(alembic($unfiltered, qw(upgrade head)), '', 'the migration runs');
is($node->safe_psql('postgres', 'SELECT table_name, buckets, partition_keys FROM distbucket.tables ORDER BY table_name::text'),
	"events||{month(at)}\norders|8|{}", 'and lays out both tables');
like(alembic($unfiltered, 'check'), qr/remove_table/, 'by itself, Alembic would drop tables');
is(alembic($filter, 'check'), "No new upgrade operations detected.\n", 'with the filter it proposes nothing');

$node->safe_psql('postgres', 'CREATE TABLE stray (n int); CREATE INDEX by_order ON events (order_id)');
like(alembic($filter, 'check'), qr/remove_table.*stray.*remove_index.*by_order/, 'and still sees other tables and indexes');

done_testing();
