// The features of tf.Example and tf.SequenceExample messages, read from their encoding without a copy.
#pragma once

#include "core/op/kernel.h"

// The fields of the messages.
enum { FEATURES_FIELD = 1, FEATURE_LISTS_FIELD = 2, ITEM_FIELD = 1, KEY_FIELD = 1, VALUE_FIELD = 2 };
enum { BYTES_LIST_FIELD = 1, FLOAT_LIST_FIELD = 2, INT64_LIST_FIELD = 3 };

// For each key and example, finds the value under that key in the map that field `number` holds: an encoded
// Feature or FeatureList. That of key k and example e is found[k * examples + e], and its data NULL if
// absent.
MUST_USE Status *find_features(OpContext *ctx, const Tensor *examples, uint32_t number, const Str *keys,
                               int count, Str **found);

// Whether a Feature holds a list, even an empty one.
static inline bool feature_is_set(Str feature) { return feature.size; }
// Counts a Feature's values, after checking that they are of that type. Writes them too, unless `into` is
// NULL.
MUST_USE Status *read_feature(Str feature, DType dtype, void *into, int64_t *count);
