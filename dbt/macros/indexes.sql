{#
  The config "indexes". An index is named after a hash of its table and definition, so the
  name tells whether it is ours and whether it is still wanted. Other indexes are left alone.
#}

{# Returns the statement for each index, by its name. #}
{% macro wanted_indexes(table) %}
  {% set statements = {} %}
  {% for item in config.get('indexes') or [] %}
    {% set index = adapter.parse_index(item) %}
    {% set kind = 'unique index' if index.unique else 'index' %}
    {% set definition = 'on %s using %s (%s)' | format(
        table.include(database=false), index.type or 'btree', index.columns | join(', ')) %}
    {% set name = 'dbt_' ~ local_md5(kind ~ definition) %}
    {% do statements.update({name: 'create %s %s %s' | format(kind, name, definition)}) %}
  {% endfor %}
  {{ return(statements) }}
{% endmacro %}


{% macro present_indexes(table) %}
  {% set query %}
    select relname from pg_index join pg_class on oid = indexrelid
    where indrelid = {{ distbucket.name_literal(table) }}::regclass and relname ~ '^dbt_[0-9a-f]{32}$'
    order by relname
  {% endset %}
  {{ return(run_query(query).columns[0].values()) }}
{% endmacro %}


{% macro drop_other_indexes(table, wanted) %}
  {% for name in distbucket.present_indexes(table) if name not in wanted %}
    {% do run_query('drop index ' ~ adapter.quote(table.schema) ~ '.' ~ name) %}
  {% endfor %}
{% endmacro %}


{% macro create_missing_indexes(table, wanted) %}
  {% set present = distbucket.present_indexes(table) if wanted else [] %}
  {% for name, command in wanted.items() if name not in present %}
    {% do run_query(command) %}
  {% endfor %}
{% endmacro %}
