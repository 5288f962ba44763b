#include "ops/random/philox.h"

#include "core/device/variable.h"
#include "core/op/run_time_checks.h"

enum { ROUNDS = 10, AUTOMATIC_ALGORITHM = 3 };

void philox_fill(Philox *philox, uint32_t *restrict words, int64_t blocks) {
  Philox state = *philox;
  for (; blocks--; words += 4, philox_skip(&state, 1)) {
    uint32_t a = (uint32_t)state.counter[0], b = (uint32_t)(state.counter[0] >> 32),
             c = (uint32_t)state.counter[1], d = (uint32_t)(state.counter[1] >> 32);
    uint32_t low_key = (uint32_t)state.key, high_key = (uint32_t)(state.key >> 32);
    for (int round = 0; round < ROUNDS; round++, low_key += 0x9e3779b9, high_key += 0xbb67ae85) {
      uint64_t first = (uint64_t)0xd2511f53 * a, second = (uint64_t)0xcd9e8d57 * c;
      a = (uint32_t)(second >> 32) ^ b ^ low_key;
      b = (uint32_t)second;
      c = (uint32_t)(first >> 32) ^ d ^ high_key;
      d = (uint32_t)first;
    }
    words[0] = a;
    words[1] = b;
    words[2] = c;
    words[3] = d;
  }
  *philox = state;
}

uint64_t next_below(Words *words, uint64_t limit, bool is_wide) {
  bool is_power_of_two = !(limit & (limit - 1));
  uint64_t excess = is_power_of_two ? 0 : (is_wide ? UINT64_MAX : UINT32_MAX) % limit + 1;
  while (true) {
    uint64_t value = next_word(words);
    if (is_wide) value |= (uint64_t)next_word(words) << 32;
    if (value >= excess) return value % limit;
  }
}

// One block under a fixed key scrambles the seeds, so that similar ones give unrelated streams.
Philox philox_from_seeds(const Tensor *seeds) {
  uint32_t mixed[4];
  philox_fill(&(Philox){0x02461e293ec8f720, {(uint64_t)tensor_int(seeds, 0), (uint64_t)tensor_int(seeds, 1)}},
              mixed, 1);
  return (Philox){(uint64_t)mixed[1] << 32 | mixed[0], {0, (uint64_t)mixed[3] << 32 | mixed[2]}};
}

// Mixed into the key of every unseeded stream, so that a forked child does not repeat its parent or siblings.
static uint64_t process_salt;

static void change_salt(void) { process_salt = random_seed(); }
static void watch_forks(void) { on_fork(NULL, NULL, change_salt); }

Status *prepare_stream(Kernel *kernel, void *state) {
  static Once once;
  Stream *stream = state;
  uint64_t seed = (uint64_t)attr_int(&kernel->attrs, "seed");
  uint64_t second = (uint64_t)attr_int(&kernel->attrs, "seed2");
  stream->is_seeded = seed || second;
  stream->start =
      stream->is_seeded ? (Philox){seed, {0, second}} : (Philox){random_seed(), {0, random_seed()}};
  run_once(&once, watch_forks);
  return OK;
}

Status *check_seeding(const OpContext *ctx, int input) {
  if (ctx->op->variant == BY_STATE) return require_rank(ctx, 1, 0);
  if (ctx->op->variant != BY_KEY)
    return ctx->op->variant == BY_SEEDS ? require_shape(ctx, input, &SHAPE(2)) : OK;
  int64_t counters = tensor_dim(IN(input + 1), 0);
  TRY(require_shape(ctx, input, &SHAPE(1)));
  TRY(require_rank(ctx, input + 1, 1));
  REQUIRE_AT_RUN_TIME(counters == UNKNOWN || counters >= 2,
                      "The counter must have at least 2 elements, but has %jd", counters);
  return require_rank(ctx, input + 2, 0);
}

static Status *check_algorithm(const Tensor *algorithm) {
  int64_t id = tensor_int(algorithm, 0);
  REQUIRE(id == PHILOX_ALGORITHM || id == AUTOMATIC_ALGORITHM, "Unsupported algorithm id: %jd", id);
  return OK;
}

static Status *advance_state(const OpContext *ctx, uint64_t blocks, Philox *before) {
  SCOPED(update_end) Update update = {0};
  int first = ctx->op->variant == BY_TAGGED_STATE;
  if (!first) TRY(check_algorithm(IN(1)));
  TRY(update_begin(&update, ctx->inputs, 1, DT_INT64));
  const Tensor *state = update.values[0];
  REQUIRE(tensor_rank(state) == 1 && tensor_count(state) >= first + STATE_SIZE,
          "The generator's state must be a vector of at least %d elements, but has shape %s",
          first + STATE_SIZE, SHAPE_TEXT(&state->shape));
  if (first) TRY(check_algorithm(state));
  uint64_t *words = tensor_at(state, first);
  *before = (Philox){words[2], {words[0], words[1]}};
  Philox after = *before;
  philox_skip(&after, blocks);
  memcpy(words, after.counter, sizeof after.counter);
  return OK;
}

Status *op_philox(OpContext *ctx, int input, uint64_t blocks, Philox *philox) {
  if (ctx->op->variant == BY_STATE || ctx->op->variant == BY_TAGGED_STATE)
    return advance_state(ctx, blocks, philox);
  if (ctx->op->variant == BY_ATTRS) {
    Stream *stream = ctx->kernel->state;
    *philox = stream->start;
    if (!stream->is_seeded) philox->key ^= process_salt;
    philox_skip(philox, atomic_fetch_add(&stream->used_blocks, blocks));
  } else if (ctx->op->variant == BY_SEEDS) {
    *philox = philox_from_seeds(IN(input));
  } else {
    const uint64_t *counter = IN(input + 1)->data;
    *philox = (Philox){*(const uint64_t *)IN(input)->data, {counter[0], counter[1]}};
    return check_algorithm(IN(input + 2));
  }
  return OK;
}
