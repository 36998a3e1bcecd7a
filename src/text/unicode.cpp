#include "text/unicode.h"

#include <utf8proc.h>

#include <algorithm>
#include <vector>

#include "base/failure.h"

namespace sprat::text {
namespace {

constexpr std::string_view replacement = "\xef\xbf\xbd";

bool can_start(unsigned char byte) { return byte < 0x80 || (byte >= 0xc2 && byte <= 0xf4); }

// The second byte's range rules out overlong forms, surrogates and values beyond U+10FFFF.
bool can_follow(unsigned char first, size_t position, unsigned char byte) {
  if (byte < 0x80 || byte > 0xbf) return false;
  if (position > 1) return true;
  return !(first == 0xe0 && byte < 0xa0) && !(first == 0xed && byte > 0x9f) &&
         !(first == 0xf0 && byte < 0x90) && !(first == 0xf4 && byte > 0x8f);
}

// utf8proc's own sort takes quadratic time on a long run of marks.
void order_marks(std::vector<int32_t>& codes) {
  const auto class_of = [](int32_t code) { return utf8proc_get_property(code)->combining_class; };
  for (auto first = codes.begin(); first != codes.end();) {
    const auto end = std::find_if(first + 1, codes.end(), [&](int32_t code) { return class_of(code) == 0; });
    if (end - first > 1) std::ranges::stable_sort(first, end, {}, class_of);
    first = end;
  }
}

// utf8proc maps one character to one, and `exception` becomes two.
std::string with_case(std::string_view text, int32_t (*change)(int32_t), char32_t exception,
                      std::string_view changed) {
  std::string result;
  for (; !text.empty(); text.remove_prefix(character_size(text[0]))) {
    if (const char32_t code = first_code_point(text); code == exception) {
      result += changed;
    } else {
      append_utf8(static_cast<char32_t>(change(static_cast<int32_t>(code))), result);
    }
  }
  return result;
}

}  // namespace

size_t find_broken_utf8(std::string_view text) {
  for (size_t at = 0; at < text.size(); at += character_size(text[at])) {
    if (!can_start(text[at])) return at;
    for (size_t i = 1; i < character_size(text[at]); ++i) {
      if (at + i == text.size() || !can_follow(text[at], i, text[at + i])) return at;
    }
  }
  return std::string_view::npos;
}

bool is_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         (category >= UTF8PROC_CATEGORY_ZS && category <= UTF8PROC_CATEGORY_ZP);
}

std::string_view category_of(char32_t code) { return utf8proc_category_string(static_cast<int32_t>(code)); }

void append_utf8(char32_t code, std::string& text) {
  uint8_t bytes[4];
  text.append(bytes, bytes + utf8proc_encode_char(static_cast<int32_t>(code), bytes));
}

size_t count_characters(std::string_view text) {
  return static_cast<size_t>(std::ranges::count_if(text, can_start));
}

std::vector<std::string_view> graphemes_of(std::string_view text) {
  std::vector<std::string_view> graphemes;
  int32_t state = 0;
  int32_t before = 0;
  size_t start = 0;
  for (size_t at = 0; at < text.size(); at += character_size(text[at])) {
    const auto code = static_cast<int32_t>(first_code_point(text.substr(at)));
    if (at > 0 && utf8proc_grapheme_break_stateful(before, code, &state)) {
      graphemes.push_back(text.substr(start, at - start));
      start = at;
    }
    before = code;
  }
  if (!text.empty()) graphemes.push_back(text.substr(start));
  return graphemes;
}

std::string in_lower_case(std::string_view text) {
  return with_case(text, utf8proc_tolower, U'\u0130', "i\xcc\x87");
}

std::string in_upper_case(std::string_view text) {
  return with_case(text, utf8proc_toupper, U'\u00df', "SS");
}

char32_t first_code_point(std::string_view text) {
  int32_t code = 0;
  utf8proc_iterate(reinterpret_cast<const uint8_t*>(text.data()), std::ssize(text), &code);
  return static_cast<char32_t>(code);
}

std::string normalized(std::string_view text, bool compose, bool compatible) {
  const auto options =
      static_cast<utf8proc_option_t>(UTF8PROC_STABLE | (compose ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE) |
                                     (compatible ? UTF8PROC_COMPAT : 0));
  std::vector<int32_t> codes;
  for (; !text.empty(); text.remove_prefix(character_size(text[0]))) {
    int32_t parts[32];  // Unicode's longest decomposition has 18.
    const auto code = static_cast<int32_t>(first_code_point(text));
    const utf8proc_ssize_t count = utf8proc_decompose_char(code, parts, std::size(parts), options, nullptr);
    if (count < 0 || count > std::ssize(parts))
      fail(Code::invalid_input, "U+{:04X} has no normal form", code);
    codes.insert(codes.end(), parts, parts + count);
  }
  order_marks(codes);
  codes.push_back(0);  // Room for the terminator that utf8proc writes.
  const utf8proc_ssize_t bytes = utf8proc_reencode(codes.data(), std::ssize(codes) - 1, options);
  if (bytes < 0) fail(Code::invalid_input, "the text has no normal form: {}", utf8proc_errmsg(bytes));
  return {reinterpret_cast<const char*>(codes.data()), static_cast<size_t>(bytes)};
}

std::string_view trimmed_front(std::string_view text) {
  while (!text.empty() && is_space(first_code_point(text))) text.remove_prefix(character_size(text[0]));
  return text;
}

std::string_view trimmed_back(std::string_view text) {
  while (!text.empty()) {
    size_t last = text.size() - 1;
    while (!can_start(text[last])) --last;
    if (!is_space(first_code_point(text.substr(last)))) break;
    text = text.substr(0, last);
  }
  return text;
}

void Utf8Stream::add(std::string_view bytes, std::string& text) {
  for (const char byte : bytes) {
    if (count_ != 0 && !can_follow(pending_[0], count_, byte)) finish(text);
    if (count_ == 0 && !can_start(byte)) {
      text += replacement;
      continue;
    }
    pending_[count_++] = byte;
    if (count_ == character_size(pending_[0])) text.append(pending_, std::exchange(count_, 0));
  }
}

void Utf8Stream::finish(std::string& text) {
  if (std::exchange(count_, 0) != 0) text += replacement;
}

}  // namespace sprat::text
