// A random crop of an image that covers enough of some object, as Inception's augmentation takes.
#include <math.h>

#include "ops/drivers/convert.h"
#include "ops/random/philox.h"

typedef struct Rectangle {
  int64_t top, left, height, width;
} Rectangle;

typedef struct Cropping {
  Rectangle image;
  const float *areas, *aspects;  // The least and the most of each.
  Words words;
} Cropping;

static int64_t rounded(float value) { return (int64_t)rintf(fminf(value, 0x1p40F)); }
static float area_of(Rectangle box) { return (float)(box.height * box.width); }

static int64_t random_below(Cropping *cropping, int64_t limit) {
  return (int64_t)next_below(&cropping->words, (uint64_t)limit, false);
}

static Rectangle with_height(int64_t height, float aspect) {
  return (Rectangle){.height = height, .width = rounded((float)height * aspect)};
}

// False if no crop of the drawn aspect ratio fits.
static bool draw_crop(Cropping *cropping, Rectangle *crop) {
  const Rectangle *image = &cropping->image;
  const float *aspects = cropping->aspects;
  float aspect = unit_float(next_word(&cropping->words)) * (aspects[1] - aspects[0]) + aspects[0];
  float least = cropping->areas[0] * (float)image->width * (float)image->height;
  float most = cropping->areas[1] * (float)image->width * (float)image->height;
  if (cropping->areas[0] > cropping->areas[1] || !area_of(*image)) return false;
  int64_t tallest = rounded(sqrtf(most / aspect));
  if (with_height(tallest, aspect).width > image->width) {
    tallest = (int64_t)(((double)image->width + 0.5 - 1e-7F) / aspect);
    tallest -= with_height(tallest, aspect).width > image->width;
  }
  tallest = MIN(tallest, image->height);
  int64_t height = MIN(rounded(sqrtf(least / aspect)), tallest);
  if (height < tallest) height += random_below(cropping, tallest - height + 1);
  *crop = with_height(height, aspect);
  if (area_of(*crop) < least) *crop = with_height(crop->height + 1, aspect);
  if (area_of(*crop) > most) *crop = with_height(crop->height - 1, aspect);
  if (area_of(*crop) < least || area_of(*crop) > most || crop->width > image->width ||
      crop->height > image->height || crop->width <= 0 || crop->height <= 0)
    return false;
  if (crop->height < image->height) crop->top = random_below(cropping, image->height - crop->height);
  if (crop->width < image->width) crop->left = random_below(cropping, image->width - crop->width);
  return true;
}

// The box is its top, left, bottom and right, as fractions of the image.
static bool covers(Rectangle crop, Rectangle image, const float *box, float share) {
  int64_t ends[4];
  for (int i = 0; i < 4; i++) ends[i] = (int64_t)(box[i] * (float)(i % 2 ? image.width : image.height));
  float area = (float)((ends[2] - ends[0]) * (ends[3] - ends[1]));
  int64_t height = MIN(ends[2], crop.top + crop.height) - MAX(ends[0], crop.top);
  int64_t width = MIN(ends[3], crop.left + crop.width) - MAX(ends[1], crop.left);
  return area >= 1 && (float)(MAX(height, 0) * MAX(width, 0)) / area >= share;
}

static Status *shape_crop(OpContext *ctx) {
  TRY(require_shape(ctx, 0, &SHAPE(3)));
  TRY(require_shape(ctx, 1, &SHAPE(UNKNOWN, UNKNOWN, 4)));
  if (ctx->num_inputs > 2) TRY(require_rank(ctx, 2, 0));
  *OUT_SHAPE(0) = SHAPE(3);
  *OUT_SHAPE(1) = SHAPE(3);
  *OUT_SHAPE(2) = SHAPE(1, 1, 4);
  return check_seeding(ctx, 3);
}

