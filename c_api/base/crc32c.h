// The Castagnoli CRC, by the CPU's own instruction where there is one.
#pragma once

#include "base/macros.h"

// Continues `crc`, which is 0 at the start.
uint32_t crc32c(uint32_t crc, const void *data, size_t size);
// The CRC of two pieces joined, from the CRC of each.
uint32_t crc32c_join(uint32_t first, uint32_t second, uint64_t second_size);

// The form in which TensorFlow's files store one.
static inline uint32_t crc32c_masked(uint32_t crc) { return (crc >> 15 | crc << 17) + 0xa282ead8u; }
bool crc32c_matches(uint32_t crc, uint64_t stored);
