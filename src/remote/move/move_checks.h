/*
 * move_checks.h
 *	  What keeps a bucket from moving.
 */
#ifndef DISTBUCKET_MOVE_CHECKS_H
#define DISTBUCKET_MOVE_CHECKS_H

extern void move_check_table(Oid table);
extern void move_check_server(Oid server);
extern void move_check_bucket(Oid bucket);

#endif
