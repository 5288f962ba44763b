// Reading labels off CTC logits: the best class at each time, or a beam search over prefixes.
#include "ops/drivers/convert.h"
#include "ops/drivers/sort.h"
#include "ops/sequence/ctc.h"
#include "ops/sparse/sparse.h"

static int count_paths(const OpContext *ctx) { return ctx->num_outputs / 3; }

static Status *shape_decode(OpContext *ctx) {
  Shape logits;
  TRY(logits_shape(ctx, &logits));
  for (int path = 0; path < count_paths(ctx); path++)
    set_sparse_shapes(ctx, path, count_paths(ctx), UNKNOWN, 2);
  *OUT_SHAPE(ctx->num_outputs - 1) = SHAPE(logits.dims[1], count_paths(ctx));
  return OK;
}

// For each path of each sequence: its length, and room for a label at each time.
typedef struct Decoded {
  int64_t *lengths, *labels;
} Decoded;

static Status *start_decoding(OpContext *ctx, Logits *logits, Decoded *decoded) {
  TRY(read_logits(ctx, logits));
  int64_t count = logits->batch * count_paths(ctx);
  *decoded = (Decoded){SCRATCH(int64_t, count), SCRATCH(int64_t, dim_multiply(count, logits->times))};
  TRY_ALLOC(decoded->lengths && decoded->labels);
  return OK;
}

static void set_score(OpContext *ctx, int64_t slot, double score) {
  const Tensor *scores = OUT(ctx->num_outputs - 1);
  convert_row(scores->dtype, tensor_at(scores, slot), DT_DOUBLE, &score, 1);
}

static Status *output_paths(OpContext *ctx, const Logits *logits, const Decoded *decoded) {
  for (int path = 0, paths = count_paths(ctx); path < paths; path++) {
    int64_t count = 0, *dims = OUT(2 * paths + path)->data;
    dims[0] = logits->batch;
    dims[1] = 0;
    for (int64_t slot = path; slot < logits->batch * paths; slot += paths) {
      count += decoded->lengths[slot];
      dims[1] = MAX(dims[1], decoded->lengths[slot]);
    }
    TRY(op_alloc(ctx, path, &SHAPE(count, 2)));
    TRY(op_alloc(ctx, paths + path, &SHAPE(count)));
    int64_t *index = OUT(path)->data, *label = OUT(paths + path)->data;
    for (int64_t sequence = 0, slot = path; sequence < logits->batch; sequence++, slot += paths) {
      for (int64_t i = 0; i < decoded->lengths[slot]; i++) {
        *index++ = sequence;
        *index++ = i;
        *label++ = decoded->labels[slot * logits->times + i];
      }
    }
  }
  return OK;
}

static Status *run_greedy(OpContext *ctx) {
  Logits logits;
  Decoded decoded;
  TRY(start_decoding(ctx, &logits, &decoded));
  int64_t blank = attr_int(ctx->attrs, "blank_index");
  REQUIRE(blank >= -logits.classes && blank < logits.classes,
          "blank_index expected to be between %jd and %jd but was %jd", -logits.classes, logits.classes - 1,
          blank);
  if (blank < 0) blank += logits.classes;
  bool merges = attr_bool(ctx->attrs, "merge_repeated");
  double *row = SCRATCH(double, logits.classes);
  TRY_ALLOC(row);
  for (int64_t sequence = 0; sequence < logits.batch; sequence++) {
    double score = 0;
    int64_t length = 0, previous = UNKNOWN;
    for (int64_t time = 0; time < logits.lengths[sequence]; time++) {
      convert_row(DT_DOUBLE, row, IN(0)->dtype,
                  tensor_at(IN(0), (time * logits.batch + sequence) * logits.classes), logits.classes);
      int64_t best = 0;
      for (int64_t i = 1; i < logits.classes; i++) best = row[i] > row[best] ? i : best;
      score -= row[best];
      if (best != blank && !(merges && best == previous))
        decoded.labels[sequence * logits.times + length++] = best;
      previous = best;
    }
    decoded.lengths[sequence] = length;
    set_score(ctx, sequence, score);
  }
  return output_paths(ctx, &logits, &decoded);
}

// The log-probabilities of a prefix: of its ending in a blank, in its last label, and in either.
typedef struct Chances {
  double blank, label, total;
} Chances;
static const Chances impossible = {-INFINITY, -INFINITY, -INFINITY};

// A node of the tree of prefixes. The root, the empty prefix, is number 0; as a link that means none.
typedef struct Prefix {
  int64_t label, parent, first_child, next_sibling;
  Chances before, now;  // `now` is impossible unless the prefix is in the beam.
} Prefix;

typedef struct Search {
  VEC(Prefix) tree;
  int64_t width, size, *beam;  // A heap of prefixes, with the least likely on top.
  Keyed *ranked;               // The beam of the step before, best first, and as much spare room.
  int64_t *children;           // By label, of the prefix that is being extended.
} Search;

static void search_free(Search *search) { vec_free(&search->tree); }
static double beam_total(const Search *search, int64_t place) {
  return search->tree.items[search->beam[place]].now.total;
}

static bool would_enter(const Search *search, double total) {
  return total > (search->size < search->width ? -INFINITY : beam_total(search, 0));
}

static void enter_beam(Search *search, int64_t prefix) {
  int64_t *beam = search->beam, at = 0;
  if (search->size < search->width) {
    for (beam[at = search->size++] = prefix; at && beam_total(search, at) < beam_total(search, (at - 1) / 2);
         at = (at - 1) / 2)
      SWAP(beam[at], beam[(at - 1) / 2]);
    return;
  }
  search->tree.items[beam[0]].now = impossible;
  beam[0] = prefix;
  for (int64_t child; (child = 2 * at + 1) < search->size; at = child) {
    child += child + 1 < search->size && beam_total(search, child + 1) < beam_total(search, child);
    if (!(beam_total(search, child) < beam_total(search, at))) break;
    SWAP(beam[at], beam[child]);
  }
}

