// The SentencePiece library, and the module's table.
#include <sentencepiece_processor.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "modules/exceptions.h"

extern "C" {
#include "core/module/sentencepiece.h"
}

const ModuleHost *host;

struct PieceModel : sentencepiece::SentencePieceProcessor {};

namespace {

std::string_view view(Str text) { return {text.data, text.size}; }
Str borrow(std::string_view text) { return {text.data(), text.size()}; }

// The library's codes are TensorFlow's.
Status *status_of(const sentencepiece::util::Status &status) {
  return status.ok() ? OK : host->fail(static_cast<Code>(status.code()), "%s", status.error_message());
}

Status *load(Str model_proto, PieceModel **model) {
  return without_exceptions([&] {
    auto loaded = std::make_unique<PieceModel>();
    TRY(status_of(loaded->LoadFromSerializedProto(view(model_proto))));
    *model = loaded.release();
    return OK;
  });
}

void free_model(PieceModel *model) { delete model; }
int vocabulary_size(const PieceModel *model) { return model->GetPieceSize(); }
int marker_id(const PieceModel *model, bool is_end) { return is_end ? model->eos_id() : model->bos_id(); }
Str piece_of(const PieceModel *model, int id) { return borrow(model->IdToPiece(id)); }
int id_of(const PieceModel *model, Str piece) { return model->PieceToId(view(piece)); }

Status *deliver(const sentencepiece::ImmutableSentencePieceText &encoding, PieceSink *sink) {
  for (const auto &piece : encoding.pieces())
    TRY(sink->add(sink, static_cast<int>(piece.id()), borrow(piece.piece()), piece.begin(), piece.end()));
  return sink->end_encoding(sink);
}

Status *encode_all(const PieceModel *model, Str text, int count, PieceSink *sink) {
  sentencepiece::ImmutableNBestSentencePieceText encodings;
  TRY(status_of(model->NBestEncode(view(text), count, encodings.mutable_proto())));
  for (const auto &encoding : encodings.nbests()) TRY(deliver(encoding, sink));
  return OK;
}

Status *encode(const PieceModel *model, Str text, const PieceSampling *sampling, PieceSink *sink) {
  return without_exceptions([&] {
    int count = sampling->nbest_size;
    if (sampling->gives_all) return encode_all(model, text, count, sink);
    sentencepiece::ImmutableSentencePieceText encoding;
    if (count == 0 || count == 1)
      TRY(status_of(model->Encode(view(text), encoding.mutable_proto())));
    else
      TRY(status_of(model->SampleEncode(view(text), count, sampling->alpha, encoding.mutable_proto())));
    return deliver(encoding, sink);
  });
}

Status *decode(const PieceModel *model, const Str *pieces, size_t count, StrBuilder *text) {
  return without_exceptions([&] {
    std::vector<std::string> copies(count);
    for (size_t i = 0; i < count; i++) copies[i] = view(pieces[i]);
    std::string decoded;
    TRY(status_of(model->Decode(copies, &decoded)));
    host->builder_append(text, decoded.data(), decoded.size());
    return OK;
  });
}

}  // namespace

const ModuleHeader *pytfc_module_entry(const ModuleHost *given) {
  static const SentencepieceModule table = {
      .header = {MODULE_VERSION},
      .load = load,
      .free_model = free_model,
      .vocabulary_size = vocabulary_size,
      .marker_id = marker_id,
      .piece_of = piece_of,
      .id_of = id_of,
      .encode = encode,
      .decode = decode,
  };
  host = given;
  return &table.header;
}