static Status *read_cropping(const OpContext *ctx, Cropping *cropping) {
  const Attr *areas = attr_list(ctx->attrs, "area_range", ATTR_FLOAT);
  const Attr *aspects = attr_list(ctx->attrs, "aspect_ratio_range", ATTR_FLOAT);
  REQUIRE(areas->count == 2 && aspects->count == 2,
          "area_range and aspect_ratio_range need two numbers each");
  for (int i = 0; i < 2; i++) {
    REQUIRE(areas->floats[i] > 0 && areas->floats[i] <= 1, "Area range must be in (0, 1]");
    REQUIRE(aspects->floats[i] > 0 && isfinite(aspects->floats[i]), "Aspect ratio range must be positive");
    REQUIRE(tensor_int(IN(0), i) >= 0 && tensor_int(IN(0), i) < INT32_MAX,
            "An image's side must be below 2^31");
  }
  REQUIRE(attr_int(ctx->attrs, "max_attempts") > 0, "Number of attempts must be positive");
  REQUIRE(tensor_count(IN(1)) || attr_bool(ctx->attrs, "use_image_if_no_bounding_boxes"),
          "No bounding boxes provided as input. Give one, or set use_image_if_no_bounding_boxes");
  for (int64_t i = 0; i < tensor_count(IN(1)); i++)
    REQUIRE(tensor_real(IN(1), i) >= 0 && tensor_real(IN(1), i) <= 1,
            "All bounding box coordinates must in [0.0, 1.0]: %g", tensor_real(IN(1), i));
  *cropping = (Cropping){.image = {.height = tensor_int(IN(0), 0), .width = tensor_int(IN(0), 1)},
                         .areas = areas->floats,
                         .aspects = aspects->floats};
  return OK;
}

// The whole image, if no attempt succeeds.
static Status *find_crop(OpContext *ctx, Cropping *cropping, Rectangle *crop) {
  static const float whole[] = {0, 0, 1, 1};
  const float *boxes = tensor_count(IN(1)) ? IN(1)->data : whole;
  float share =
      ctx->num_inputs > 2 ? *(const float *)IN(2)->data : attr_float(ctx->attrs, "min_object_covered");
  REQUIRE(share >= 0, "Min object covered must be non-negative: %g", share);
  int64_t attempts = attr_int(ctx->attrs, "max_attempts");
  TRY(op_philox(ctx, 3, (uint64_t)attempts, &cropping->words.philox));
  for (int64_t attempt = 0; attempt < attempts; attempt++) {
    TRY(stop_check(ctx->run->stop));
    if (!draw_crop(cropping, crop)) continue;
    for (int64_t at = 0; at < MAX(tensor_count(IN(1)), 4); at += 4)
      if (covers(*crop, cropping->image, boxes + at, share)) return OK;
  }
  *crop = cropping->image;
  return OK;
}

static Status *run_crop(OpContext *ctx) {
  Cropping cropping;
  Rectangle crop = {0};
  TRY(read_cropping(ctx, &cropping));
  TRY(find_crop(ctx, &cropping, &crop));
  int64_t ends[] = {crop.top, crop.left, crop.top + crop.height, crop.left + crop.width};
  for (int i = 0; i < 4; i++) ((float *)OUT(2)->data)[i] = (float)ends[i] / (float)tensor_int(IN(0), i % 2);
  TRY(op_output_ints(ctx, 0, &SHAPE(3), (int64_t[]){crop.top, crop.left, 0}));
  return op_output_ints(ctx, 1, &SHAPE(3), (int64_t[]){crop.height, crop.width, -1});
}

OP_FAMILY(random_crop_ops,  //
          {"SampleDistortedBoundingBox", shape_crop, run_crop, SEEDED_BY_ATTRS},
          {"SampleDistortedBoundingBoxV2", shape_crop, run_crop, SEEDED_BY_ATTRS},
          {"StatelessSampleDistortedBoundingBox", shape_crop, run_crop, .variant = BY_SEEDS});
