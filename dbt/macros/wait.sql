{# Tests and downstream models see all that was committed before they began. #}

{#
  Returns once the table is up to date. If the workers do not get it there, this session
  refreshes it, and so gets the error of a refresh that fails.
#}
{% macro wait_until_fresh(table) %}
  {% set name = distbucket.name_literal(table) %}
  {% call statement('wait_for', fetch_result=True) %}
    select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass({{ name }})
  {% endcall %}
  {% set rows = load_result('wait_for').data %}
  {% if rows and not rows[0][0] %}
    {% do run_query('call distbucket.catch_up(' ~ name ~ ')') %}
  {% endif %}
  {% do adapter.commit() %}
{% endmacro %}


{# Adds the materialized tables that a node reads, directly or through views, to "found". #}
{% macro find_tables_read(node, found, seen) %}
  {% for id in node.depends_on.nodes if id in graph.nodes and id not in seen %}
    {% set parent = graph.nodes[id] %}
    {% do seen.append(id) %}
    {% if parent.config.materialized == 'materialized_table' %}
      {% do found.append(parent) %}
    {% elif parent.config.materialized in ['view', 'ephemeral'] %}
      {% do distbucket.find_tables_read(parent, found, seen) %}
    {% endif %}
  {% endfor %}
{% endmacro %}


{# Waits for the tables that the selected nodes read. One that is selected itself waits when it has run. #}
{% macro wait_before_run() %}
  {% if execute %}
    {% set found = [] %}
    {% set seen = [] %}
    {% for id in selected_resources | sort if id in graph.nodes %}
      {% if graph.nodes[id].config.materialized not in ['materialized_table', 'view', 'ephemeral'] %}
        {% do distbucket.find_tables_read(graph.nodes[id], found, seen) %}
      {% endif %}
    {% endfor %}
    {% for node in found | sort(attribute='unique_id') if node.unique_id not in selected_resources %}
      {% do distbucket.wait_until_fresh(api.Relation.create(node.database, node.schema, node.alias)) %}
    {% endfor %}
  {% endif %}
  {{ return('') }}
{% endmacro %}
