// Where signatures come from: the embedded list of stock's ops, later registrations, and functions.
#pragma once

#include "core/op/op_def.h"
#include "proto/schema.h"

// An OpDef and the memory behind it. All zeros is empty.
typedef struct Signature {
  OpDef def;
  Arena arena;
  Attrs values;
} Signature;

// Checks that the arguments and the attrs fit together. Free the signature even after a failure.
MUST_USE Status *signature_from_proto(const PbOpDef *proto, Signature *signature);
void signature_free(Signature *signature);

// Adds an op for the life of the process. ALREADY_EXISTS if the name is taken.
MUST_USE Status *op_def_register(const PbOpDef *proto);
// Appends the OpDef message of a registered op.
MUST_USE Status *op_def_encode(const OpDef *def, StrBuilder *out);
// Appends an OpList of every registered op.
MUST_USE Status *op_defs_encode_all(StrBuilder *out);
