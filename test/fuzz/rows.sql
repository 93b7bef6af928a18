-- Rows for the tables of tables.sql, so that sqlsmith's queries have something to work on.
CREATE TABLE h (id int PRIMARY KEY, ds text) DISTRIBUTED BY HASH (id) INTO 2;
CREATE VIEW numbers AS SELECT id, date '2030-01-01' + id AS day FROM generate_series(1, 6) id;
ALTER TABLE d ADD PARTITION ('2030-01-01', 0);
INSERT INTO p TABLE numbers;
INSERT INTO h TABLE numbers;
INSERT INTO t SELECT id, 'a' FROM numbers;
INSERT INTO r TABLE numbers;
INSERT INTO d TABLE numbers;
INSERT INTO rr TABLE numbers;
INSERT INTO ice TABLE numbers;
DROP VIEW numbers;

CREATE MATERIALIZED TABLE joined DISTRIBUTED BY (id) INTO 2 REFRESH_MODE = CONTINUOUS
    AS SELECT id, h.ds, r.ds AS other FROM h LEFT JOIN r USING (id) JOIN rr USING (id);
ALTER MATERIALIZED TABLE m REFRESH;
CALL distbucket.catch_up('c');
ANALYZE;
