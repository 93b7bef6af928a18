{#
  Frozen rows and closed partitions cannot be computed again once their sources are purged.
  So a table that has them is replaced only when the variable distbucket_discard_history says so.
#}

{# Fails if a node has the name of a table that keeps history. "cause" is what would replace it. #}
{% macro protect_history(nodes, cause, remedy) %}
  {% if nodes and not var('distbucket_discard_history', false) and distbucket.is_installed() %}
    {% set query %}
      select lower(nspname), lower(relname), table_name::text
      from distbucket.materialized_tables
      join pg_class on pg_class.oid = table_name
      join pg_namespace on pg_namespace.oid = relnamespace
      where keeps_history
    {% endset %}
    {% for schema, name, table in run_query(query) %}
      {% for node in nodes if node.schema | lower == schema and node.alias | lower == name %}
        {% do exceptions.raise_compiler_error(
          '%s would lose the history of %s. To keep it, %s. To give it up, pass %s.' | format(
            cause, table, remedy, "--vars '{distbucket_discard_history: true}'")) %}
      {% endfor %}
    {% endfor %}
  {% endif %}
{% endmacro %}


{# Other materializations replace whatever has their node's name, so they are stopped beforehand. #}
{% macro protect_history_before_run() %}
  {% if execute and flags.WHICH not in ['compile', 'generate'] %}
    {% set others = [] %}
    {% for id in selected_resources if id in graph.nodes %}
      {% if graph.nodes[id].config.materialized not in ['materialized_table', 'ephemeral'] %}
        {% do others.append(graph.nodes[id]) %}
      {% endif %}
    {% endfor %}
    {% do distbucket.protect_history(others, 'Another materialization', 'rename the table first') %}
  {% endif %}
  {{ return('') }}
{% endmacro %}
