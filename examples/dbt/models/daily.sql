{{ config(
    materialized='materialized_table',
    freshness_interval='1 hour',
    refresh_mode='continuous',
    partitioned_by='year(day)',
    distributed_by='region',
    buckets=2,
    frozen_where='day < current_date - 7',
    indexes=[{'columns': ['day']}],
    grants={'select': ['analyst']}
) }}

select day, region, sum(amount) as amount from {{ ref('sales') }} group by day, region
