// Tensors of random numbers. Each element's place in the stream is fixed, whatever the number of threads.
#include <math.h>

#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"
#include "ops/random/normal.h"

// A group is the elements that one block of four words makes: four, or two of 64 bits.
enum { BATCH_GROUPS = 128, BATCH_WORDS = 4 * BATCH_GROUPS };

typedef union Batch {
  uint32_t words[BATCH_WORDS];
  uint64_t longs[BATCH_WORDS / 2];
  float floats[BATCH_WORDS];
  double doubles[BATCH_WORDS / 2];
} Batch;

typedef struct Drawing Drawing;
typedef struct Distribution {
  // Fills a batch with groups from `first` on. Halves are made as float32.
  void (*draw)(const Drawing *drawing, int64_t first, int64_t groups, Batch *batch);
  double cycles;  // For a group.
} Distribution;

struct Drawing {
  const Distribution *distribution;
  Philox philox;
  const Tensor *out;
  bool is_wide;
  uint64_t lowest, range;  // For integers.
};

static void draw_bits(const Drawing *drawing, int64_t first, int64_t groups, Batch *batch) {
  Philox philox = drawing->philox;
  philox_skip(&philox, (uint64_t)first);
  philox_fill(&philox, batch->words, groups);
}

static void draw_integers(const Drawing *drawing, int64_t first, int64_t groups, Batch *batch) {
  draw_bits(drawing, first, groups, batch);
  if (drawing->is_wide)
    for (int64_t i = 0; i < 2 * groups; i++)
      batch->longs[i] = drawing->lowest + batch->longs[i] % drawing->range;
  else
    for (int64_t i = 0; i < 4 * groups; i++)
      batch->words[i] = (uint32_t)drawing->lowest + batch->words[i] % (uint32_t)drawing->range;
}

// As many of a word's low bits as the type's fraction holds.
static void draw_uniform(const Drawing *drawing, int64_t first, int64_t groups, Batch *batch) {
  draw_bits(drawing, first, groups, batch);
  int shift = spare_bits(drawing->out->dtype);
  if (drawing->is_wide)
    for (int64_t i = 0; i < 2 * groups; i++)
      batch->doubles[i] = unit_double(batch->words[2 * i], batch->words[2 * i + 1]);
  else
    for (int64_t i = 0; i < 4 * groups; i++) batch->floats[i] = unit_float(batch->words[i] << shift);
}

static void draw_normal(const Drawing *drawing, int64_t first, int64_t groups, Batch *batch) {
  draw_bits(drawing, first, groups, batch);
  if (drawing->is_wide)
    for (int64_t i = 0; i < groups; i++) normal_doubles(&batch->words[4 * i], &batch->doubles[2 * i]);
  else
    for (int64_t i = 0; i < 4 * groups; i += 2) normal_floats(&batch->words[i], &batch->floats[i]);
}

// Values beyond two deviations are drawn again, so each group has a stretch of the stream to itself.
#define DRAW_TRUNCATED(T, values, normal)                                         \
  for (int size = (int)(16 / sizeof(T)), held = 0; held < size;) {                \
    uint32_t words[2 * sizeof(T) / 4];                                            \
    T pair[2];                                                                    \
    for (size_t i = 0; i < COUNT_OF(words); i++) words[i] = next_word(&stream);   \
    normal(words, pair);                                                          \
    for (int i = 0; i < 2 && held < size; i++)                                    \
      if (pair[i] > -2 && pair[i] < 2) (values)[group * size + held++] = pair[i]; \
  }

static void draw_truncated(const Drawing *drawing, int64_t first, int64_t groups, Batch *batch) {
  for (int64_t group = 0; group < groups; group++) {
    Words stream = {drawing->philox};
    philox_skip(&stream.philox,
                (uint64_t)(first + group) * (drawing->is_wide ? 2 : 4) * BLOCKS_RESERVED_PER_VALUE / 4);
    if (drawing->is_wide) {
      DRAW_TRUNCATED(double, batch->doubles, normal_doubles)
    } else {
      DRAW_TRUNCATED(float, batch->floats, normal_floats)
    }
  }
}

static const Distribution bits = {draw_bits, 25}, integers = {draw_integers, 50},
                          uniform = {draw_uniform, 30}, normal = {draw_normal, 120},
                          truncated = {draw_truncated, 200};

