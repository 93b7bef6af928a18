-- Counts and sums over one outer join store only the groups and the unmatched rows.
\i test/lib/verify.sql

CREATE TABLE owners (id int PRIMARY KEY, region varchar);
CREATE TABLE pets (owner int, region varchar, weight numeric(6, 2), tags int[]);
INSERT INTO owners SELECT id, nullif(id % 3, 0) FROM generate_series(1, 6) id;
INSERT INTO pets SELECT nullif(n % 5, 0), nullif(n % 2, 0), nullif(n % 4, 0), ARRAY[n, 1] FROM generate_series(1, 20) n;
CREATE MATERIALIZED TABLE per_owner REFRESH_MODE = CONTINUOUS AS
    SELECT id, count(owner), sum(weight), avg(weight) FROM owners LEFT JOIN pets ON owner = id GROUP BY id;
SELECT distbucket.explain_refresh('per_owner');
CREATE MATERIALIZED TABLE per_region REFRESH_MODE = CONTINUOUS AS
    SELECT o.region, count(*), sum(coalesce(tag, -1))
    FROM owners o RIGHT JOIN pets p ON p.region = o.region AND id > weight, unnest(tags || id) tag
    WHERE id IS DISTINCT FROM 4 GROUP BY 1;
CREATE MATERIALIZED TABLE lonely REFRESH_MODE = CONTINUOUS AS
    SELECT count(*) FROM owners LEFT JOIN pets ON owner = id WHERE weight IS NULL;

-- Here a matched row may have nothing but nulls, and there a group may have to be recomputed.
CREATE MATERIALIZED TABLE null_safe REFRESH_MODE = CONTINUOUS AS
    SELECT count(*) FROM owners o LEFT JOIN pets p ON p.region IS NOT DISTINCT FROM o.region;
CREATE MATERIALIZED TABLE heaviest REFRESH_MODE = CONTINUOUS AS
    SELECT id, max(weight) FROM owners LEFT JOIN pets ON owner = id GROUP BY id;
SELECT table_name, bool_or(line ~ 'UNION ALL') FROM distbucket.materialized_tables, distbucket.explain_refresh(table_name) line
GROUP BY 1 ORDER BY table_name::text;

-- An owner loses its last match, another gains its first, and both sides change at once.
DELETE FROM pets WHERE owner = 1;
INSERT INTO pets VALUES (6, NULL, 'NaN'), (6, '2', 1);
SELECT verify();
UPDATE owners SET id = id + 10, region = '1' WHERE id IN (1, 2);
UPDATE pets SET owner = 11 WHERE owner = 3;
DELETE FROM pets WHERE weight = 'NaN';
SELECT verify();
DELETE FROM pets;
SELECT verify();
