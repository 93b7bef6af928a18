{{ config(materialized='table') }}

select shop, region from {{ source('raw', 'raw_shops') }}
