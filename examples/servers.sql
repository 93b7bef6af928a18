-- Buckets on three servers. scripts/demo-servers starts them on this machine, runs this on the
-- first, and sets the variables east_port, west_port and password.
CREATE EXTENSION distbucket;
CREATE EXTENSION postgres_fdw;
CREATE EXTENSION dblink;

-- The other two are plain PostgreSQL, with max_prepared_transactions above 0 and a user who may
-- create tables.
CREATE SERVER east FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host '127.0.0.1', port :'east_port', dbname 'postgres', connect_timeout '10');
CREATE SERVER west FOREIGN DATA WRAPPER postgres_fdw
    OPTIONS (host '127.0.0.1', port :'west_port', dbname 'postgres', connect_timeout '10');
CREATE USER MAPPING FOR CURRENT_USER SERVER east OPTIONS (user 'shard', password :'password');
CREATE USER MAPPING FOR CURRENT_USER SERVER west OPTIONS (user 'shard', password :'password');

CREATE TABLE orders (id bigint PRIMARY KEY, ds text) DISTRIBUTED BY HASH (id) INTO 4 BUCKETS;
CREATE TABLE items (order_id bigint, price numeric) DISTRIBUTED BY HASH (order_id) INTO 4 BUCKETS;
INSERT INTO orders SELECT id, date '2029-01-01' + id % 365 FROM generate_series(1, 5000) id;
INSERT INTO items SELECT 1 + n % 5000, n % 100 FROM generate_series(1, 15000) n;

CALL distbucket.spread('orders', ARRAY['east', 'west']);
CALL distbucket.spread('items', ARRAY['east', 'west']);
SELECT table_name, bucket, server, rows FROM distbucket.buckets ORDER BY 1, 2;

-- A lookup asks one server.
EXPLAIN (COSTS OFF) SELECT * FROM orders WHERE id = 42;

-- Each server joins and sums its own buckets, and both work at once.
EXPLAIN (COSTS OFF)
SELECT id, sum(price) FROM orders JOIN items ON order_id = id GROUP BY id;

-- This commits on both servers or on neither.
UPDATE items SET price = price + 1;

-- NULL is this server. It takes one bucket, and the other three stay where they are.
CALL distbucket.spread('orders', ARRAY['east', 'west', NULL]);
CALL distbucket.move_bucket('items', 2, NULL);
SELECT table_name, bucket, server, rows FROM distbucket.buckets ORDER BY 1, 2;
