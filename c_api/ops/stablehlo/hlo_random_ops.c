// XLA's random bits, in the very order in which it lays them out. The state is a key and then a counter.
#include "ops/drivers/arguments.h"
#include "ops/drivers/strided.h"
#include "ops/random/philox.h"

enum { ALGORITHM, STATE, SIZES };
enum { THREE_FRY = 1 };

static Status *shape_random_bits(OpContext *ctx) {
  TRY(require_rank(ctx, ALGORITHM, 0));
  TRY(shape_with_rank(ctx, STATE, 1, OUT_SHAPE(0)));
  int64_t size = tensor_dim(OUT(0), 0);
  REQUIRE(size == UNKNOWN || size == 2 || size == 3, "The state must have 2 or 3 elements, not %jd", size);
  return shape_from_input(ctx, SIZES, OUT_SHAPE(1));
}

// The 20-round Threefry 2x32 of Salmon, Moraes, Dror and Shaw.
static uint64_t three_fry(uint64_t key, uint64_t counter) {
  static const int rotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t keys[] = {(uint32_t)key, (uint32_t)(key >> 32), (uint32_t)(key ^ key >> 32) ^ 0x1bd11bda};
  uint32_t low = (uint32_t)counter + keys[0], high = (uint32_t)(counter >> 32) + keys[1];
  for (uint32_t group = 1; group <= 5; group++) {
    for (uint32_t i = 0; i < 4; i++) {
      int rotation = rotations[(group - 1) % 2 * 4 + i];
      low += high;
      high = (high << rotation | high >> (32 - rotation)) ^ low;
    }
    low += keys[group % 3];
    high += keys[(group + 1) % 3] + group;
  }
  return (uint64_t)high << 32 | low;
}

// Two words of a block are neighbours along this axis: the first of even size, or else the longest.
static Around pairing_of(const Shape *shape) {
  int longest = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->dims[axis] % 2 == 0) return around_axis(shape, axis);
    if (shape->dims[axis] > shape->dims[longest]) longest = axis;
  }
  return shape->rank ? around_axis(shape, longest) : (Around){1, 1, 1};
}

static void fill_by_three_fry(uint64_t *state, const Tensor *out, uint32_t *words) {
  if (dtype_size(out->dtype) == sizeof(uint64_t)) {
    for (int64_t i = 0; i < tensor_count(out); i++) ((uint64_t *)words)[i] = three_fry(state[0], state[1]++);
    return;
  }
  Around around = pairing_of(&out->shape);
  for (int64_t outer = 0; outer < around.outer; outer++)
    for (int64_t at = 0; at < around.length; at += 2) {
      uint32_t *row = words + (outer * around.length + at) * around.inner;
      for (int64_t i = 0; i < around.inner; i++) {
        uint64_t block = three_fry(state[0], state[1]++);
        row[i] = (uint32_t)block;
        if (at + 1 < around.length) row[around.inner + i] = (uint32_t)(block >> 32);
      }
    }
}

// With a state of two, the key is also the counter's high half.
static void fill_by_philox(uint64_t *state, bool is_long, int64_t count, uint32_t *words) {
  Philox philox = {state[0], {state[1], state[is_long ? 2 : 0]}};
  philox_fill(&philox, words, ceil_div(count, 4));
  state[1] = philox.counter[0];
  if (is_long) state[2] = philox.counter[1];
}

// An element of fewer than 32 bits is the low part of a word.
static Status *run_random_bits(OpContext *ctx) {
  const Tensor *out = OUT(1);
  size_t size = dtype_size(out->dtype);
  int64_t count = tensor_count(out), num_words = size == sizeof(uint64_t) ? 2 * count : count;
  uint64_t *state = memcpy(OUT(0)->data, IN(STATE)->data, tensor_bytes(IN(STATE)));
  uint32_t *words = SCRATCH(uint32_t, num_words + 4);
  TRY_ALLOC(words);
  if (!count) return OK;
  if (tensor_int(IN(ALGORITHM), 0) == THREE_FRY)
    fill_by_three_fry(state, out, words);
  else
    fill_by_philox(state, tensor_count(IN(STATE)) == 3, num_words, words);
  copy_row(size, out->data, 1, words, (int64_t)MAX(1, sizeof *words / size), count);
  return OK;
}

OP_FAMILY(hlo_random_ops, {"_HloRandomBits", shape_random_bits, run_random_bits});
