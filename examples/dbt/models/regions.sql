{{ config(materialized='materialized_table', freshness_interval='1 hour') }}

select region, sum(amount) as amount from {{ ref('daily') }} group by region
