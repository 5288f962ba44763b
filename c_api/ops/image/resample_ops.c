// Resizing by a separable filter: by area, bicubic, and by the kernels of ScaleAndTranslate. Along each axis
// a resized pixel is a weighted sum of originals, and the gradient is the same with the weights transposed.
#include <float.h>
#include <math.h>
#include <strings.h>

#include "compute/conv/resize.h"
#include "compute/elementwise/vector_math.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/convert.h"
#include "ops/image/resizing.h"

enum { FORWARD, GRADIENT };

// The terms of position i are items[starts[i], starts[i + 1]).
typedef struct Terms {
  int64_t original, resized;
  int64_t *starts;
  VEC(Term) items;
} Terms;

static void terms_free(Terms *terms) { vec_free(&terms->items); }

// Appends the terms of one position along axis 0 (down) or 1 (across). False without memory.
typedef bool (*TermsFunction)(const OpContext *ctx, int axis, int64_t position, Terms *terms);
typedef struct Method {
  TermsFunction add_terms;
} Method;

static bool add_term(Terms *terms, int64_t index, float weight) {
  return VEC_PUSH(&terms->items, (Term){MIN(MAX(index, 0), terms->original - 1), weight});
}

static void normalise(Terms *terms, int64_t position) {
  size_t first = (size_t)terms->starts[position];
  float sum = 0;
  for (size_t i = first; i < terms->items.count; i++) sum += terms->items.items[i].weight;
  if (fabsf(sum) < 1000 * FLT_MIN) terms->items.count = first;
  for (size_t i = first; i < terms->items.count; i++) terms->items.items[i].weight /= sum;
}

static bool area_terms(const OpContext *ctx, int axis, int64_t position, Terms *terms) {
  float scale = resize_scale(ctx->attrs, terms->original, terms->resized);
  if (scale == 0) return add_term(terms, 0, 1);
  float low = (float)position * scale, high = (float)(position + 1) * scale;
  for (int64_t i = (int64_t)low, end = (int64_t)ceilf(high); i < end; i++) {
    float from = MAX((float)i, low), to = MIN((float)(i + 1), high);
    if (!add_term(terms, i, (float)i < low && (float)(i + 1) > high ? 1 : (to - from) / scale)) return false;
  }
  return true;
}

static float original_position(const OpContext *ctx, int64_t position, const Terms *terms) {
  float scale = resize_scale(ctx->attrs, terms->original, terms->resized);
  return attr_bool(ctx->attrs, "half_pixel_centers") ? ((float)position + 0.5f) * scale - 0.5f
                                                     : (float)position * scale;
}

// Only for the gradient: the op itself has a loop of its own.
static bool bilinear_terms(const OpContext *ctx, int axis, int64_t position, Terms *terms) {
  float at = original_position(ctx, position, terms), low = floorf(at);
  return add_term(terms, (int64_t)low, 1 - (at - low)) && add_term(terms, (int64_t)ceilf(at), at - low);
}

// Keys's cubic, for x in [0, 2].
static float cubic(float x, float a) {
  return x < 1 ? ((a + 2) * x - (a + 3)) * x * x + 1 : ((a * x - 5 * a) * x + 8 * a) * x - 4 * a;
}

static bool bicubic_terms(const OpContext *ctx, int axis, int64_t position, Terms *terms) {
  const float steps = 1024;  // Between two pixels, in TensorFlow's table.
  bool centers = attr_bool(ctx->attrs, "half_pixel_centers");
  float at = original_position(ctx, position, terms);
  float fraction = rintf((at - floorf(at)) * steps) / steps;
  for (int tap = -1; tap <= 2; tap++) {
    int64_t index = (int64_t)floorf(at) + tap;
    if (centers && (index < 0 || index >= terms->original)) continue;
    if (!add_term(terms, index, cubic(fabsf((float)tap - fraction), centers ? -0.5f : -0.75f))) return false;
  }
  if (centers) normalise(terms, position);
  return true;
}

// --- ScaleAndTranslate ---

