-- What explain_refresh advises.
\i test/lib/verify.sql
SET client_min_messages = warning;

-- explain_refresh names an index that would help, until it is there.
CREATE TABLE source (id int, at timestamptz);
CREATE TABLE sales (shop int, amount int);
CREATE MATERIALIZED TABLE best REFRESH_MODE = CONTINUOUS
    AS SELECT id, amount FROM source JOIN sales ON shop = id;
CREATE VIEW advice AS SELECT count(*) FROM distbucket.explain_refresh('best') line WHERE line ~* 'index.*sales.*shop';
TABLE advice;
CREATE INDEX ON sales (shop);
TABLE advice;