static void rank_beam(Search *search) {
  for (int64_t i = 0; i < search->size; i++) {
    search->ranked[i].index = search->beam[i];
    order_keys(DT_DOUBLE, &search->ranked[i].key, &(double){-beam_total(search, i)}, 1);
  }
  sort_keyed(search->ranked, search->ranked + search->size, search->size);
}

// A label can follow itself only across a blank.
static double chance_to_extend(const Prefix *prefix, int64_t label) {
  return label == prefix->label ? prefix->before.blank : prefix->before.total;
}

static void mark_children(Search *search, int64_t parent, bool is_marked) {
  const Prefix *tree = search->tree.items;
  for (int64_t child = tree[parent].first_child; child; child = tree[child].next_sibling)
    search->children[tree[child].label] = is_marked ? child : 0;
}

static Status *extend_prefix(Search *search, int64_t parent, const double *logs, int64_t labels) {
  mark_children(search, parent, true);
  for (int64_t label = 0; label < labels; label++) {
    int64_t child = search->children[label];
    if (child && search->tree.items[child].now.total != -INFINITY) continue;
    double total = logs[label] + chance_to_extend(&search->tree.items[parent], label);
    if (!would_enter(search, total)) {
      if (child) search->tree.items[child].before = impossible;
      continue;
    }
    if (!child) {
      TRY_ALLOC(VEC_PUSH(&search->tree, (Prefix){.label = label,
                                                 .parent = parent,
                                                 .first_child = 0,
                                                 .next_sibling = search->tree.items[parent].first_child,
                                                 .before = impossible}));
      child = (int64_t)search->tree.count - 1;
      search->tree.items[parent].first_child = child;
    }
    search->tree.items[child].now = (Chances){-INFINITY, total, total};
    enter_beam(search, child);
  }
  mark_children(search, parent, false);
  return OK;
}

static Status *advance(Search *search, const double *logs, int64_t blank) {
  rank_beam(search);
  int64_t count = search->size;
  Prefix *tree = search->tree.items;
  search->size = 0;
  for (int64_t i = 0; i < count; i++)
    tree[search->ranked[i].index].before = tree[search->ranked[i].index].now;
  for (int64_t i = 0; i < count; i++) {
    Prefix *prefix = &tree[search->ranked[i].index], *parent = &tree[prefix->parent];
    if (prefix != tree)
      prefix->now.label =
          logs[prefix->label] + log_add(prefix->now.label, parent->now.total == -INFINITY
                                                               ? -INFINITY
                                                               : chance_to_extend(parent, prefix->label));
    prefix->now.blank = prefix->before.total + logs[blank];
    prefix->now.total = log_add(prefix->now.blank, prefix->now.label);
    enter_beam(search, search->ranked[i].index);
  }
  for (int64_t i = 0; i < count; i++)
    if (would_enter(search, search->tree.items[search->ranked[i].index].before.total))
      TRY(extend_prefix(search, search->ranked[i].index, logs, blank));
  return OK;
}

static int64_t spell_prefix(const Prefix *tree, int64_t prefix, bool merges, int64_t *labels) {
  int64_t length = 0;
  for (; prefix; prefix = tree[prefix].parent)
    if (!merges || !length || labels[length - 1] != tree[prefix].label) labels[length++] = tree[prefix].label;
  for (int64_t i = 0; i < length / 2; i++) SWAP(labels[i], labels[length - 1 - i]);
  return length;
}

static Status *run_beam_search(OpContext *ctx) {
  Logits logits;
  Decoded decoded;
  TRY(start_decoding(ctx, &logits, &decoded));
  SCOPED(search_free) Search search = {.width = attr_int(ctx->attrs, "beam_width")};
  double *logs = SCRATCH(double, logits.classes);
  search.beam = SCRATCH(int64_t, search.width);
  search.ranked = SCRATCH(Keyed, dim_multiply(search.width, 2));
  search.children = SCRATCH(int64_t, logits.classes);
  TRY_ALLOC(logs && search.beam && search.ranked && search.children);
  memset(search.children, 0, (size_t)logits.classes * sizeof *search.children);
  for (int64_t sequence = 0, paths = count_paths(ctx); sequence < logits.batch; sequence++) {
    search.tree.count = 0;
    search.size = 0;
    TRY_ALLOC(VEC_PUSH(&search.tree, (Prefix){UNKNOWN, .now = {0, -INFINITY, 0}}));
    enter_beam(&search, 0);
    for (int64_t time = 0; time < logits.lengths[sequence]; time++) {
      log_probabilities(&logits, time, sequence, logs);
      TRY(advance(&search, logs, logits.classes - 1));
    }
    REQUIRE(paths <= search.size, "%jd paths were requested, but the beam holds only %jd", paths,
            search.size);
    rank_beam(&search);
    for (int64_t path = 0, slot = sequence * paths; path < paths; path++, slot++) {
      int64_t prefix = search.ranked[path].index;
      decoded.lengths[slot] = spell_prefix(search.tree.items, prefix, attr_bool(ctx->attrs, "merge_repeated"),
                                           decoded.labels + slot * logits.times);
      set_score(ctx, slot, search.tree.items[prefix].now.total);
    }
  }
  return output_paths(ctx, &logits, &decoded);
}

OP_FAMILY(ctc_decoder_ops,  //
          {"CTCGreedyDecoder", shape_decode, run_greedy},
          {"CTCBeamSearchDecoder", shape_decode, run_beam_search});
