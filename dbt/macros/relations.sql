{#
  Takes the place of the adapter's macro that tells dbt's cache which views a CASCADE drops.

  A view under a table with 'source.follow-names' moves to a rebuilt model, and outlives the
  old one. If the cache took it for dropped, dbt would fail to create it again.
#}
{% macro postgres__get_relations() %}
  {% set links = dbt.postgres__get_relations() %}
  {% if not distbucket.is_installed() %}
    {{ return(links) }}
  {% endif %}

  {% set query %}
    with recursive followers (relation, owner) as (
        select refobjid, relowner
        from distbucket.materialized_tables
        join pg_class on pg_class.oid = table_name
        join pg_trigger on tgrelid = table_name
        join pg_depend on classid = 'pg_trigger'::regclass and objid = pg_trigger.oid
         and refclassid = 'pg_class'::regclass and refobjid <> tgrelid
        where follows_names
      union
        select refobjid, owner
        from followers
        join pg_class on pg_class.oid = relation and relkind = 'v'
        join pg_rewrite on ev_class = relation
        join pg_depend on classid = 'pg_rewrite'::regclass and objid = pg_rewrite.oid
         and refclassid = 'pg_class'::regclass)
    select nspname, relname
    from followers join pg_class on pg_class.oid = relation join pg_namespace on pg_namespace.oid = relnamespace
    where relkind = 'v' and pg_has_role(owner, relowner, 'usage')
  {% endset %}
  {% set following = [] %}
  {% for row in run_query(query) %}
    {% do following.append((row[0], row[1])) %}
  {% endfor %}

  {% set kept = [] %}
  {% for link in links if (link[0], link[1]) not in following %}
    {% do kept.append(link) %}
  {% endfor %}
  {{ return(kept) }}
{% endmacro %}


{% macro is_installed() %}
  {{ return(run_query("select 1 from pg_extension where extname = 'distbucket'").rows | length > 0) }}
{% endmacro %}
