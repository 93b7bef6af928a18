{#
  Keeps a model as a materialized table. CREATE OR ALTER changes only what differs, so
  the same statement serves a new, an edited and an unchanged model.

  A rebuild moves the old relation aside and creates the table under its name, in one query
  string and so in one transaction. Materialized tables downstream follow that name.
#}
{% materialization materialized_table, adapter='postgres' %}
  {% set table = this.incorporate(type='table') %}
  {% set existing = load_cached_relation(this) %}
  {% set backup = make_backup_relation(table, existing.type if existing else 'table') %}
  {% do drop_relation_if_exists(load_cached_relation(backup)) %}

  {{ run_hooks(pre_hooks, inside_transaction=False) }}
  {{ run_hooks(pre_hooks, inside_transaction=True) }}

  {% if config.get('contract').enforced %}
    {% do get_assert_columns_equivalent(sql) %}
  {% endif %}

  {% set present = distbucket.read_table(table) %}
  {% set in_place = present.is_materialized and not should_full_refresh() %}
  {% set rebuild = present.exists and not in_place %}
  {% set indexes = distbucket.wanted_indexes(table) %}

  {% if rebuild %}
    {% do distbucket.protect_history([model], 'A full refresh', "set full_refresh=false in the model's config") %}
  {% elif in_place %}
    {% do distbucket.drop_other_indexes(table, indexes) %}
  {% endif %}

  {% call statement('main') %}
    {{ config.get('sql_header') or '' }}
    {% if rebuild %}
      alter table {{ table }} rename to {{ adapter.quote(backup.identifier) }};
    {% elif in_place and present.is_frozen and config.get('frozen_where') is sameas false %}
      alter materialized table {{ table.include(database=false) }} drop frozen;
    {% endif %}
    {{ distbucket.create_or_alter(table, sql) }};
    {% if rebuild %}
      {{ get_drop_sql(backup) }};
    {% endif %}
  {% endcall %}

  {% if rebuild %}
    {% do adapter.cache_dropped(table) %}
  {% endif %}
  {% do distbucket.create_missing_indexes(table, indexes) %}
  {% do apply_grants(table, config.get('grants'), should_revoke=true) %}
  {% do persist_docs(table, model) %}

  {{ run_hooks(post_hooks, inside_transaction=True) }}
  {% do adapter.commit() %}
  {% do distbucket.wait_until_fresh(table) %}
  {{ run_hooks(post_hooks, inside_transaction=False) }}

  {{ return({'relations': [table]}) }}
{% endmaterialization %}


{# Tells what has the relation's name. dbt's cache does not know what a CASCADE does to our tables. #}
{% macro read_table(relation) %}
  {% call statement('read_table', fetch_result=True) %}
    select relation is not null, table_name is not null, frozen_where is not null
    from to_regclass({{ distbucket.name_literal(relation) }}) relation
    left join distbucket.materialized_tables on table_name = relation
  {% endcall %}
  {% set row = load_result('read_table').data[0] %}
  {{ return({'exists': row[0], 'is_materialized': row[1], 'is_frozen': row[2]}) }}
{% endmacro %}
