// Shuffled datasets, in TensorFlow's order for the same seeds.
#include "ops/data/dataset.h"
#include "ops/random/philox.h"

enum { BUFFER_SIZE, EPOCHS };
enum { ONCE, REPEATS };

// Where the epochs of all of a dataset's cursors get their seeds.
typedef struct Seeds {
  Object object;
  Mutex mutex;
  Words stream;
  bool reshuffles, is_seeded;
} Seeds;

static const ObjectType seeds_type = {"seeds", sizeof(Seeds)};

static Philox next_epoch_generator(Seeds *seeds) {
  LOCK(&seeds->mutex);
  if (!seeds->reshuffles) return seeds->stream.philox;
  if (!seeds->is_seeded) return (Philox){random_seed()};
  uint64_t first = next_word(&seeds->stream);
  uint64_t second = next_word(&seeds->stream);
  return (Philox){first, {0, second}};
}

static Status *init_shuffle(OpContext *ctx, Dataset *dataset) {
  int64_t *numbers = dataset->numbers;
  TRY(scalar_input(ctx, 1, &numbers[BUFFER_SIZE]));
  if (numbers[BUFFER_SIZE] == UNKNOWN_CARDINALITY) numbers[BUFFER_SIZE] = INT64_MAX;
  REQUIRE(numbers[BUFFER_SIZE] > 0, "buffer_size must be greater than zero or UNKNOWN_CARDINALITY");
  numbers[EPOCHS] = 1;
  if (ctx->op->variant == REPEATS) TRY(scalar_input(ctx, 4, &numbers[EPOCHS]));
  REQUIRE(numbers[EPOCHS] > 0 || numbers[EPOCHS] == -1, "count must be greater than zero or equal to -1.");
  dataset->cardinality = repeated_cardinality(dataset->cardinality, numbers[EPOCHS]);

  bool has_seeds = ctx->num_inputs > 3;
  int64_t given[2] = {0};
  for (int i = 0; has_seeds && i < 2; i++) TRY(scalar_input(ctx, 2 + i, &given[i]));
  Seeds *seeds = object_new(&seeds_type);
  TRY_ALLOC(dataset->shared = (Object *)seeds);
  seeds->reshuffles = !has_seeds || attr_bool(ctx->attrs, "reshuffle_each_iteration");
  seeds->is_seeded = given[0] || given[1];
  seeds->stream.philox =
      seeds->is_seeded ? (Philox){(uint64_t)given[0], {0, (uint64_t)given[1]}} : (Philox){random_seed()};
  return OK;
}

typedef struct ShuffleCursor {
  DataCursor cursor;  // Its position counts the finished epochs.
  Words random;
  Backlog buffer;
} ShuffleCursor;

static Status *open_shuffle(OpContext *ctx, DataCursor *cursor) {
  ((ShuffleCursor *)cursor)->random = (Words){next_epoch_generator((Seeds *)cursor->dataset->shared)};
  return OK;
}

static void close_shuffle(DataCursor *cursor) { backlog_free(&((ShuffleCursor *)cursor)->buffer); }

static Status *next_shuffled(OpContext *ctx, DataCursor *cursor, Elements *element) {
  ShuffleCursor *self = (ShuffleCursor *)cursor;
  const Dataset *dataset = cursor->dataset;
  Backlog *buffer = &self->buffer;
  TRY(backlog_fill(ctx, buffer, cursor->input, dataset->numbers[BUFFER_SIZE]));
  if (!backlog_size(buffer) && cursor->position + 1 != dataset->numbers[EPOCHS]) {
    SCOPED(cursor_close_scoped) DataCursor *again = NULL;
    TRY(cursor_open(ctx, dataset->input, &again));
    SWAP(cursor->input, again);
    cursor->position++;
    TRY(open_shuffle(ctx, cursor));
    TRY(backlog_fill(ctx, buffer, cursor->input, dataset->numbers[BUFFER_SIZE]));
  }
  if (!backlog_size(buffer)) return OK;
  Elements *chosen = backlog_at(buffer, next_word(&self->random) % backlog_size(buffer));
  SWAP(*chosen, *backlog_at(buffer, 0));
  backlog_pop(buffer, element);
  return OK;
}

const DatasetKind shuffle_kind = {init_shuffle,         next_shuffled,
                                  .has_input = true,    .cursor_size = sizeof(ShuffleCursor),
                                  .open = open_shuffle, .close = close_shuffle};

// These resources stand for state that the dataset holds by itself.
static Status *run_dummy(OpContext *ctx) {
  static const ObjectType dummy_type = {"dummy resource", sizeof(Resource), resource_destroy};
  SCOPED(object_release_scoped) Resource *dummy = NULL;
  TRY(device_resource(ctx->kernel->device, (Str){0}, (Str){0}, &dummy_type, NULL, NULL, &dummy));
  return op_output_object(ctx, 0, dummy);
}

OP_FAMILY(shuffle_ops,  //
          DATASET_ROW("ShuffleDataset", shuffle_kind), DATASET_ROW("ShuffleDatasetV2", shuffle_kind),
          DATASET_ROW("ShuffleDatasetV3", shuffle_kind),
          DATASET_ROW("ShuffleAndRepeatDataset", shuffle_kind, .variant = REPEATS),
          DATASET_ROW("ShuffleAndRepeatDatasetV2", shuffle_kind, .variant = REPEATS),
          {"DummySeedGenerator", shape_scalars, run_dummy, .flags = OP_OWN_OUTPUTS},
          {"DummyMemoryCache", shape_scalars, run_dummy, .flags = OP_OWN_OUTPUTS});
