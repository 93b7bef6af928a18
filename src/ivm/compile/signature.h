/*
 * signature.h
 *	  Extending the signature of a compiled circuit.
 */
#ifndef DISTBUCKET_SIGNATURE_H
#define DISTBUCKET_SIGNATURE_H

#include "ivm/circuit/circuit.h"

extern void signature_add_calls(Circuit *circuit, List *calls);

#endif
