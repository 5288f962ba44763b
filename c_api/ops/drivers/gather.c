#include "ops/drivers/gather.h"

#include "ops/drivers/combine.h"
#include "ops/drivers/strided.h"

enum { PREFETCH_DISTANCE = 8, SHORTEST_SHARED_ROW = 16 };

typedef struct Gathering {
  Gather gather;
  int64_t bytes;  // Of a row.
  char *out;
  const char *in;
} Gathering;

static ALWAYS_INLINE void pick_rows(char *out, const char *in, const int64_t *indices, int64_t count,
                                    int64_t bytes) {
  for (int64_t i = 0; i < count; i++, out += bytes) {
    if (bytes > 16 && i + PREFETCH_DISTANCE < count)
      __builtin_prefetch(in + MAX(indices[i + PREFETCH_DISTANCE], 0) * bytes);
    if (LIKELY(indices[i] >= 0))
      memcpy(out, in + indices[i] * bytes, (size_t)bytes);
    else
      memset(out, 0, (size_t)bytes);
  }
}

// Calls a function with a last argument that is a constant for the usual short rows.
#define WITH_ROW_BYTES(bytes, function, ...)   \
  ((bytes) == 4    ? function(__VA_ARGS__, 4)  \
   : (bytes) == 8  ? function(__VA_ARGS__, 8)  \
   : (bytes) == 1  ? function(__VA_ARGS__, 1)  \
   : (bytes) == 16 ? function(__VA_ARGS__, 16) \
                   : function(__VA_ARGS__, bytes))

static void gather_range(void *context, int64_t begin, int64_t end, int worker) {
  const Gathering *job = context;
  const Gather *gather = &job->gather;
  for (int64_t plane = begin / gather->count, first = begin % gather->count; begin < end;
       plane++, first = 0) {
    int64_t count = MIN(gather->count - first, end - begin),
            batch = gather->batches > 1 ? plane / gather->outer : 0;
    WITH_ROW_BYTES(job->bytes, pick_rows, job->out + begin * job->bytes,
                   job->in + plane * gather->rows * job->bytes,
                   gather->indices + batch * gather->count + first, count);
    begin += count;
  }
}

Status *gather_slices(int threads, DType dtype, void *out, const void *in, const Gather *gather) {
  Gathering job = {*gather, gather->width * (int64_t)dtype_size(dtype), out, in};
  int64_t total = gather->batches * gather->outer * gather->count;
  if (!total || !job.bytes) return OK;
  if (dtype_is_plain(dtype)) {
    parallel_for(threads, total, 4 + (double)job.bytes / 8, gather_range, &job);
    return OK;
  }
  for (int64_t i = 0; i < total; i++) {
    int64_t plane = i / gather->count,
            index = gather->indices[plane / gather->outer * gather->count + i % gather->count];
    if (index >= 0)
      TRY(copy_elements(dtype, job.out + i * job.bytes, job.in + (plane * gather->rows + index) * job.bytes,
                        gather->width));
  }
  return OK;
}

Status *op_output_rows(OpContext *ctx, int output, const Tensor *from, const int64_t *indices,
                       int64_t count) {
  Shape shape = from->shape;
  shape.dims[0] = count;
  TRY(op_alloc(ctx, output, &shape));
  return gather_rows(ctx->run->threads, from->dtype, OUT(output)->data, from->data,
                     shape_product(&shape, 1, shape.rank), indices, count);
}

typedef struct Scattering {
  Scatter scatter;
  RowLoop combine;
  bool adds_floats;
  int64_t bytes, update_stride;
  char *out;
  const char *updates;
} Scattering;

static ALWAYS_INLINE void place_rows(const Scattering *shared, int64_t begin, int64_t end, int64_t bytes) {
  const Scattering job = *shared;
  for (int64_t i = 0; i < job.scatter.count; i++) {
    int64_t index = job.scatter.indices[i];
    if ((uint64_t)(index - begin) >= (uint64_t)(end - begin)) continue;
    char *row = job.out + index * bytes;
    const char *update = job.updates + i * job.update_stride;
    if (!job.combine)
      memcpy(row, update, (size_t)bytes);
    else if (bytes == sizeof(float) && job.adds_floats)
      *(float *)row += *(const float *)update;
    else
      job.combine(row, row, update, job.scatter.width);
  }
}

