/*
 * volatility.h
 *	  Which functions give each refresh the same result.
 */
#ifndef DISTBUCKET_VOLATILITY_H
#define DISTBUCKET_VOLATILITY_H

extern bool volatility_is_deterministic(Oid function);
extern char *volatility_describe_call(Oid function);

#endif
