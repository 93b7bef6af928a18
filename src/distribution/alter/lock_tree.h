/*
 * lock_tree.h
 *	  Locking a table for a change of its child relations.
 */
#ifndef DISTBUCKET_LOCK_TREE_H
#define DISTBUCKET_LOCK_TREE_H

extern void lock_tree(Oid table);
extern bool try_lock_tree(Oid table);

#endif
