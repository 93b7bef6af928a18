select 'the regions do not add up to the orders' as failure
where (select sum(amount) from {{ ref('regions') }}) <> (select sum(amount) from {{ source('raw', 'orders') }})
