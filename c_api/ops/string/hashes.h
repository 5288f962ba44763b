// The hash functions whose values models depend on.
#pragma once

#include "base/str.h"

uint64_t farm_fingerprint(Str bytes);  // FarmHash's Fingerprint64.
uint64_t fingerprint_join(uint64_t first, uint64_t second);
uint64_t murmur_hash(Str bytes);                             // MurmurHash64A, with TensorFlow's seed.
uint64_t sip_hash(uint64_t key0, uint64_t key1, Str bytes);  // SipHash-2-4.
