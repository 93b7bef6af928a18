{{ config(materialized='view') }}

select day, region, amount from {{ source('raw', 'orders') }} join {{ ref('shops') }} using (shop)
