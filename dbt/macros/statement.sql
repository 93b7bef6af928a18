{# From a model's config to SQL. #}

{% macro literal(value) -%}
  '{{ value | string | replace("'", "''") }}'
{%- endmacro %}


{% macro name_literal(relation) -%}
  {{ distbucket.literal(relation.include(database=false)) }}
{%- endmacro %}


{# Takes a list, or one item alone. #}
{% macro comma_list(items) -%}
  {{ items if items is string else items | join(', ') }}
{%- endmacro %}


{% macro create_or_alter(table, query) -%}
  {%- set properties = {'source.follow-names': 'true'} -%}
  {%- do properties.update(config.get('properties') or {}) -%}
  {%- set keys = config.get('distributed_by') -%}
  {%- set buckets = config.get('buckets') -%}

  create or alter materialized table {{ table.include(database=false) }}
  {%- if config.get('partitioned_by') %}
    partitioned by ({{ distbucket.comma_list(config.get('partitioned_by')) }})
  {%- endif %}
  {%- if keys or buckets %}
    distributed
    {%- if keys %} by {{ config.get('distribution_scheme') or 'hash' }} ({{ distbucket.comma_list(keys) }}){% endif %}
    {%- if buckets %} into {{ buckets }} buckets{% endif %}
  {%- endif %}
    with (
    {%- for key, value in properties | dictsort -%}
      {{ distbucket.literal(key) }} = {{ distbucket.literal(value) }}{{ ', ' if not loop.last }}
    {%- endfor -%}
    )
  {%- if config.get('frozen_where') %}
    frozen where ({{ config.get('frozen_where') }})
  {%- endif %}
  {%- if config.get('freshness_interval') %}
    freshness = interval {{ distbucket.literal(config.get('freshness_interval')) }}
  {%- endif %}
  {%- if config.get('refresh_mode') %}
    refresh_mode = {{ config.get('refresh_mode') }}
  {%- endif %}
  as
{{ query }}
{% endmacro %}
