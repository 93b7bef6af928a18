-- Queries with the shapes of the 22 in the Transaction Processing Performance Council's TPC-H
-- benchmark, restated over a small schema and data of our own. This is not that benchmark.
\i test/lib/verify.sql

CREATE TABLE regions (id int PRIMARY KEY, name text);
CREATE TABLE nations (id int PRIMARY KEY, name text, region int);
CREATE TABLE suppliers (id int PRIMARY KEY, name text, nation int, balance numeric(12, 2), remark text);
CREATE TABLE customers (id int PRIMARY KEY, name text, nation int, balance numeric(12, 2), phone text, segment text);
CREATE TABLE parts (id int PRIMARY KEY, name text, brand text, kind text, size int, box text);
CREATE TABLE stock (id int PRIMARY KEY, part int, supplier int, available int, cost numeric(12, 2));
CREATE TABLE orders (id int PRIMARY KEY, customer int, status text, total numeric(12, 2), placed date,
    priority text, remark text);
CREATE TABLE items (id int PRIMARY KEY, order_id int, part int, supplier int, quantity numeric(12, 2),
    price numeric(12, 2), discount numeric(12, 2), tax numeric(12, 2), returned text, shipped date,
    promised date, received date, carrier text);
CREATE INDEX ON items (order_id);
CREATE INDEX ON items (part);

-- Repeatable dice: a number below "sides", or one of some words.
CREATE SEQUENCE rolls;
CREATE FUNCTION roll(sides int) RETURNS int RETURN ('x' || left(md5(nextval('rolls')::text), 7))::bit(28)::int % sides;
CREATE FUNCTION one_of(VARIADIC words text[]) RETURNS text RETURN words[1 + roll(cardinality(words))];
CREATE FUNCTION day() RETURNS date RETURN date '2030-01-01' + roll(730);

