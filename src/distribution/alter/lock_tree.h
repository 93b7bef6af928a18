/*
 * lock_tree.h
 *	  Locking a table for a change of its parts.
 */
#ifndef DISTBUCKET_LOCK_TREE_H
#define DISTBUCKET_LOCK_TREE_H

extern void exclusive_lock(Oid table);
extern bool exclusive_try_lock(Oid table);

#endif
