// The table of the sentencepiece module, which adapts the library of that name.
#pragma once

#include "core/module/module.h"

typedef struct PieceModel PieceModel;  // Threads may share one.

// Takes the pieces of one or more encodings of a text. The offsets count the text's bytes.
typedef struct PieceSink {
  Status *(*add)(struct PieceSink *sink, int id, Str piece, int64_t begin, int64_t end);
  Status *(*end_encoding)(struct PieceSink *sink);
} PieceSink;

typedef struct PieceSampling {
  int nbest_size;  // 0 and 1 ask for the best encoding; others for a random one of that many, or of all.
  float alpha;
  bool gives_all;  // Each of the best `nbest_size` encodings.
} PieceSampling;

typedef struct SentencepieceModule {
  ModuleHeader header;
  Status *(*load)(Str model_proto, PieceModel **model);
  void (*free_model)(PieceModel *model);
  int (*vocabulary_size)(const PieceModel *model);
  int (*marker_id)(const PieceModel *model, bool is_end);  // Of <s> or </s>; negative if there is none.
  Str (*piece_of)(const PieceModel *model, int id);        // The id must be in the vocabulary.
  int (*id_of)(const PieceModel *model, Str piece);
  Status *(*encode)(const PieceModel *model, Str text, const PieceSampling *sampling, PieceSink *sink);
  // Appends the text, and leaves the caller to check whether the builder has failed.
  Status *(*decode)(const PieceModel *model, const Str *pieces, size_t count, StrBuilder *text);
} SentencepieceModule;
