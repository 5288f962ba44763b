// Slices of tensors: their text, their keys in the index, and copies between them.
#include "core/checkpoint/slice.h"

#include "base/number.h"

Slice slice_of_all(const Shape *whole) {
  Slice slice = {*whole, *whole};
  for (int axis = 0; axis < whole->rank; axis++) slice.is_open[axis] = true;
  return slice;
}

static bool set_extent(Slice *slice, int axis, int64_t start, int64_t length) {
  slice->start[axis] = start;
  slice->part.dims[axis] = length;
  slice->is_open[axis] = false;
  return start >= 0 && length >= 0 && start <= slice->whole.dims[axis] - length;
}

static Str next_word(Str *rest, char separator) {
  Str word = {"", 0};
  while (rest->size && !word.size) word = str_cut(rest, separator);
  return word;
}

Status *slice_parse(Str text, Slice *slice) {
  Shape whole = SCALAR_SHAPE;
  Str rest = text, word = next_word(&rest, ' ');
  for (int64_t dim; rest.size; word = next_word(&rest, ' ')) {
    REQUIRE(parse_int64(word, &dim) && dim >= 0, "Non numerical dimension in shape_and_slice: %.*s",
            STR_ARGS(text));
    TRY(shape_append(&whole, dim));
  }
  REQUIRE(whole.rank, "Need at least two elements in shape_and_slice specification: %.*s", STR_ARGS(text));
  TRY(tensor_size_for(DT_INT8, &whole, &(size_t){0}));
  *slice = slice_of_all(&whole);
  for (int axis = 0; axis < whole.rank; axis++) {
    Str extent = next_word(&word, ':');
    REQUIRE_OR(INTERNAL, extent.size, "Mismatching ranks in shape_and_slice: %.*s", STR_ARGS(text));
    if (str_is(extent, "-")) continue;
    int64_t start, length;
    REQUIRE(parse_int64(str_cut(&extent, ','), &start) && parse_int64(extent, &length) && start >= 0 &&
                length > 0,
            "Expected a start and a positive length, or '-', for each axis of %.*s", STR_ARGS(text));
    REQUIRE_OR(INTERNAL, set_extent(slice, axis, start, length), "Extent in dimension %d out of bounds: %.*s",
               axis, STR_ARGS(text));
  }
  REQUIRE_OR(INTERNAL, !word.size, "Mismatching ranks in shape_and_slice: %.*s", STR_ARGS(text));
  return OK;
}

Status *slice_from_proto(const PbTensorSliceProto *proto, const Shape *whole, Slice *slice) {
  *slice = slice_of_all(whole);
  bool fits = proto->extent.count == (size_t)whole->rank;
  for (int axis = 0; fits && axis < whole->rank; axis++) {
    const PbExtent *extent = &proto->extent.items[axis];
    fits = !extent->has_length || set_extent(slice, axis, extent->start, extent->length);
  }
  REQUIRE_OR(DATA_LOSS, fits, "A stored slice does not fit the shape %s", SHAPE_TEXT(whole));
  return OK;
}

Status *slice_to_proto(const Slice *slice, Arena *arena, PbTensorSliceProto *proto) {
  PbExtent *extents = PB_EXTEND(&proto->extent, slice->whole.rank, arena);
  TRY_ALLOC(extents);
  for (int axis = 0; axis < slice->whole.rank; axis++)
    if (!slice->is_open[axis])
      extents[axis] =
          (PbExtent){.start = slice->start[axis], .length = slice->part.dims[axis], .has_length = true};
  return OK;
}

// Big-endian, after as many one bits as it has bytes, so that keys sort as their numbers do.
static void add_ordered(StrBuilder *key, uint64_t value) {
  int size = 1;
  while (size < 10 && value >> (7 * size - 1)) size++;
  unsigned __int128 marked = value | (((unsigned __int128)1 << size) - 1) << 7 * size;
  while (size--) builder_add_char(key, (char)(marked >> 8 * size));
}

void slice_key(const Slice *slice, Str name, StrBuilder *key) {
  builder_add_char(key, 0);
  for (size_t i = 0; i < name.size; i++) {
    builder_add_char(key, name.data[i]);
    if (name.data[i] == '\0' || name.data[i] == '\xff') builder_add_char(key, (char)~name.data[i]);
  }
  builder_append(key, (char[]){0, 1, slice->whole.rank != 0, (char)slice->whole.rank},
                 slice->whole.rank ? 4 : 3);
  for (int axis = 0; axis < slice->whole.rank; axis++) {
    add_ordered(key, (uint64_t)slice->start[axis]);
    if (slice->is_open[axis])
      builder_add_char(key, 0x7f);  // A length of -1.
    else
      add_ordered(key, (uint64_t)slice->part.dims[axis]);
  }
}

bool slice_intersect(const Slice *a, const Slice *b, Slice *common) {
  *common = *a;
  for (int axis = 0; axis < a->whole.rank; axis++) {
    int64_t start = MAX(a->start[axis], b->start[axis]);
    int64_t end = MIN(a->start[axis] + a->part.dims[axis], b->start[axis] + b->part.dims[axis]);
    if (end <= start) return false;
    set_extent(common, axis, start, end - start);
  }
  return true;
}

// Where a row of `common` starts, in a tensor that holds `slice`.
static int64_t row_offset(const Slice *common, int64_t row, const Slice *slice) {
  int64_t offset = 0, stride = 1;
  for (int axis = common->part.rank - 1; axis >= 0; axis--) {
    int64_t rows = axis == common->part.rank - 1 ? 1 : common->part.dims[axis];
    offset += (common->start[axis] - slice->start[axis] + row % rows) * stride;
    row /= rows;
    stride *= slice->part.dims[axis];
  }
  return offset;
}

Status *slice_copy(const Slice *common, const Slice *from_slice, const Tensor *from, const Slice *into_slice,
                   Tensor *into) {
  int rank = common->part.rank;
  int64_t rows = shape_product(&common->part, 0, rank - 1), width = rank ? common->part.dims[rank - 1] : 1;
  for (int64_t row = 0; row < rows; row++)
    TRY(copy_elements(from->dtype, tensor_at(into, row_offset(common, row, into_slice)),
                      tensor_at(from, row_offset(common, row, from_slice)), width));
  return OK;
}
