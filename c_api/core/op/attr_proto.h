// Attrs, to and from their messages. A message that is made here is in the arena, and points into the attr.
#pragma once

#include "core/op/attr.h"
#include "core/tensor/tensor_proto.h"

enum { MAX_ATTRS = 4096 };  // Of one node or function, since they are found by linear search.

// A NULL or empty message is an empty list.
MUST_USE Status *attr_from_proto(Str name, const PbAttrValue *proto, const Attr **attr);
MUST_USE Status *attr_to_proto(const Attr *attr, Arena *arena, PbAttrValue *proto);
// The same for an encoded AttrValue.
MUST_USE Status *attr_decode(Str name, Str bytes, const Attr **attr);
MUST_USE Status *attr_encode(const Attr *attr, StrBuilder *out);

// Adds a map of attrs to `attrs`.
MUST_USE Status *attrs_from_proto(const PbAttrEntry *entries, size_t count, Attrs *attrs);
// Fills `entries`, a message's empty VEC(PbAttrEntry), in the order of the names.
MUST_USE Status *attrs_to_proto(const Attrs *attrs, Arena *arena, void *entries);