static float lanczos(float x, float radius) {
  const float pi = (float)M_PI;
  return x <= 1e-3f ? 1 : radius * sinf(pi * x) * sinf(pi * x / radius) / (pi * pi * x * x);
}
static float gaussian(float x, float radius) { return expf(-4.5f * x * x / (radius * radius)); }
static float box(float x, float radius) { return x < 0.5f ? 1 : x == 0.5f ? 0.5f : 0; }
static float triangle(float x, float radius) { return 1 - x; }
static float keys_cubic(float x, float radius) { return cubic(x, -0.5f); }
static float mitchell_cubic(float x, float radius) {
  return x < 1 ? (7.0f / 6 * x - 2) * x * x + 8.0f / 9
               : ((-7.0f / 18 * x + 2) * x - 10.0f / 3) * x + 16.0f / 9;
}

typedef struct Filter {
  const char *name;
  float radius;
  float (*weight)(float distance, float radius);  // Within the radius.
} Filter;

static const Filter *find_filter(const Attrs *attrs) {
  static const Filter filters[] = {{"lanczos1", 1, lanczos},
                                   {"lanczos3", 3, lanczos},
                                   {"lanczos5", 5, lanczos},
                                   {"gaussian", 1.5f, gaussian},
                                   {"box", 1, box},
                                   {"triangle", 1, triangle},
                                   {"keyscubic", 2, keys_cubic},
                                   {"mitchellcubic", 2, mitchell_cubic}};
  for (size_t i = 0; i < COUNT_OF(filters); i++)
    if (strcasecmp(filters[i].name, attr_str(attrs, "kernel_type").data) == 0) return &filters[i];
  return NULL;
}

static bool filter_terms(const OpContext *ctx, int axis, int64_t position, Terms *terms) {
  const Filter *filter = find_filter(ctx->attrs);
  float step = 1 / ((const float *)IN(2)->data)[axis], shift = -step * ((const float *)IN(3)->data)[axis];
  float spread = attr_bool(ctx->attrs, "antialias") ? MAX(step, 1) : 1, narrowing = 1 / spread;
  float at = ((float)position + 0.5f) * step + shift, reach = filter->radius * spread;
  if (!(at >= 0 && at <= (float)terms->original)) return true;
  int64_t first = (int64_t)MAX(ceilf(at - reach - 0.5f), 0);
  int64_t last = (int64_t)MIN(floorf(at + reach - 0.5f), (double)(terms->original - 1));
  for (int64_t i = first; i <= last; i++) {
    float distance = fabsf(((float)i + 0.5f - at) * narrowing);
    if (distance < filter->radius && !add_term(terms, i, filter->weight(distance, filter->radius)))
      return false;
  }
  normalise(terms, position);
  return true;
}

static Status *shape_scale(OpContext *ctx) {
  REQUIRE_AT_RUN_TIME(find_filter(ctx->attrs), "Unrecognized kernel type: %s",
                      attr_str(ctx->attrs, "kernel_type").data);
  for (int i = 2; i <= 3; i++) TRY(require_shape(ctx, i, &SHAPE(2)));
  const float *scales = IN(2)->data;
  REQUIRE_AT_RUN_TIME(!scales || (scales[0] > 0 && scales[1] > 0), "The scales must be positive");
  return ctx->op->variant == GRADIENT ? shape_resize_gradient(ctx) : shape_resize(ctx);
}

// --- The driver ---

static Status *transpose_terms(OpContext *ctx, Terms *terms) {
  SCOPED(terms_free) Terms other = {terms->resized, terms->original, SCRATCH(int64_t, terms->original + 2)};
  TRY_ALLOC(other.starts && VEC_RESERVE(&other.items, terms->items.count + 1));
  memset(other.starts, 0, (size_t)(other.resized + 2) * sizeof(int64_t));
  VEC_EACH (term, &terms->items) other.starts[term->index + 2]++;
  for (int64_t i = 0; i < other.resized; i++) other.starts[i + 2] += other.starts[i + 1];
  for (int64_t position = 0; position < terms->resized; position++)
    for (int64_t i = terms->starts[position]; i < terms->starts[position + 1]; i++) {
      Term term = terms->items.items[i];
      other.items.items[other.starts[term.index + 1]++] = (Term){position, term.weight};
    }
  other.items.count = terms->items.count;
  SWAP(*terms, other);
  return OK;
}