// Each thread has its own rows of the output, so the order of updates is kept.
static void scatter_range(void *context, int64_t begin, int64_t end, int worker) {
  const Scattering *job = context;
  WITH_ROW_BYTES(job->bytes, place_rows, job, begin, end);
}

// Strings and objects can be assigned, and strings added, which joins them.
static Status *scatter_owning(const Scattering *job, DType dtype) {
  const Scatter *scatter = &job->scatter;
  for (int64_t i = 0; i < scatter->count; i++) {
    if (scatter->indices[i] < 0) continue;
    void *row = job->out + scatter->indices[i] * job->bytes;
    const void *update = job->updates + i * job->update_stride;
    if (scatter->op == SCATTER_ASSIGN)
      TRY(copy_elements(dtype, row, update, scatter->width));
    else
      TRY_ALLOC(join_strings(row, row, update, scatter->width));
  }
  return OK;
}

Status *scatter_rows(int threads, DType dtype, void *out, const void *updates, const Scatter *scatter) {
  int64_t bytes = scatter->width * (int64_t)dtype_size(dtype);
  RowLoop combine = scatter->op == SCATTER_ASSIGN ? NULL : row_loop(scatter->op, dtype);
  REQUIRE_OR(NOT_FOUND,
             combine || scatter->op == SCATTER_ASSIGN || (dtype == DT_STRING && scatter->op == BINARY_ADD),
             "No OpKernel was registered for type %s", dtype_name(dtype));
  Scattering job = {.scatter = *scatter,
                    .combine = combine,
                    .adds_floats = dtype == DT_FLOAT && scatter->op == BINARY_ADD,
                    .bytes = bytes,
                    .update_stride = scatter->repeats_update ? 0 : bytes,
                    .out = out,
                    .updates = updates};
  if (!bytes || !scatter->rows) return OK;
  if (!dtype_is_plain(dtype)) return scatter_owning(&job, dtype);
  threads = scatter->width < SHORTEST_SHARED_ROW
                ? 1
                : threads_worth_using(threads, (double)scatter->count * (double)bytes / 4);
  parallel_pieces(threads, scatter->rows, ceil_div(scatter->rows, threads), scatter_range, &job);
  return OK;
}

static Status *bad_index(const int64_t *index, int depth, int64_t position, const Shape *shape) {
  SCOPED(builder_free) StrBuilder text = {0};
  for (int axis = 0; axis < depth; axis++) builder_format(&text, axis ? ", %jd" : "%jd", index[axis]);
  return fail(INVALID_ARGUMENT, "indices[%jd] = [%s] does not index into shape %s", position,
              builder_text(&text), SHAPE_TEXT(shape));
}

Status *flatten_indices(OpContext *ctx, const Tensor *indices, int64_t count, int depth, const Shape *shape,
                        const int64_t **rows) {
  Str policy = attr_str(ctx->attrs, "bad_indices_policy");
  bool ignores = str_is(policy, "IGNORE");
  REQUIRE_OR(NOT_FOUND, ignores || !policy.size || str_is(policy, "DEFAULT") || str_is(policy, "ERROR"),
             "Unknown bad indices handling attribute: %s", policy.data);
  const int64_t *index = op_indices(ctx, indices);
  int64_t *flat = SCRATCH(int64_t, count);
  TRY_ALLOC(index && flat);
  for (int64_t i = 0; i < count; i++, index += depth) {
    int64_t row = 0;
    bool is_inside = true;
    for (int axis = 0; axis < depth; axis++) {
      is_inside &= (uint64_t)index[axis] < (uint64_t)shape->dims[axis];
      row = row * shape->dims[axis] + index[axis];
    }
    if (UNLIKELY(!is_inside && !ignores)) return bad_index(index, depth, i, shape);
    flat[i] = is_inside ? row : -1;
  }
  *rows = flat;
  return OK;
}

Status *group_by_owner(OpContext *ctx, const int64_t *owners, int64_t count, int64_t limit, Groups *groups) {
  int64_t *starts = SCRATCH(int64_t, dim_add(limit, 1)), *members = SCRATCH(int64_t, count);
  TRY_ALLOC(starts && members);
  memset(starts, 0, (size_t)(limit + 1) * sizeof *starts);
  for (int64_t i = 0; i < count; i++) starts[owners[i]]++;
  for (int64_t owner = 0; owner < limit; owner++) starts[owner + 1] += starts[owner];
  for (int64_t i = count - 1; i >= 0; i--) members[--starts[owners[i]]] = i;
  *groups = (Groups){starts, members};
  return OK;
}
