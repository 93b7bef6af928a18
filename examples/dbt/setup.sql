-- What the example reads, and the role that it grants to.
CREATE ROLE analyst;
CREATE TABLE public.orders (id int PRIMARY KEY, day date, shop int, amount int);
CREATE TABLE public.raw_shops (shop int, region text);
INSERT INTO public.orders VALUES (1, '2020-01-01', 1, 10), (2, current_date, 1, 20), (3, current_date, 2, 40);
INSERT INTO public.raw_shops VALUES (1, 'north'), (2, 'south');
