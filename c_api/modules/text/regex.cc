// Regular expressions with RE2, and the module's table.
#include <re2/re2.h>

#include <memory>
#include <string>

#include "modules/text/text.h"

const ModuleHost *host;

struct Regex : RE2 {
  using RE2::RE2;
};

namespace {

re2::StringPiece view(Str text) { return {text.data, text.size}; }

Status *compile(Str pattern, Regex **regex) {
  return without_exceptions([&] {
    auto compiled = std::make_unique<Regex>(view(pattern), RE2::Quiet);
    if (!compiled->ok()) return host->fail(INVALID_ARGUMENT, "%s", compiled->error().c_str());
    *regex = compiled.release();
    return OK;
  });
}

void free_regex(Regex *regex) { delete regex; }

Status *full_match(const Regex *regex, Str text, bool *matches) {
  return without_exceptions([&] {
    *matches = RE2::FullMatch(view(text), *regex);
    return OK;
  });
}

Status *find(const Regex *regex, Str text, RegexMatch *match) {
  return without_exceptions([&] {
    re2::StringPiece spans[2];
    match->is_found = regex->NumberOfCapturingGroups() > 0 &&
                      regex->Match(view(text), 0, text.size, RE2::UNANCHORED, spans, 2);
    if (!match->is_found) return OK;
    re2::StringPiece group = spans[1].data() ? spans[1] : spans[0];
    match->group = {group.data(), group.size()};
    match->end = static_cast<size_t>(spans[0].data() - text.data) + spans[0].size();
    return OK;
  });
}

Status *replace(const Regex *regex, Str text, Str rewrite, bool replaces_all, StrBuilder *result) {
  return without_exceptions([&] {
    std::string replaced(text.data, text.size);
    if (replaces_all)
      RE2::GlobalReplace(&replaced, *regex, view(rewrite));
    else
      RE2::Replace(&replaced, *regex, view(rewrite));
    host->builder_append(result, replaced.data(), replaced.size());
    return OK;
  });
}

}  // namespace

const ModuleHeader *pytfc_module_entry(const ModuleHost *given) {
  static const TextModule table = {
      .header = {MODULE_VERSION},
      .compile = compile,
      .free_regex = free_regex,
      .full_match = full_match,
      .find = find,
      .replace = replace,
      .change_case = change_case,
      .normalize = normalize,
      .script = script_of,
      .is_punctuation = is_punctuation,
  };
  host = given;
  return &table.header;
}
