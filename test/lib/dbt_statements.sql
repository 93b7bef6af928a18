-- step: first build
BEGIN;
create schema if not exists "shop";
COMMIT;
BEGIN;
create  table "postgres"."shop"."shops__dbt_tmp"
as
(
select shop, region from "postgres"."public"."raw_shops"
);
alter table "postgres"."shop"."shops__dbt_tmp" rename to "shops";
COMMIT;
drop table if exists "postgres"."shop"."shops__dbt_backup" cascade;
BEGIN;
create view "postgres"."shop"."sales__dbt_tmp"
as (
select day, region, amount from "postgres"."public"."orders" join "postgres"."shop"."shops" using (shop)
);
alter table "postgres"."shop"."sales__dbt_tmp" rename to "sales";
COMMIT;
drop view if exists "postgres"."shop"."sales__dbt_backup" cascade;
BEGIN;
create or alter materialized table "shop"."daily"
partitioned by (year(day))
distributed by hash (region) into 2 buckets
with ('source.follow-names' = 'true')
frozen where (day < current_date - 7)
freshness = interval '1 hour'
refresh_mode = continuous
as
select day, region, sum(amount) as amount from "postgres"."shop"."sales" group by day, region;
create index dbt_221caa593703c870d5b9085fb6760e38 on "shop"."daily" using btree (day);
grant select on "postgres"."shop"."daily" to analyst;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."daily"');
COMMIT;
BEGIN;
create or alter materialized table "shop"."regions"
with ('source.follow-names' = 'true')
freshness = interval '1 hour'
as
select region, sum(amount) as amount from "postgres"."shop"."daily" group by region;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."regions"');
COMMIT;
BEGIN;
select
count(*) as failures,
count(*) != 0 as should_warn,
count(*) != 0 as should_error
from (
select 'the regions do not add up to the orders' as failure
where (select sum(amount) from "postgres"."shop"."regions") <> (select sum(amount) from "postgres"."public"."orders")
) dbt_internal_test;
ROLLBACK;
-- step: unchanged models
BEGIN;
create or alter materialized table "shop"."daily"
partitioned by (year(day))
distributed by hash (region) into 2 buckets
with ('source.follow-names' = 'true')
frozen where (day < current_date - 7)
freshness = interval '1 hour'
refresh_mode = continuous
as
select day, region, sum(amount) as amount from "postgres"."shop"."sales" group by day, region;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."daily"');
COMMIT;
BEGIN;
create or alter materialized table "shop"."regions"
with ('source.follow-names' = 'true')
freshness = interval '1 hour'
as
select region, sum(amount) as amount from "postgres"."shop"."daily" group by region;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."regions"');
COMMIT;
-- step: tests alone
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."regions"');
COMMIT;
BEGIN;
select
count(*) as failures,
count(*) != 0 as should_warn,
count(*) != 0 as should_error
from (
select 'the regions do not add up to the orders' as failure
where (select sum(amount) from "postgres"."shop"."regions") <> (select sum(amount) from "postgres"."public"."orders")
) dbt_internal_test;
ROLLBACK;
-- step: rebuilt upstream models
BEGIN;
create  table "postgres"."shop"."shops__dbt_tmp"
as
(
select shop, region from "postgres"."public"."raw_shops"
);
alter table "postgres"."shop"."shops" rename to "shops__dbt_backup";
alter table "postgres"."shop"."shops__dbt_tmp" rename to "shops";
COMMIT;
drop table if exists "postgres"."shop"."shops__dbt_backup" cascade;
BEGIN;
create view "postgres"."shop"."sales__dbt_tmp"
as (
select day, region, amount from "postgres"."public"."orders" join "postgres"."shop"."shops" using (shop)
);
alter table "postgres"."shop"."sales" rename to "sales__dbt_backup";
alter table "postgres"."shop"."sales__dbt_tmp" rename to "sales";
COMMIT;
drop view if exists "postgres"."shop"."sales__dbt_backup" cascade;
BEGIN;
create or alter materialized table "shop"."daily"
partitioned by (year(day))
distributed by hash (region) into 2 buckets
with ('source.follow-names' = 'true')
frozen where (day < current_date - 7)
freshness = interval '1 hour'
refresh_mode = continuous
as
select day, region, sum(amount) as amount from "postgres"."shop"."sales" group by day, region;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."daily"');
COMMIT;
BEGIN;
create or alter materialized table "shop"."regions"
with ('source.follow-names' = 'true')
freshness = interval '1 hour'
as
select region, sum(amount) as amount from "postgres"."shop"."daily" group by region;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."regions"');
COMMIT;
-- step: an unchanged view upstream
BEGIN;
create view "postgres"."shop"."sales__dbt_tmp"
as (
select day, region, amount from "postgres"."public"."orders" join "postgres"."shop"."shops" using (shop)
);
alter table "postgres"."shop"."sales" rename to "sales__dbt_backup";
alter table "postgres"."shop"."sales__dbt_tmp" rename to "sales";
COMMIT;
drop view if exists "postgres"."shop"."sales__dbt_backup" cascade;
BEGIN;
create or alter materialized table "shop"."daily"
partitioned by (year(day))
distributed by hash (region) into 2 buckets
with ('source.follow-names' = 'true')
frozen where (day < current_date - 7)
freshness = interval '1 hour'
refresh_mode = continuous
as
select day, region, sum(amount) as amount from "postgres"."shop"."sales" group by day, region;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."daily"');
COMMIT;
BEGIN;
create or alter materialized table "shop"."regions"
with ('source.follow-names' = 'true')
freshness = interval '1 hour'
as
select region, sum(amount) as amount from "postgres"."shop"."daily" group by region;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."regions"');
COMMIT;
-- step: an edited model
BEGIN;
drop index "shop".dbt_221caa593703c870d5b9085fb6760e38;
create or alter materialized table "shop"."daily"
partitioned by (year(day))
distributed by hash (region) into 2 buckets
with ('source.follow-names' = 'true')
frozen where (day < current_date - 7)
freshness = interval '1 hour'
refresh_mode = continuous
as
select day, region, count(*) as orders, sum(amount) as amount from "postgres"."shop"."sales" group by day, region;
create index dbt_69b80bc4773c641f2b3c078216199da7 on "shop"."daily" using btree (region, day);
revoke SELECT on "postgres"."shop"."daily" from analyst;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."daily"');
COMMIT;
-- step: a full refresh
BEGIN;
alter table "postgres"."shop"."daily" rename to "daily__dbt_backup";
create or alter materialized table "shop"."daily"
partitioned by (year(day))
distributed by hash (region) into 2 buckets
with ('source.follow-names' = 'true')
frozen where (day < current_date - 7)
freshness = interval '1 hour'
refresh_mode = continuous
as
select day, region, count(*) as orders, sum(amount) as amount from "postgres"."shop"."sales" group by day, region
;
drop table if exists "postgres"."shop"."daily__dbt_backup" cascade;
create index dbt_69b80bc4773c641f2b3c078216199da7 on "shop"."daily" using btree (region, day);
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."daily"');
COMMIT;
BEGIN;
create or alter materialized table "shop"."regions"
with ('source.follow-names' = 'true')
freshness = interval '1 hour'
as
select region, sum(amount) as amount from "postgres"."shop"."daily" group by region;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."regions"');
COMMIT;
BEGIN;
select
count(*) as failures,
count(*) != 0 as should_warn,
count(*) != 0 as should_error
from (
select 'the regions do not add up to the orders' as failure
where (select sum(amount) from "postgres"."shop"."regions") <> (select sum(amount) from "postgres"."public"."orders")
) dbt_internal_test;
ROLLBACK;
-- step: no more frozen rows
BEGIN;
alter materialized table "shop"."daily" drop frozen;
create or alter materialized table "shop"."daily"
partitioned by (year(day))
distributed by hash (region) into 2 buckets
with ('source.follow-names' = 'true')
freshness = interval '1 hour'
refresh_mode = continuous
as
select day, region, count(*) as orders, sum(amount) as amount from "postgres"."shop"."sales" group by day, region;
COMMIT;
select distbucket.wait_for(table_name) from distbucket.materialized_tables where table_name = to_regclass('"shop"."daily"');
COMMIT;
