/*
 * holder.h
 *	  Which database a bucket on another server belongs to.
 */
#ifndef DISTBUCKET_HOLDER_H
#define DISTBUCKET_HOLDER_H

extern const char *holder_identity(void);
extern bool holder_is_here(Oid bucket);
extern void holder_require(Oid bucket);
extern int holder_hint_adopt(Oid table);
extern void holder_take(Oid bucket);
extern void holder_note_restored(Oid bucket);

#endif
