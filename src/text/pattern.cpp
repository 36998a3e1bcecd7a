#include "text/pattern.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <new>

#include "base/failure.h"
#include "text/unicode.h"

namespace sprat::text {
namespace {

// Spells out the classes that PCRE2 and the tokenizers' own engines define differently.
std::string for_pcre(std::string_view source) {
  std::string result;
  bool in_class = false;
  for (size_t at = 0; at < source.size(); ++at) {
    const std::string_view rest = source.substr(at);
    if (in_class ? rest.starts_with('[') || rest.starts_with("&&") : rest.starts_with("(*")) {
      fail(Code::unsupported, "the pattern '{}' has nested classes or verbs", printable(source));
    }
    if (rest.size() == 1 || rest[0] != '\\') {
      if (rest[0] == '[' || rest[0] == ']') in_class = rest[0] == '[';
      result += rest[0];
      continue;
    }
    const char letter = source[++at];
    const bool negated = letter == 'S' || letter == 'W';
    const char* members = letter == 's' || letter == 'S' ? R"(\t-\r\x{85}\p{Z})" : R"(\p{L}\p{M}\p{N}\p{Pc})";
    if (std::string_view("bBhHC").find(letter) != std::string_view::npos || (negated && in_class)) {
      fail(Code::unsupported, "the pattern '{}' uses \\{}", printable(source), letter);
    }
    if (letter != 's' && letter != 'w' && !negated) {
      result += rest.substr(0, 2);
    } else {
      result += in_class ? members : fmt::format("[{}{}]", negated ? "^" : "", members);
    }
  }
  return result;
}

std::string reason_of(int error) {
  PCRE2_UCHAR reason[256] = {};
  pcre2_get_error_message(error, reason, sizeof reason);
  return reinterpret_cast<const char*>(reason);
}

template <class T>
std::unique_ptr<T, void (*)(T*)> owned(T* made, void (*release)(T*)) {
  if (made == nullptr) throw std::bad_alloc();
  return {made, release};
}

}  // namespace

Pattern::Pattern(std::string_view source) {
  const std::string spelled = for_pcre(source);
  int error = 0;
  PCRE2_SIZE position = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(spelled.data()), spelled.size(),
                                   PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE, &error, &position, nullptr);
  if (code == nullptr) fail(Code::unsupported, "the pattern '{}': {}", printable(source), reason_of(error));
  code_ = std::shared_ptr<pcre2_code>(code, pcre2_code_free);
  // Where a system forbids generated code, the interpreter gives the same matches.
  pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);
}

Pattern Pattern::literal(std::string_view text) {
  std::string source;
  for (; !text.empty(); text.remove_prefix(character_size(text[0])))
    source += fmt::format("\\x{{{:x}}}", static_cast<uint32_t>(first_code_point(text)));
  return Pattern(source);
}

void Pattern::split(std::string_view text, const std::function<void(std::string_view, bool)>& visit) const {
  const auto found = owned(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const auto context = owned(pcre2_match_context_create(nullptr), pcre2_match_context_free);
  // Enough to back out of the whole text several times, and too little for a pattern that runs away.
  pcre2_set_match_limit(context.get(), std::min<size_t>(100'000 + 16 * text.size(), UINT32_MAX));
  for (size_t at = 0; at < text.size();) {
    const int status =
        pcre2_match(static_cast<const pcre2_code*>(code_.get()), reinterpret_cast<PCRE2_SPTR>(text.data()),
                    text.size(), at, PCRE2_NO_UTF_CHECK | PCRE2_NOTEMPTY, found.get(), context.get());
    if (status == PCRE2_ERROR_NOMATCH) return visit(text.substr(at), false);
    if (status < 0) fail(Code::limit_exceeded, "the tokenizer's pattern gave up: {}", reason_of(status));
    const PCRE2_SIZE* bounds = pcre2_get_ovector_pointer(found.get());
    require(bounds[0] >= at && bounds[1] > bounds[0], "the tokenizer's pattern moves its match backwards");
    if (bounds[0] > at) visit(text.substr(at, bounds[0] - at), false);
    visit(text.substr(bounds[0], bounds[1] - bounds[0]), true);
    at = bounds[1];
  }
}

}  // namespace sprat::text
