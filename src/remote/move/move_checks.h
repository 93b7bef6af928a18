/*
 * move_checks.h
 *	  What keeps a bucket from moving.
 */
#ifndef DISTBUCKET_MOVE_CHECKS_H
#define DISTBUCKET_MOVE_CHECKS_H

extern void obstacles_check_table(Oid table);
extern void obstacles_check_server(Oid server);
extern void obstacles_check_bucket(Oid bucket);

#endif
