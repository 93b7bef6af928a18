\echo Use "ALTER EXTENSION distbucket UPDATE TO '0.2'" to load this file. \quit
