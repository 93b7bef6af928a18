/*
 * change_relkind.h
 *	  Turning a plain table into a partitioned one and back, under one OID.
 */
#ifndef DISTBUCKET_CHANGE_RELKIND_H
#define DISTBUCKET_CHANGE_RELKIND_H

#include "definition.h"

extern Oid reshape_to_partitioned(Oid table, TableDefinition *definition);
extern void reshape_to_plain(Oid table, TableDefinition *definition);
extern void reshape_allow_xids(Oid toast_table, TransactionId oldest_xid);
extern void reshape_take_storage(Oid relation, Oid donor, TransactionId oldest_xid);
extern void reshape_drop_key(Oid table);
extern void reshape_set_key(Oid table, const PartitionSpec *key);

#endif
