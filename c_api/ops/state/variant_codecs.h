// The kinds of variant that can be stored. Each is defined beside its ops.
#pragma once

#include "core/tensor/variant_codec.h"

extern const VariantCodec boxed_tensor_codec, list_codec, optional_codec, ragged_codec, tensor_map_codec;