static void draw_range(void *context, int64_t begin, int64_t end, int worker) {
  const Drawing *drawing = context;
  const Tensor *out = drawing->out;
  int64_t size = drawing->is_wide ? 2 : 4, count = tensor_count(out);
  Batch batch;
  for (; begin < end; begin += BATCH_GROUPS) {
    int64_t groups = MIN(BATCH_GROUPS, end - begin);
    drawing->distribution->draw(drawing, begin, groups, &batch);
    convert_row(out->dtype, tensor_at(out, begin * size),
                dtype_in(out->dtype, HALF_TYPES) ? DT_FLOAT : out->dtype, &batch,
                MIN(groups * size, count - begin * size));
  }
}

static Status *shape_draw(OpContext *ctx) {
  TRY(check_seeding(ctx, 1));
  if (ctx->op->data == &integers) TRY(require_scalars(ctx, ctx->num_inputs - 2, ctx->num_inputs));
  int input = ctx->op->variant == BY_STATE ? 2 : ctx->op->variant == BY_TAGGED_STATE ? 1 : 0;
  REQUIRE(dtype_in(IN(input)->dtype, INDEX_TYPES), "A shape must be int32 or int64");
  return shape_from_input(ctx, input, OUT_SHAPE(0));
}

static Status *run_draw(OpContext *ctx) {
  Drawing drawing = {ctx->op->data, .out = OUT(0), .is_wide = dtype_size(OUT(0)->dtype) == 8};
  if (drawing.distribution == &integers) {
    int64_t lowest = tensor_int(IN(ctx->num_inputs - 2), 0), limit = tensor_int(IN(ctx->num_inputs - 1), 0);
    REQUIRE(OUT(0)->dtype == DT_UINT64 ? (uint64_t)lowest < (uint64_t)limit : lowest < limit,
            "Need minval < maxval, got %jd >= %jd", lowest, limit);
    drawing.lowest = (uint64_t)lowest;
    drawing.range = (uint64_t)limit - (uint64_t)lowest;
  }
  int64_t count = tensor_count(OUT(0));
  TRY(op_philox(ctx, 1, (uint64_t)count * BLOCKS_RESERVED_PER_VALUE, &drawing.philox));
  parallel_for(ctx->run->threads, ceil_div(count, drawing.is_wide ? 2 : 4), drawing.distribution->cycles,
               draw_range, &drawing);
  return OK;
}

#define DRAW_ROW(name, distribution, ...) {name, shape_draw, run_draw, .data = &(distribution), __VA_ARGS__}
#define SEEDS .variant = BY_SEEDS
#define KEY .variant = BY_KEY
#define STATE(served) .variant = BY_STATE, .types = served
#define WORD_TYPES (INDEX_TYPES | TYPE(UINT32) | TYPE(UINT64))

OP_FAMILY(distribution_ops,  //
          DRAW_ROW("RandomUniform", uniform, SEEDED_BY_ATTRS),
          DRAW_ROW("RandomUniformInt", integers, SEEDED_BY_ATTRS),
          DRAW_ROW("RandomStandardNormal", normal, SEEDED_BY_ATTRS),
          DRAW_ROW("TruncatedNormal", truncated, SEEDED_BY_ATTRS),
          DRAW_ROW("StatelessRandomUniform", uniform, SEEDS),
          DRAW_ROW("StatelessRandomUniformInt", integers, SEEDS),
          DRAW_ROW("StatelessRandomUniformFullInt", bits, SEEDS),
          DRAW_ROW("StatelessRandomNormal", normal, SEEDS),
          DRAW_ROW("StatelessTruncatedNormal", truncated, SEEDS),
          DRAW_ROW("StatelessRandomUniformV2", uniform, KEY),
          DRAW_ROW("StatelessRandomUniformIntV2", integers, KEY),
          DRAW_ROW("StatelessRandomUniformFullIntV2", bits, KEY),
          DRAW_ROW("StatelessRandomNormalV2", normal, KEY),
          DRAW_ROW("StatelessTruncatedNormalV2", truncated, KEY),
          DRAW_ROW("StatefulUniform", uniform, STATE(FLOAT_TYPES)),
          DRAW_ROW("StatefulUniformInt", integers, STATE(INDEX_TYPES)),
          DRAW_ROW("StatefulUniformFullInt", bits, STATE(WORD_TYPES)),
          DRAW_ROW("StatefulStandardNormal", normal, .variant = BY_TAGGED_STATE, .types = FLOAT_TYPES),
          DRAW_ROW("StatefulStandardNormalV2", normal, STATE(FLOAT_TYPES)),
          DRAW_ROW("StatefulTruncatedNormal", truncated, STATE(FLOAT_TYPES)),
          DRAW_ROW("NonDeterministicInts", bits, SEEDED_BY_ATTRS, .types = WORD_TYPES));
