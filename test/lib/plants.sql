-- The roles, functions and types that 012_users_code.pl plants in tables. Other servers run it too.
CREATE ROLE alice LOGIN;
CREATE ROLE bob LOGIN;
CREATE ROLE heir;
CREATE ROLE member LOGIN IN ROLE alice, heir;
CREATE ROLE grantee LOGIN;
GRANT CREATE ON SCHEMA public TO PUBLIC;
CREATE SCHEMA elsewhere;
GRANT ALL ON SCHEMA elsewhere TO PUBLIC;

-- The log also hears of workers, and of work that is rolled back. "abs" is left to the search path.
CREATE FUNCTION report(spot text, value int DEFAULT 0, owner text DEFAULT 'alice') RETURNS int
IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE LOG 'planted by % in %: runs as %', owner, spot, current_user;
    RETURN value * abs(1);
END $$;

-- These hide the built-in ones on the grantee's search path.
CREATE SCHEMA grantee AUTHORIZATION grantee;
GRANT USAGE ON SCHEMA grantee TO PUBLIC;
CREATE FUNCTION grantee.abs(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$
BEGIN
    RAISE LOG 'planted by grantee in search_path: runs as %', current_user;
    RETURN pg_catalog.abs($1);
END $$;
CREATE FUNCTION grantee.equal(oid, oid) RETURNS boolean IMMUTABLE RETURN $1 = $2 AND grantee.abs(1) = 1;
CREATE OPERATOR grantee.= (LEFTARG = oid, RIGHTARG = oid, FUNCTION = grantee.equal);

CREATE DOMAIN checked AS int CHECK (VALUE >= report('domain') * report('domain', VALUE));
CREATE DOMAIN element AS int CHECK (VALUE >= report('in_array') * report('in_array', VALUE));
CREATE DOMAIN field AS int CHECK (VALUE >= report('in_composite') * report('in_composite', VALUE));
CREATE TYPE composite AS (field field);

-- Operator classes take a superuser, but their functions can be anyone's.
CREATE FUNCTION compare(int, int) RETURNS int IMMUTABLE RETURN report('index_class', btint4cmp($1, $2));
CREATE FUNCTION bobs_compare(int, int) RETURNS int IMMUTABLE RETURN report('referenced_key', btint4cmp($1, $2), 'bob');
CREATE OPERATOR CLASS alices_ops FOR TYPE int USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 compare(int, int);
CREATE OPERATOR CLASS bobs_ops FOR TYPE int USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 bobs_compare(int, int);

-- An integer with casts, operators and default classes of its own.
CREATE TYPE code;
CREATE FUNCTION code_in(cstring) RETURNS code IMMUTABLE STRICT LANGUAGE internal AS 'int4in';
CREATE FUNCTION code_out(code) RETURNS cstring IMMUTABLE STRICT LANGUAGE internal AS 'int4out';
CREATE TYPE code (INPUT = code_in, OUTPUT = code_out, LIKE = int);
CREATE CAST (code AS int) WITHOUT FUNCTION;
CREATE FUNCTION code(int) RETURNS code IMMUTABLE RETURN report('casts', $1)::text::code;
CREATE FUNCTION code_text(code) RETURNS text IMMUTABLE RETURN report('casts', $1::int)::text;
CREATE FUNCTION code_json(code) RETURNS json IMMUTABLE RETURN to_json(report('casts', $1::int));
CREATE CAST (int AS code) WITH FUNCTION code(int) AS ASSIGNMENT;
CREATE CAST (code AS text) WITH FUNCTION code_text AS ASSIGNMENT;
CREATE CAST (code AS json) WITH FUNCTION code_json;
CREATE FUNCTION code_compare(code, code) RETURNS int IMMUTABLE STRICT RETURN report('key_class', btint4cmp($1::int, $2::int));
CREATE FUNCTION code_hash(code) RETURNS int IMMUTABLE STRICT RETURN report('key_class', $1::int);
CREATE FUNCTION code_hash(code, bigint) RETURNS bigint IMMUTABLE STRICT RETURN hashint4extended(code_hash($1), $2);
SELECT format('CREATE FUNCTION %I(code, code) RETURNS boolean IMMUTABLE STRICT RETURN code_compare($1, $2) %1$s 0', operator),
       format('CREATE OPERATOR %s (LEFTARG = code, RIGHTARG = code, FUNCTION = %1$I%s)', operator,
              CASE operator WHEN '=' THEN ', COMMUTATOR = =, HASHES, MERGES' END)
FROM unnest('{<, <=, =, >=, >}'::text[]) operator \gexec
CREATE OPERATOR CLASS code_ops DEFAULT FOR TYPE code USING btree AS
    OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >, FUNCTION 1 code_compare(code, code);
CREATE OPERATOR CLASS code_ops DEFAULT FOR TYPE code USING hash AS
    OPERATOR 1 =, FUNCTION 1 code_hash(code), FUNCTION 2 code_hash(code, bigint);

CREATE FUNCTION fired() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    PERFORM public.report(TG_ARGV[0]);
    RETURN NULL;
END $$;
