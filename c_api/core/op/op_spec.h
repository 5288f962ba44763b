// The short forms in which an op's parts are declared, read into an OpDef message.
#pragma once

#include "core/op/op_def.h"
#include "proto/schema.h"

// "name: type", where the type is "int", "list(shape)", "{float, int32}" or "{'SAME', 'VALID'}", and may be
// followed by ">= minimum" and "= default". The message points into `spec` and the arena.
MUST_USE Status *op_spec_add_attr(PbOpDef *op, Str spec, Arena *arena);
// "name: float", "name: T", "name: N * T" or "name: Ref(T)". The attrs that it names must be there already.
MUST_USE Status *op_spec_add_arg(PbOpDef *op, bool is_input, Str spec, Arena *arena);
// A line of core/op/op_signatures.txt.
MUST_USE Status *op_spec_read_line(Str line, Arena *arena, PbOpDef *op);

// Reads "int", "list(type)" and the like.
MUST_USE bool attr_type_parse(Str type, AttrKind *kind, bool *is_list);
