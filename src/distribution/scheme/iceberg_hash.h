/*
 * iceberg_hash.h
 *	  Iceberg's bucket transform, as operator classes for hash partitioning.
 */
#ifndef DISTBUCKET_ICEBERG_HASH_H
#define DISTBUCKET_ICEBERG_HASH_H

#include "definition.h"

#define MAX_DECIMAL_DIGITS 38

extern int32 iceberg_hash_decimal_typmod(int precision, int scale);
extern bool iceberg_hash_decimal_digits(int32 typmod, int *precision, int *scale);
extern char *iceberg_hash_operator_class(Oid table, const Key *key);

#endif
