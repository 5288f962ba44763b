// Cutting boxes out of images at one size, and the gradients of that.
#include <math.h>

#include "compute/conv/resize.h"
#include "core/op/run_time_checks.h"
#include "ops/drivers/arguments.h"
#include "ops/drivers/convert.h"

// Each op's boxes are followed by the index of each box's image.
static Status *count_boxes(const OpContext *ctx, int boxes, int64_t *count) {
  *count = 0;
  if (!shape_count(IN_SHAPE(boxes)) && !shape_count(IN_SHAPE(boxes + 1))) return OK;
  *count = tensor_dim(IN(boxes), 0);
  TRY(require_shape(ctx, boxes, &SHAPE(UNKNOWN, 4)));
  TRY(require_rank(ctx, boxes + 1, 1));
  return status_suffix(dim_merge(count, tensor_dim(IN(boxes + 1), 0)),
                       ": there must be one index for each box");
}

static Status *check_sides(const Shape *images, const Shape *crops) {
  REQUIRE_AT_RUN_TIME(images->dims[1] && images->dims[2] && crops->dims[1] && crops->dims[2],
                      "Heights and widths must be positive, to crop %s from %s", SHAPE_TEXT(crops),
                      SHAPE_TEXT(images));
  return OK;
}

static Status *shape_crop(OpContext *ctx) {
  Shape images, size;
  int64_t count = 0;
  TRY(shape_with_rank(ctx, 0, 4, &images));
  TRY(count_boxes(ctx, 1, &count));
  TRY(shape_from_input(ctx, 3, &size));
  REQUIRE(rank_may_be(&size, 2), "crop_size must have 2 elements, not %d", size.rank);
  *OUT_SHAPE(0) = SHAPE(count, shape_dim(&size, 0), shape_dim(&size, 1), images.dims[3]);
  return check_sides(&images, OUT_SHAPE(0));
}

static Status *check_gradient(const OpContext *ctx, int boxes, const Shape *images, int64_t *count) {
  Shape crops;
  TRY(count_boxes(ctx, boxes, count));
  TRY(shape_with_rank(ctx, 0, 4, &crops));
  TRY(require_shape(ctx, 0, &SHAPE(*count, UNKNOWN, UNKNOWN, images->dims[3])));
  return check_sides(images, &crops);
}

static Status *shape_image_gradient(OpContext *ctx) {
  Shape *images = OUT_SHAPE(0);
  TRY(shape_from_input(ctx, 3, images));
  REQUIRE(rank_may_be(images, 4), "image_size must have 4 elements, not %d", images->rank);
  if (images->rank == UNKNOWN) TRY(shape_of_rank(images, 4));
  return check_gradient(ctx, 1, images, &(int64_t){0});
}

static Status *shape_boxes_gradient(OpContext *ctx) {
  Shape images;
  TRY(shape_with_rank(ctx, 1, 4, &images));
  *OUT_SHAPE(0) = SHAPE(0, 4);
  return check_gradient(ctx, 2, &images, &OUT_SHAPE(0)->dims[0]);
}

typedef struct Cropping {
  const float *boxes;
  const int64_t *indices;
  int64_t count, channels;
  int64_t image_sides[2], crop_sides[2];
  bool nearest;
  // For the forward op.
  const float *images;
  float *crops, outside;
  Blend *columns;  // For each worker,
  float *lines;    // and two of these.
} Cropping;

static Status *plan_crops(OpContext *ctx, int boxes, const Shape *images, const Shape *crops, Cropping *c) {
  *c = (Cropping){.boxes = IN(boxes)->data,
                  .indices = op_indices(ctx, IN(boxes + 1)),
                  .count = crops->dims[0],
                  .channels = crops->dims[3],
                  .image_sides = {images->dims[1], images->dims[2]},
                  .crop_sides = {crops->dims[1], crops->dims[2]},
                  .nearest = attr_is(ctx->attrs, "method", "nearest")};
  TRY_ALLOC(c->indices);
  for (int64_t i = 0; i < 4 * c->count; i++) REQUIRE(isfinite(c->boxes[i]), "Box %jd is not finite", i / 4);
  return status_recode(require_in_range(c->indices, c->count, images->dims[0], "box_index"), OUT_OF_RANGE);
}

