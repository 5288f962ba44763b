// TF-Text's normalisers, and the way back from an offset in their results to one in the source.
#include <strings.h>

#include "ops/drivers/convert.h"
#include "ops/drivers/ragged.h"
#include "ops/string/pattern.h"
#include "ops/string/text.h"
#include "ops/text/flat_model.h"
#include "ops/text/tokens.h"

// --- Unicode's normal forms ---

typedef struct OffsetMap {
  Object object;
  StrBuilder edits;  // An array of TextEdit.
} OffsetMap;

static void offset_map_destroy(Object *object) { builder_free(&((OffsetMap *)object)->edits); }
static const ObjectType offset_map_type = {"OffsetMap", sizeof(OffsetMap), offset_map_destroy};

enum { FORM_IN_ATTR, FOLDS_CASE };

static Status *read_form(const OpContext *ctx, NormalForm *form) {
  static const char *const names[] = {
      [FORM_NFC] = "NFC", [FORM_NFD] = "NFD", [FORM_NFKC] = "NFKC", [FORM_NFKD] = "NFKD"};
  *form = FORM_NFKC_CASEFOLD;
  if (ctx->op->variant == FOLDS_CASE) return OK;
  const char *name = attr_str(ctx->attrs, "normalization_form").data;
  for (*form = 0; *form < COUNT_OF(names); ++*form)
    if (strcasecmp(name, names[*form]) == 0) return OK;
  return fail(INVALID_ARGUMENT, "Unknown normalization form '%s': give NFC, NFD, NFKC or NFKD", name);
}

static Status *shape_normalize(OpContext *ctx) {
  for (int i = 0; i < ctx->num_outputs; i++) *OUT_SHAPE(i) = *IN_SHAPE(0);
  return OK;
}

static Status *run_normalize(OpContext *ctx) {
  NormalForm form;
  const TextModule *module = NULL;
  TRY(read_form(ctx, &form));
  TRY(text_module_load(&module));
  SCOPED(builder_free) StrBuilder result = {0};
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    OffsetMap *map = NULL;
    if (ctx->num_outputs > 1) {
      TRY_ALLOC(map = object_new(&offset_map_type));
      *(OffsetMap **)tensor_at(OUT(1), i) = map;
    }
    TRY(module->normalize(tensor_str(IN(0), i), form, &result, map ? &map->edits : NULL));
    TRY_ALLOC(!map || !map->edits.failed);
    TRY(set_built(OUT(0), i, &result));
  }
  return OK;
}

// An offset inside a replacement goes to the end of what it replaced.
static int64_t source_offset(const OffsetMap *map, int64_t offset) {
  const TextEdit *edits = (const TextEdit *)map->edits.data;
  size_t count = map->edits.size / sizeof *edits;
  if (offset < 0) return 0;
  size_t low = 0;
  for (size_t high = count; low < high;) {
    size_t middle = low + (high - low) / 2;
    if (edits[middle].end <= offset)
      low = middle + 1;
    else
      high = middle;
  }
  TextEdit before = low ? edits[low - 1] : (TextEdit){0};
  if (low == count || offset == before.end) return before.source_end;
  return edits[low].is_changed ? edits[low].source_end : before.source_end + offset - before.end;
}

static Status *shape_source_offsets(OpContext *ctx) {
  *OUT_SHAPE(0) = SHAPE(shape_count(IN_SHAPE(1)));
  return OK;
}

// As in TF-Text, a row without offsets has no map.
static Status *run_source_offsets(OpContext *ctx) {
  Splits rows;
  TRY(read_splits(ctx, IN(2), tensor_count(IN(1)), &rows));
  int64_t needed = 0;
  for (int64_t row = 0; row < rows.rows; row++) needed += rows.at[row] < rows.at[row + 1];
  REQUIRE(needed == tensor_count(IN(0)), "There are %jd rows of offsets for %jd offset maps", needed,
          tensor_count(IN(0)));
  const int64_t *offsets = IN(1)->data;
  int64_t *sources = OUT(0)->data;
  for (int64_t row = 0, next_map = 0; row < rows.rows; row++) {
    if (rows.at[row] == rows.at[row + 1]) continue;
    const OffsetMap *map = NULL;
    TRY(tensor_object(&(Tensor){DT_VARIANT, .data = tensor_at(IN(0), next_map++)}, &offset_map_type, &map));
    for (int64_t i = rows.at[row]; i < rows.at[row + 1]; i++) sources[i] = source_offset(map, offsets[i]);
  }
  return OK;
}