-- Makes up the rows whose ids are missing, but for a few.
CREATE FUNCTION missing(source regclass, size int) RETURNS SETOF int LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE format('SELECT i FROM (SELECT generate_series(0, $1 - 1) EXCEPT SELECT id FROM %s ORDER BY 1) s (i)
                                 WHERE $1 < 10 OR roll(20) > 0', source) USING size;
END $$;
CREATE PROCEDURE fill() LANGUAGE sql AS $$
    INSERT INTO regions SELECT i, 'region ' || i FROM missing('regions', 2) i;
    INSERT INTO nations SELECT i, 'nation ' || i, i % 2 FROM missing('nations', 4) i;
    INSERT INTO suppliers SELECT i, 'supplier ' || i, roll(4), roll(9000), one_of('fine', 'good', 'some complaints')
        FROM missing('suppliers', 20) i;
    INSERT INTO customers SELECT i, 'customer ' || i, roll(4), roll(9000) - 1000, 10 + roll(4) || '-555', one_of('cars', 'homes')
        FROM missing('customers', 90) i;
    INSERT INTO parts SELECT i, one_of('green ', 'red ') || i, 'brand ' || roll(3), one_of('promo tin', 'plain tin', 'plain brass'),
        roll(6), one_of('bag', 'case') FROM missing('parts', 40) i;
    INSERT INTO stock SELECT i, i / 4, (i / 4 + i % 4 * 5) % 20, roll(100), 1 + roll(50) FROM missing('stock', 160) i;
    INSERT INTO orders SELECT i, roll(60), one_of('done', 'open'), roll(50000), day(), one_of('urgent', 'high', 'low'),
        one_of('none', 'special requests', 'call first') FROM missing('orders', 300) i;
    INSERT INTO items SELECT i, roll(300), i % 40, (i % 40 + roll(4) * 5) % 20, 1 + roll(50), roll(100000) / 100.0, roll(10) / 100.0,
        roll(8) / 100.0, one_of('yes', 'no'), day(), day(), day(), one_of('air', 'mail', 'ship') FROM missing('items', 900) i;
$$;
CALL fill();
ANALYZE;

CREATE MATERIALIZED TABLE q01 REFRESH_MODE = CONTINUOUS AS
SELECT returned, carrier, sum(quantity) AS quantity, sum(price) AS gross, sum(price * (1 - discount)) AS net,
       sum(price * (1 - discount) * (1 + tax)) AS charged, avg(quantity) AS mean_quantity, avg(price) AS mean_price,
       avg(discount) AS mean_discount, count(*)
FROM items WHERE shipped <= date '2031-12-01' - interval '90 days' GROUP BY returned, carrier ORDER BY returned, carrier;

CREATE MATERIALIZED TABLE q02 REFRESH_MODE = CONTINUOUS AS
SELECT s.balance, s.name AS supplier, n.name AS nation, p.id, p.brand
FROM parts p, suppliers s, stock k, nations n, regions r
WHERE p.id = k.part AND s.id = k.supplier AND p.size < 4 AND p.kind LIKE '%tin'
  AND s.nation = n.id AND n.region = r.id AND r.name = 'region 0'
  AND k.cost = (SELECT min(k.cost) FROM stock k, suppliers s, nations n, regions r
                WHERE p.id = k.part AND s.id = k.supplier AND s.nation = n.id AND n.region = r.id AND r.name = 'region 0')
ORDER BY s.balance DESC, n.name, s.name, p.id LIMIT 10;

CREATE MATERIALIZED TABLE q03 REFRESH_MODE = CONTINUOUS AS
SELECT order_id, sum(price * (1 - discount)) AS revenue, placed, priority
FROM customers c, orders o, items
WHERE segment = 'homes' AND c.id = o.customer AND order_id = o.id AND placed < '2031-01-01' AND shipped > '2031-01-01'
GROUP BY order_id, placed, priority ORDER BY revenue DESC, placed, order_id LIMIT 10;

CREATE MATERIALIZED TABLE q04 REFRESH_MODE = CONTINUOUS AS
SELECT priority, count(*) FROM orders o
WHERE placed >= '2030-07-01' AND placed < date '2030-07-01' + interval '9 months'
  AND EXISTS (SELECT * FROM items WHERE order_id = o.id AND promised < received)
GROUP BY priority ORDER BY priority;

CREATE MATERIALIZED TABLE q05 REFRESH_MODE = CONTINUOUS AS
SELECT n.name, sum(price * (1 - discount)) AS revenue
FROM customers c, orders o, items i, suppliers s, nations n, regions r
WHERE c.id = o.customer AND i.order_id = o.id AND i.supplier = s.id AND c.nation = s.nation AND s.nation = n.id
  AND n.region = r.id AND r.name = 'region 1' AND placed >= '2030-01-01' AND placed < '2031-01-01'
GROUP BY n.name ORDER BY revenue DESC;

CREATE MATERIALIZED TABLE q06 REFRESH_MODE = CONTINUOUS AS
SELECT sum(price * discount) FROM items
WHERE shipped >= '2030-01-01' AND shipped < '2031-01-01' AND discount BETWEEN 0.05 - 0.01 AND 0.05 + 0.01 AND quantity < 24;

CREATE MATERIALIZED TABLE q07 REFRESH_MODE = CONTINUOUS AS
SELECT seller, buyer, year, sum(volume)
FROM (SELECT n1.name AS seller, n2.name AS buyer, extract(year FROM shipped) AS year, price * (1 - discount) AS volume
      FROM suppliers s, items i, orders o, customers c, nations n1, nations n2
      WHERE s.id = i.supplier AND o.id = i.order_id AND c.id = o.customer AND s.nation = n1.id AND c.nation = n2.id
        AND (n1.name = 'nation 0' AND n2.name = 'nation 1' OR n1.name = 'nation 1' AND n2.name = 'nation 0')
        AND shipped BETWEEN '2030-03-01' AND '2031-10-31') trade
GROUP BY seller, buyer, year ORDER BY seller, buyer, year;

CREATE MATERIALIZED TABLE q08 REFRESH_MODE = CONTINUOUS AS
SELECT year, sum(CASE WHEN seller = 'nation 2' THEN volume ELSE 0 END) / sum(volume) AS share
FROM (SELECT extract(year FROM placed) AS year, price * (1 - discount) AS volume, n2.name AS seller
      FROM parts p, suppliers s, items i, orders o, customers c, nations n1, nations n2, regions r
      WHERE p.id = i.part AND s.id = i.supplier AND i.order_id = o.id AND o.customer = c.id AND c.nation = n1.id
        AND n1.region = r.id AND r.name = 'region 0' AND s.nation = n2.id
        AND placed BETWEEN '2030-03-01' AND '2031-10-31' AND p.kind = 'plain tin') market
GROUP BY year ORDER BY year;

CREATE MATERIALIZED TABLE q09 REFRESH_MODE = CONTINUOUS AS
SELECT nation, year, sum(profit)
FROM (SELECT n.name AS nation, extract(year FROM placed) AS year, price * (1 - discount) - cost * quantity AS profit
      FROM parts p, suppliers s, items i, stock k, orders o, nations n
      WHERE s.id = i.supplier AND k.supplier = i.supplier AND k.part = i.part AND p.id = i.part
        AND o.id = i.order_id AND s.nation = n.id AND p.name LIKE '%green%') profits
GROUP BY nation, year ORDER BY nation, year DESC;

CREATE MATERIALIZED TABLE q10 REFRESH_MODE = CONTINUOUS AS
SELECT c.id, c.name, sum(price * (1 - discount)) AS revenue, c.balance, n.name AS nation, phone
FROM customers c, orders o, items i, nations n
WHERE c.id = o.customer AND i.order_id = o.id AND placed >= '2030-10-01' AND placed < '2031-07-01'
  AND returned = 'yes' AND c.nation = n.id
GROUP BY c.id, c.name, c.balance, phone, n.name ORDER BY revenue DESC, c.id LIMIT 20;

CREATE MATERIALIZED TABLE q11 REFRESH_MODE = CONTINUOUS AS
SELECT part, sum(cost * available) AS worth FROM stock k, suppliers s, nations n
WHERE k.supplier = s.id AND s.nation = n.id AND n.name = 'nation 1'
GROUP BY part
HAVING sum(cost * available) > (SELECT sum(cost * available) * 0.03 FROM stock k, suppliers s, nations n
                                WHERE k.supplier = s.id AND s.nation = n.id AND n.name = 'nation 1')
ORDER BY worth DESC;

CREATE MATERIALIZED TABLE q12 REFRESH_MODE = CONTINUOUS AS
SELECT carrier, sum(CASE WHEN priority = 'urgent' OR priority = 'high' THEN 1 ELSE 0 END) AS pressing,
       sum(CASE WHEN priority <> 'urgent' AND priority <> 'high' THEN 1 ELSE 0 END) AS others
FROM orders o, items
WHERE o.id = order_id AND carrier IN ('mail', 'ship') AND promised < received AND shipped < promised
  AND received >= '2031-01-01' AND received < '2032-01-01'
GROUP BY carrier ORDER BY carrier;

CREATE MATERIALIZED TABLE q13 REFRESH_MODE = CONTINUOUS AS
SELECT placed, count(*)
FROM (SELECT c.id, count(o.id) FROM customers c LEFT JOIN orders o ON c.id = o.customer AND remark NOT LIKE '%special%requests%'
      GROUP BY c.id) per_customer (id, placed)
GROUP BY placed ORDER BY 2 DESC, 1 DESC;

CREATE MATERIALIZED TABLE q14 REFRESH_MODE = CONTINUOUS AS
SELECT 100.00 * sum(CASE WHEN kind LIKE 'promo%' THEN price * (1 - discount) ELSE 0 END) / sum(price * (1 - discount)) AS share
FROM items, parts p WHERE part = p.id AND shipped >= '2030-09-01' AND shipped < '2031-01-01';

CREATE VIEW takings AS
SELECT supplier, sum(price * (1 - discount)) AS revenue FROM items
WHERE shipped >= '2031-01-01' AND shipped < '2031-07-01' GROUP BY supplier;
CREATE MATERIALIZED TABLE q15 REFRESH_MODE = CONTINUOUS AS
SELECT id, name, revenue FROM suppliers, takings
WHERE id = supplier AND revenue = (SELECT max(revenue) FROM takings) ORDER BY id;

CREATE MATERIALIZED TABLE q16 REFRESH_MODE = CONTINUOUS AS
SELECT brand, kind, size, count(DISTINCT supplier) FROM stock, parts p
WHERE p.id = part AND brand <> 'brand 0' AND kind NOT LIKE 'promo%' AND size IN (0, 1, 3, 5)
  AND supplier NOT IN (SELECT id FROM suppliers WHERE remark LIKE '%complaints%')
GROUP BY brand, kind, size ORDER BY 4 DESC, brand, kind, size;

CREATE MATERIALIZED TABLE q17 REFRESH_MODE = CONTINUOUS AS
SELECT sum(price) / 2.0 AS yearly FROM items, parts p
WHERE p.id = part AND brand = 'brand 1' AND box = 'case'
  AND quantity < (SELECT 0.5 * avg(quantity) FROM items WHERE part = p.id);

CREATE MATERIALIZED TABLE q18 REFRESH_MODE = CONTINUOUS AS
SELECT c.name, o.customer, o.id, placed, total, sum(quantity) FROM customers c, orders o, items
WHERE o.id IN (SELECT order_id FROM items GROUP BY order_id HAVING sum(quantity) > 130)
  AND c.id = o.customer AND o.id = order_id
GROUP BY c.name, o.customer, o.id, placed, total ORDER BY total DESC, placed, o.id LIMIT 15;

CREATE MATERIALIZED TABLE q19 REFRESH_MODE = CONTINUOUS AS
SELECT sum(price * (1 - discount)) FROM items, parts p
WHERE p.id = part AND brand = 'brand 0' AND box IN ('bag') AND quantity BETWEEN 1 AND 20 AND size <= 3 AND carrier IN ('air', 'mail')
   OR p.id = part AND brand = 'brand 1' AND box IN ('case') AND quantity BETWEEN 10 AND 30 AND size <= 4 AND carrier IN ('air', 'mail')
   OR p.id = part AND brand = 'brand 2' AND box IN ('bag', 'case') AND quantity BETWEEN 20 AND 40 AND carrier IN ('air', 'mail');

CREATE MATERIALIZED TABLE q20 REFRESH_MODE = CONTINUOUS AS
SELECT s.name, s.balance FROM suppliers s, nations n
WHERE s.id IN (SELECT k.supplier FROM stock k
               WHERE k.part IN (SELECT id FROM parts WHERE name LIKE 'green%')
                 AND available > (SELECT 0.5 * sum(quantity) FROM items i
                                  WHERE i.part = k.part AND i.supplier = k.supplier AND shipped < '2031-01-01'))
  AND s.nation = n.id AND n.name IN ('nation 2', 'nation 3')
ORDER BY s.name;

CREATE MATERIALIZED TABLE q21 REFRESH_MODE = CONTINUOUS AS
SELECT s.name, count(*) FROM suppliers s, items late, orders o, nations n
WHERE s.id = late.supplier AND o.id = late.order_id AND status = 'done' AND late.received > late.promised
  AND EXISTS (SELECT * FROM items i WHERE i.order_id = late.order_id AND i.supplier <> late.supplier)
  AND NOT EXISTS (SELECT * FROM items i WHERE i.order_id = late.order_id AND i.supplier <> late.supplier
                                          AND i.received > i.promised)
  AND s.nation = n.id AND n.name <> 'nation 0'
GROUP BY s.name ORDER BY 2 DESC, s.name LIMIT 8;

CREATE MATERIALIZED TABLE q22 REFRESH_MODE = CONTINUOUS AS
SELECT code, count(*), sum(balance)
FROM (SELECT substring(phone FROM 1 FOR 2) AS code, balance FROM customers c
      WHERE substring(phone FROM 1 FOR 2) IN ('10', '11', '13')
        AND balance > (SELECT avg(balance) FROM customers WHERE balance > 0 AND substring(phone FROM 1 FOR 2) IN ('10', '11', '13'))
        AND NOT EXISTS (SELECT * FROM orders WHERE customer = c.id)) idle
GROUP BY code ORDER BY code;
SELECT count(*) FROM distbucket.materialized_tables WHERE refresh_mode = 'CONTINUOUS';

-- Orders come and go.
DELETE FROM items WHERE order_id % 10 = 0;
DELETE FROM orders WHERE id % 10 = 0;
CALL fill();
SELECT verify();

-- Updates of measures, filters and join keys.
UPDATE items SET quantity = quantity + 9, discount = 0.05, received = received + 200 WHERE id % 7 = 0;
UPDATE orders SET customer = customer + 20, status = 'done' WHERE id % 13 = 0;
UPDATE stock SET cost = 51 - cost, available = 99 - available WHERE id % 3 = 0;
SELECT verify();

-- The small tables that everything joins to.
UPDATE nations SET region = 1 - region WHERE id < 2;
UPDATE suppliers SET nation = (nation + 1) % 4, remark = 'fine' WHERE id % 4 = 0;
SELECT verify();

-- All eight in one transaction.
BEGIN;
UPDATE regions SET name = 'region ' || 1 - id;
DELETE FROM nations WHERE id = 1;
DELETE FROM suppliers WHERE id % 5 = 1;
DELETE FROM customers WHERE id % 5 = 2;
DELETE FROM parts WHERE id % 5 = 3;
DELETE FROM stock WHERE id % 5 = 4;
DELETE FROM orders WHERE id % 9 = 5;
DELETE FROM items WHERE id % 9 = 6;
CALL fill();
COMMIT;
SELECT verify();

-- None of that was trivial: each table lost rows and gained some.
SELECT count(*) FROM (SELECT FROM distbucket.refresh_history WHERE kind = 'incremental' GROUP BY table_name
                      HAVING sum(rows_inserted) > 0 AND sum(rows_deleted) > 0) changed;