// Where a crop's position along an axis lies in the image. False if it is outside.
static bool locate(const Cropping *c, int64_t box, int axis, int64_t position, Blend *blend) {
  float from = c->boxes[4 * box + axis], to = c->boxes[4 * box + 2 + axis],
        last = (float)(c->image_sides[axis] - 1);
  int64_t steps = c->crop_sides[axis] - 1;
  float at =
      steps ? from * last + (float)position * ((to - from) * last / (float)steps) : 0.5f * (from + to) * last;
  if (!(at >= 0 && at <= last)) return false;
  if (c->nearest) at = roundf(at);
  int64_t low = MIN((int64_t)at, c->image_sides[axis] - 1);
  *blend = (Blend){low, MIN(low + ((float)low < at), c->image_sides[axis] - 1), at - (float)low};
  return true;
}

static int64_t pixel_at(const Cropping *c, int64_t box, int64_t y, int64_t x) {
  return ((c->indices[box] * c->image_sides[0] + y) * c->image_sides[1] + x) * c->channels;
}

static void crop_lines(void *context, int64_t begin, int64_t end, int worker) {
  const Cropping *c = context;
  int64_t height = c->crop_sides[0], width = c->crop_sides[1], first = 0, count = 0;
  Blend *columns = c->columns + worker * width, row;
  float *lines = c->lines + 2 * width * c->channels * worker;
  Blender blender = {0};
  for (int64_t line = begin; line < end; line++) {
    int64_t box = line / height;
    if (line == begin || line % height == 0) {  // The columns inside the image are one run.
      for (first = 0; first < width && !locate(c, box, 1, first, columns);) first++;
      for (count = 0; first + count < width && locate(c, box, 1, first + count, columns + count);) count++;
      blender = (Blender){.columns = columns,
                          .width = count,
                          .channels = c->channels,
                          .line_floats = c->image_sides[1] * c->channels,
                          .blended = {lines, lines + width * c->channels}};
    }
    float *out = c->crops + line * width * c->channels;
    bool inside = locate(c, box, 0, line % height, &row);
    if (!inside || count < width)
      for (int64_t i = 0; i < width * c->channels; i++) out[i] = c->outside;
    if (!inside || !count) continue;
    const float *top = c->images + pixel_at(c, box, row.low, 0);
    out += first * c->channels;
    if (c->nearest)
      for (int64_t x = 0; x < count; x++)
        memcpy(out + x * c->channels, top + columns[x].low * c->channels, (size_t)c->channels * sizeof *out);
    else
      blend_line(&blender, out, top, c->images + pixel_at(c, box, row.high, 0), row.weight);
  }
}

static Status *run_crop(OpContext *ctx) {
  Cropping c;
  TRY(plan_crops(ctx, 1, IN_SHAPE(0), OUT_SHAPE(0), &c));
  c.images = op_converted(ctx, IN(0), DT_FLOAT);
  c.crops = OUT(0)->data;
  c.outside = attr_float(ctx->attrs, "extrapolation_value");
  c.columns = SCRATCH(Blend, c.crop_sides[1] * ctx->run->threads);
  c.lines = SCRATCH(float, 2 * c.crop_sides[1] * c.channels * ctx->run->threads);
  TRY_ALLOC(c.images && c.columns && c.lines);
  parallel_for(ctx->run->threads, c.count * c.crop_sides[0],
               (double)c.crop_sides[1] * (6 + (double)c.channels * 0.4), crop_lines, &c);
  return OK;
}

// A crop's pixel that lies inside its image.
typedef struct Sample {
  int64_t box, position[2];
  Blend blends[2];
  int64_t corners[2][2];  // In the images, by row and column.
  const float *gradient;
} Sample;

