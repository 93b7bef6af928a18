/*
 * change_relkind.h
 *	  Turning a plain table into a partitioned one and back, under one OID.
 */
#ifndef DISTBUCKET_CHANGE_RELKIND_H
#define DISTBUCKET_CHANGE_RELKIND_H

#include "definition.h"

extern Oid relkind_to_partitioned(Oid table, TableDefinition *definition);
extern void relkind_to_plain(Oid table, TableDefinition *definition);
extern void relkind_from_matview(Oid relation);
extern void relkind_allow_xids(Oid toast_table, TransactionId oldest_xid);
extern void relkind_take_storage(Oid relation, Oid donor, TransactionId oldest_xid);
extern void relkind_drop_key(Oid table);
extern void relkind_set_key(Oid table, const PartitionSpec *key);

#endif
