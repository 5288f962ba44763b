// Letter case, normal forms and the properties of characters, with ICU.
#include <unicode/bytestream.h>
#include <unicode/casemap.h>
#include <unicode/edits.h>
#include <unicode/normalizer2.h>
#include <unicode/uchar.h>
#include <unicode/uscript.h>

#include "modules/text/text.h"

namespace {

class BuilderSink : public icu::ByteSink {
 public:
  explicit BuilderSink(StrBuilder *builder) : builder_(builder) {}
  void Append(const char *bytes, int32_t size) override {
    host->builder_append(builder_, bytes, static_cast<size_t>(size));
  }

 private:
  StrBuilder *builder_;
};

Status *status_of(UErrorCode error) {
  if (error == U_MEMORY_ALLOCATION_ERROR) return host->out_of_memory();
  return U_FAILURE(error) ? host->fail(INTERNAL, "ICU failed with %s", u_errorName(error)) : OK;
}

// ICU counts bytes in 32 bits.
icu::StringPiece view(Str text, UErrorCode &error) {
  if (text.size > INT32_MAX) error = U_INPUT_TOO_LONG_ERROR;
  return {text.data, U_SUCCESS(error) ? static_cast<int32_t>(text.size) : 0};
}

void list_edits(const icu::Edits &changes, StrBuilder *edits, UErrorCode &error) {
  TextEdit edit = {};
  for (auto span = changes.getFineIterator(); span.next(error);) {
    edit.source_end += span.oldLength();
    edit.end += span.newLength();
    edit.is_changed = span.hasChange();
    host->builder_append(edits, &edit, sizeof edit);
  }
}

}  // namespace

Status *change_case(Str text, bool to_upper, StrBuilder *result) {
  UErrorCode error = U_ZERO_ERROR;
  BuilderSink sink(result);
  icu::StringPiece source = view(text, error);
  if (to_upper)
    icu::CaseMap::utf8ToUpper("", 0, source, sink, nullptr, error);
  else
    icu::CaseMap::utf8ToLower("", 0, source, sink, nullptr, error);
  return status_of(error);
}

Status *normalize(Str text, NormalForm form, StrBuilder *result, StrBuilder *edits) {
  using icu::Normalizer2;
  // In the order of NormalForm.
  static constexpr decltype(&Normalizer2::getNFCInstance) instances[] = {
      Normalizer2::getNFCInstance, Normalizer2::getNFDInstance, Normalizer2::getNFKCInstance,
      Normalizer2::getNFKDInstance, Normalizer2::getNFKCCasefoldInstance};
  UErrorCode error = U_ZERO_ERROR;
  const Normalizer2 *normalizer = instances[form](error);
  icu::StringPiece source = view(text, error);
  if (U_FAILURE(error)) return status_of(error);
  BuilderSink sink(result);
  icu::Edits changes;
  normalizer->normalizeUTF8(0, source, sink, edits ? &changes : nullptr, error);
  if (edits) list_edits(changes, edits, error);
  return status_of(error);
}

int32_t script_of(int32_t code) {
  UErrorCode error = U_ZERO_ERROR;
  UScriptCode script = uscript_getScript(code, &error);
  return U_SUCCESS(error) ? static_cast<int32_t>(script) : INVALID_SCRIPT;
}

bool is_punctuation(int32_t code) { return u_ispunct(code); }
