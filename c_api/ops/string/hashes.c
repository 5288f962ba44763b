#include "ops/string/hashes.h"

#define K0 0xc3a5c85c97cb3127u
#define K1 0xb492b66fbe98f273u
#define K2 0x9ae16a3b2f90404fu
#define MURMUR 0xc6a4a7935bd1e995u

static inline uint64_t load(const char *bytes, size_t size) {
  uint64_t value = 0;
  memcpy(&value, bytes, size);
  return value;
}
static inline uint64_t word(const char *bytes) { return load(bytes, 8); }
static inline uint64_t right(uint64_t value, int bits) { return value >> bits | value << (64 - bits); }
static inline uint64_t left(uint64_t value, int bits) { return right(value, 64 - bits); }
static inline uint64_t fold(uint64_t value) { return value ^ value >> 47; }

// --- FarmHash ---

typedef struct Pair {
  uint64_t low, high;
} Pair;

static uint64_t mix_two(uint64_t u, uint64_t v, uint64_t factor) {
  return fold((v ^ fold((u ^ v) * factor)) * factor) * factor;
}

static Pair mix_four(uint64_t a, uint64_t b, uint64_t c, uint64_t d, uint64_t offset) {
  return (Pair){right(a + b, 43) + right(c, 30) + d, a + right(b + offset, 18) + c};
}

static uint64_t farm_short(const char *s, size_t size) {
  uint64_t factor = K2 + 2 * size;
  const char *end = s + size;
  if (size > 16) {
    uint64_t start = word(s) * (size > 32 ? K2 : K1);
    Pair outer = mix_four(start, word(s + 8), word(end - 8) * factor, word(end - 16) * K2, K2);
    uint64_t hash = mix_two(outer.low, outer.high, factor);
    if (size <= 32) return hash;
    Pair inner = mix_four(word(s + 16) * factor, word(s + 24), (outer.low + word(end - 32)) * factor,
                          (hash + word(end - 24)) * factor, start);
    return mix_two(inner.low, inner.high, factor);
  }
  if (size >= 8) {
    uint64_t first = word(s) + K2, last = word(end - 8);
    return mix_two(right(last, 37) * factor + first, (right(first, 25) + last) * factor, factor);
  }
  if (size >= 4) return mix_two(size + (load(s, 4) << 3), load(end - 4, 4), factor);
  if (!size) return K2;
  return fold((load(s, 1) + (load(s + size / 2, 1) << 8)) * K2 ^ (size + (load(end - 1, 1) << 2)) * K0) * K2;
}

typedef struct Farm {
  uint64_t x, y, z;
  Pair v, w;
} Farm;

static inline Pair absorb_half(const char *s, uint64_t a, uint64_t b) {
  uint64_t head = a + word(s), sum = head + word(s + 8) + word(s + 16), tail = word(s + 24);
  return (Pair){sum + tail, right(b + head + tail, 21) + right(sum, 44) + head};
}

static inline void absorb_block(Farm *farm, const char *s, uint64_t factor, uint64_t weight) {
  uint64_t x = right(farm->x + farm->y + farm->v.low + word(s + 8), 37) * factor ^ farm->w.high * weight;
  uint64_t y =
      right(farm->y + farm->v.high + word(s + 48), 42) * factor + farm->v.low * weight + word(s + 40);
  uint64_t z = right(farm->z + farm->w.low, 33) * factor;
  *farm = (Farm){.x = z,
                 .y = y,
                 .z = x,
                 .v = absorb_half(s, farm->v.high * factor, x + farm->w.low),
                 .w = absorb_half(s + 32, z + farm->w.high, y + word(s + 16))};
}

uint64_t farm_fingerprint(Str bytes) {
  if (bytes.size <= 64) return farm_short(bytes.data, bytes.size);
  uint64_t seed = 81, y = seed * K1 + 113;
  Farm farm = {seed * K2 + word(bytes.data), y, fold(y * K2 + 113) * K2};
  for (size_t at = 0; at + 64 < bytes.size; at += 64) absorb_block(&farm, bytes.data + at, K1, 1);
  uint64_t factor = K1 + 2 * (farm.z & 0xff);
  farm.w.low += (bytes.size - 1) % 64;
  farm.v.low += farm.w.low;
  farm.w.low += farm.v.low;
  absorb_block(&farm, bytes.data + bytes.size - 64, factor, 9);
  return mix_two(mix_two(farm.v.low, farm.w.low, factor) + fold(farm.y) * K0 + farm.z,
                 mix_two(farm.v.high, farm.w.high, factor) + farm.x, factor);
}

// --- MurmurHash ---

static uint64_t murmur_step(uint64_t hash, uint64_t value) {
  return (hash ^ fold(value * MURMUR) * MURMUR) * MURMUR;
}
static uint64_t murmur_finish(uint64_t hash) { return fold(fold(hash) * MURMUR); }

uint64_t fingerprint_join(uint64_t first, uint64_t second) {
  return murmur_finish(murmur_step(first ^ MURMUR, second));
}

uint64_t murmur_hash(Str bytes) {
  uint64_t hash = 0xdecafcaffeu ^ bytes.size * MURMUR;
  for (; bytes.size >= 8; bytes = str_slice(bytes, 8, bytes.size)) hash = murmur_step(hash, word(bytes.data));
  return murmur_finish(bytes.size ? (hash ^ load(bytes.data, bytes.size)) * MURMUR : hash);
}

// --- SipHash ---

static inline void sip_mix(uint64_t *sum, uint64_t *turned, int bits) {
  *sum += *turned;
  *turned = left(*turned, bits) ^ *sum;
}

static inline void sip_rounds(uint64_t *v, uint64_t value, int rounds) {
  v[3] ^= value;
  while (rounds--) {
    sip_mix(&v[0], &v[1], 13);
    sip_mix(&v[2], &v[3], 16);
    v[0] = left(v[0], 32);
    sip_mix(&v[0], &v[3], 21);
    sip_mix(&v[2], &v[1], 17);
    v[2] = left(v[2], 32);
  }
  v[0] ^= value;
}

uint64_t sip_hash(uint64_t key0, uint64_t key1, Str bytes) {
  uint64_t v[] = {key0 ^ 0x736f6d6570736575u, key1 ^ 0x646f72616e646f6du, key0 ^ 0x6c7967656e657261u,
                  key1 ^ 0x7465646279746573u};
  uint64_t length = (uint64_t)bytes.size << 56;
  for (; bytes.size >= 8; bytes = str_slice(bytes, 8, bytes.size)) sip_rounds(v, word(bytes.data), 2);
  sip_rounds(v, length | (bytes.size ? load(bytes.data, bytes.size) : 0), 2);
  v[2] ^= 0xff;
  sip_rounds(v, 0, 4);
  return v[0] ^ v[1] ^ v[2] ^ v[3];
}
