-- What a refresh of WITH RECURSIVE reads after a small change.
\i test/lib/verify.sql
\i test/lib/work.sql

-- A binary tree: the children of n are 2n and 2n + 1, and the nodes from 4,096 on are leaves.
CREATE TABLE nodes (id int PRIMARY KEY, parent int, filler char(300) DEFAULT '') WITH (autovacuum_enabled = off);
INSERT INTO nodes SELECT i, nullif(i / 2, 0) FROM generate_series(1, 8191) i;
CREATE INDEX ON nodes (parent);
ANALYZE nodes;

-- UNION ALL reads the parents of a node that moves, and what is below it.
BEGIN;
CALL keep('WITH RECURSIVE tree AS (SELECT id, ARRAY[id] AS path FROM nodes WHERE parent IS NULL UNION ALL
               SELECT n.id, path || n.id FROM tree JOIN nodes n ON n.parent = tree.id) TABLE tree');
SELECT reads('UPDATE nodes SET parent = 7 WHERE id = 8000', 0, 2, 4, planned_joins => 2);
SELECT reads('INSERT INTO nodes VALUES (9000, 5000)', 0, 1, 1, planned_joins => 2);
SELECT reads('DELETE FROM nodes WHERE id = 6000', 0, 1, 3, planned_joins => 2);
-- Seven nodes on three levels.
SELECT reads('UPDATE nodes SET parent = 3 WHERE id = 1100', 12, 14, 16, planned_joins => 4);
ROLLBACK;

-- So does CYCLE.
BEGIN;
CALL keep('WITH RECURSIVE tree AS (SELECT id FROM nodes WHERE parent IS NULL UNION ALL
               SELECT n.id FROM tree JOIN nodes n ON n.parent = tree.id) CYCLE id SET looped USING path SELECT id, looped FROM tree');
SELECT reads('DELETE FROM nodes WHERE id = 7000', 0, 1, 3, planned_joins => 2);
ROLLBACK;

-- A condition on the joined table alone is recomputed for the rows that change.
BEGIN;
CREATE TABLE hidden (id int PRIMARY KEY) WITH (autovacuum_enabled = off);
CALL keep('WITH RECURSIVE tree AS (SELECT id FROM nodes WHERE parent IS NULL UNION ALL
               SELECT n.id FROM tree JOIN nodes n ON n.parent = tree.id WHERE NOT EXISTS (SELECT FROM hidden h WHERE h.id = n.id)) TABLE tree');
SELECT reads('INSERT INTO hidden VALUES (7500)', 4, 4, 6, planned_joins => 3);
ROLLBACK;

-- UNION does too, also in a graph in which every node reaches every other.
BEGIN;
CREATE TABLE links (src int, dst int, filler char(300) DEFAULT '') WITH (autovacuum_enabled = off);
INSERT INTO links SELECT parent, id FROM nodes WHERE id > 1 UNION ALL SELECT id, 1 FROM nodes WHERE id >= 4096;
CREATE INDEX ON links (src);
ANALYZE links;
CALL keep('WITH RECURSIVE reached (id) AS (VALUES (1) UNION SELECT dst FROM reached JOIN links ON src = id) TABLE reached');
SELECT reads('INSERT INTO links VALUES (5000, 2)', 0, 0, 2, planned_joins => 1, writes => false);
SELECT reads('DELETE FROM links WHERE src = 5001', 0, 0, 2, planned_joins => 1, writes => false);
SELECT reads('UPDATE links SET src = 7 WHERE dst = 8000', 0, 0, 3, planned_joins => 1, writes => false);
SELECT reads('DELETE FROM links WHERE dst = 6000', 1, 1, 6, planned_joins => 2);
ROLLBACK;