static ALWAYS_INLINE void visit_samples(const Cropping *c, const float *gradient,
                                        void (*visit)(const Cropping *, const Sample *, void *),
                                        void *total) {
  Sample s;
  const Blend *row = &s.blends[0], *column = &s.blends[1];
  for (s.box = 0; s.box < c->count; s.box++)
    for (s.position[0] = 0; s.position[0] < c->crop_sides[0];
         s.position[0]++, gradient += c->crop_sides[1] * c->channels) {
      if (!locate(c, s.box, 0, s.position[0], &s.blends[0])) continue;
      for (s.position[1] = 0; s.position[1] < c->crop_sides[1]; s.position[1]++) {
        if (!locate(c, s.box, 1, s.position[1], &s.blends[1])) continue;
        for (int i = 0; i < 4; i++)
          s.corners[i / 2][i % 2] =
              pixel_at(c, s.box, i / 2 ? row->high : row->low, i % 2 ? column->high : column->low);
        s.gradient = gradient + s.position[1] * c->channels;
        visit(c, &s, total);
      }
    }
}

static void add_to_image(const Cropping *c, const Sample *s, void *tensor) {
  const Tensor *total = tensor;
  for (int i = 0; i < (c->nearest ? 1 : 4); i++) {
    float down = i / 2 ? s->blends[0].weight : 1 - s->blends[0].weight;
    float across = i % 2 ? s->blends[1].weight : 1 - s->blends[1].weight;
    void *pixel = tensor_at(total, s->corners[i / 2][i % 2]);
    if (total->dtype == DT_FLOAT)
      for (int64_t k = 0; k < c->channels; k++) ((float *)pixel)[k] += across * (down * s->gradient[k]);
    else
      for (int64_t k = 0; k < c->channels; k++) ((double *)pixel)[k] += across * (down * s->gradient[k]);
  }
}

static Status *run_image_gradient(OpContext *ctx) {
  Cropping c;
  TRY(plan_crops(ctx, 1, OUT_SHAPE(0), IN_SHAPE(0), &c));
  memset(OUT(0)->data, 0, tensor_bytes(OUT(0)));
  visit_samples(&c, IN(0)->data, add_to_image, OUT(0));
  return OK;
}

static void add_to_box(const Cropping *c, const Sample *s, void *boxes) {
  float slopes[2] = {0}, down = s->blends[0].weight, across = s->blends[1].weight;
  for (int64_t k = 0; k < c->channels; k++) {
    float top_left = c->images[s->corners[0][0] + k], top_right = c->images[s->corners[0][1] + k];
    float bottom_left = c->images[s->corners[1][0] + k], bottom_right = c->images[s->corners[1][1] + k];
    slopes[0] +=
        s->gradient[k] * ((1 - across) * (bottom_left - top_left) + across * (bottom_right - top_right));
    slopes[1] += s->gradient[k] * ((1 - down) * (top_right - top_left) + down * (bottom_right - bottom_left));
  }
  float *box = (float *)boxes + 4 * s->box;
  for (int axis = 0; axis < 2; axis++) {
    int64_t steps = c->crop_sides[axis] - 1;
    float share = steps ? (float)s->position[axis] / (float)steps : 0.5f;
    float slope = slopes[axis] * (float)(c->image_sides[axis] - 1);
    box[axis] += slope * (1 - share);
    box[2 + axis] += slope * share;
  }
}

static Status *run_boxes_gradient(OpContext *ctx) {
  Cropping c;
  TRY(plan_crops(ctx, 2, IN_SHAPE(1), IN_SHAPE(0), &c));
  c.images = op_converted(ctx, IN(1), DT_FLOAT);
  TRY_ALLOC(c.images);
  visit_samples(&c, IN(0)->data, add_to_box, memset(OUT(0)->data, 0, tensor_bytes(OUT(0))));
  return OK;
}

OP_FAMILY(crop_ops,  //
          {"CropAndResize", shape_crop, run_crop, REAL_TYPES},
          {"CropAndResizeGradImage", shape_image_gradient, run_image_gradient, FLOAT_TYPES, OP_WIDEN_HALVES},
          {"CropAndResizeGradBoxes", shape_boxes_gradient, run_boxes_gradient, REAL_TYPES});