static Status *make_terms(OpContext *ctx, int axis, Terms *terms) {
  terms->original = tensor_dim(IN(0), axis + 1);
  terms->resized = tensor_dim(OUT(0), axis + 1);
  if (ctx->op->variant == GRADIENT) SWAP(terms->original, terms->resized);
  terms->starts = SCRATCH(int64_t, terms->resized + 1);
  TRY_ALLOC(terms->starts && VEC_RESERVE(&terms->items, (size_t)terms->resized));
  terms->starts[0] = 0;
  for (int64_t position = 0; position < terms->resized; position++) {
    TRY_ALLOC(((const Method *)ctx->op->data)->add_terms(ctx, axis, position, terms));
    terms->starts[position + 1] = (int64_t)terms->items.count;
  }
  return ctx->op->variant == GRADIENT ? transpose_terms(ctx, terms) : OK;
}

typedef struct Resampling {
  const Terms *down, *across;
  int64_t channels;
  const float *images;
  float *lines;  // One for each worker, as wide as the input.
  float *out;
} Resampling;

static void resample_lines(void *context, int64_t begin, int64_t end, int worker) {
  const Resampling *r = context;
  const Terms *down = r->down, *across = r->across;
  int64_t width = across->original * r->channels;
  float *sums = r->lines + worker * width;
  for (int64_t line = begin; line < end; line++) {
    const float *image = r->images + line / down->resized * down->original * width;
    memset(sums, 0, (size_t)width * sizeof *sums);
    for (int64_t y = line % down->resized, i = down->starts[y]; i < down->starts[y + 1]; i++)
      floats_accumulate_scaled(sums, image + down->items.items[i].index * width, down->items.items[i].weight,
                               width);
    ISA_PICK(resize_loops)
        ->sum_terms(r->out + line * across->resized * r->channels, sums, across->items.items, across->starts,
                    across->resized, r->channels);
  }
}

static Status *run_resample(OpContext *ctx) {
  SCOPED(terms_free) Terms down = {0};
  SCOPED(terms_free) Terms across = {0};
  TRY(make_terms(ctx, 0, &down));
  TRY(make_terms(ctx, 1, &across));
  int threads = ctx->run->threads;
  int64_t channels = tensor_dim(OUT(0), 3), count = tensor_count(OUT(0));
  Resampling r = {.down = &down,
                  .across = &across,
                  .channels = channels,
                  .images = op_converted(ctx, IN(0), DT_FLOAT),
                  .lines = SCRATCH(float, (across.original * channels * threads)),
                  .out = OUT(0)->dtype == DT_FLOAT ? OUT(0)->data : SCRATCH(float, count)};
  TRY_ALLOC(r.images && r.lines && r.out);
  parallel_for(threads, tensor_dim(OUT(0), 0) * down.resized,
               (double)across.items.count * (4 + (double)channels / 4), resample_lines, &r);
  if (r.out != OUT(0)->data) convert_elements(threads, OUT(0)->dtype, OUT(0)->data, DT_FLOAT, r.out, count);
  return OK;
}

#define RESAMPLE_OP(name, shape, direction, terms)                                 \
  {                                                                                \
    name, shape, run_resample, REAL_TYPES, 0, direction, &(const Method) { terms } \
  }

OP_FAMILY(resample_ops,  //
          RESAMPLE_OP("ResizeArea", shape_resize, FORWARD, area_terms),
          RESAMPLE_OP("ResizeBilinearGrad", shape_resize_gradient, GRADIENT, bilinear_terms),
          RESAMPLE_OP("ResizeBicubic", shape_resize, FORWARD, bicubic_terms),
          RESAMPLE_OP("ResizeBicubicGrad", shape_resize_gradient, GRADIENT, bicubic_terms),
          RESAMPLE_OP("ScaleAndTranslate", shape_scale, FORWARD, filter_terms),
          RESAMPLE_OP("ScaleAndTranslateGrad", shape_scale, GRADIENT, filter_terms));