// --- BERT's, from a model that maps each character by itself ---

enum { TRIE = 1, ENTRY_OF_NUL, REPLACEMENTS };  // The fields of the model's table.

typedef struct CharacterMap {
  Str trie, replacements;
  uint32_t entry_of_nul;  // Which a trie cannot hold.
} CharacterMap;

// An entry holds a replacement's length in 6 bits, its place in 24, and whether there is one.
static Str mapped(const CharacterMap *map, Str character) {
  uint32_t entry = character.data[0] ? 0 : map->entry_of_nul;
  uint32_t node = 0;
  if (character.data[0] && trie_follow(map->trie, &node, character)) trie_value(map->trie, node, &entry);
  if (!(entry >> 30 & 1)) return character;
  size_t begin = entry >> 6 & 0xffffff;
  size_t end = begin + (entry & 63);
  return end <= map->replacements.size ? str_slice(map->replacements, begin, end) : (Str){0};
}

typedef VEC(int64_t) Offsets;

// `offsets`, which may be NULL, gets the source of each byte of the result, and of its end.
static Status *map_characters(const CharacterMap *map, Str text, StrBuilder *result, Offsets *offsets) {
  for (size_t at = 0, end = 0; at < text.size; at = end) {
    end = character_at(text, at).end;
    Str replacement = mapped(map, str_slice(text, at, end));
    bool is_unchanged = replacement.data == text.data + at;
    builder_add(result, replacement);
    for (size_t i = 0; offsets && i < replacement.size; i++)
      TRY_ALLOC(VEC_PUSH(offsets, (int64_t)(is_unchanged ? at + i : at)));
  }
  TRY_ALLOC(!offsets || VEC_PUSH(offsets, (int64_t)text.size));
  return OK;
}

static Status *shape_bert(OpContext *ctx) {
  TRY(require_rank(ctx, 1, 1));
  TRY(shape_with_rank(ctx, 0, 1, OUT_SHAPE(0)));
  *OUT_SHAPE(1) = SHAPE(UNKNOWN);
  *OUT_SHAPE(2) = SHAPE(dim_add(OUT_SHAPE(0)->dims[0], 1));
  return OK;
}

static Status *run_bert(OpContext *ctx) {
  Str buffer = {IN(1)->data, tensor_bytes(IN(1))};
  CharacterMap map = {.trie = flat_vector(buffer, TRIE, 4),
                      .replacements = flat_vector(buffer, REPLACEMENTS, 1),
                      .entry_of_nul = flat_integer(buffer, ENTRY_OF_NUL)};
  REQUIRE(map.trie.size, "The normalizer's model is malformed: it has no trie");
  bool gives_offsets = attr_bool(ctx->attrs, "get_offsets");
  SCOPED(builder_free) StrBuilder result = {0};
  SCOPED(vec_free) Offsets offsets = {0};
  int64_t *splits = OUT(2)->data;
  splits[0] = 0;
  for (int64_t i = 0, count = tensor_count(IN(0)); i < count; i++) {
    TRY(map_characters(&map, tensor_str(IN(0), i), &result, gives_offsets ? &offsets : NULL));
    TRY(set_built(OUT(0), i, &result));
    splits[i + 1] = (int64_t)offsets.count;
  }
  return op_output_ints(ctx, 1, &SHAPE((int64_t)offsets.count), offsets.items);
}

OP_FAMILY(normalize_ops,  //
          {"CaseFoldUTF8", shape_normalize, run_normalize, .variant = FOLDS_CASE},
          {"NormalizeUTF8", shape_normalize, run_normalize},
          {"NormalizeUTF8WithOffsetsMap", shape_normalize, run_normalize},
          {"FindSourceOffsets", shape_source_offsets, run_source_offsets},
          {"FastBertNormalize", shape_bert, run_bert});
