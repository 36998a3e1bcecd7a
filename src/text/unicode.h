#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sprat::text {

// The position of the first byte that is not part of a UTF-8 character, or npos.
size_t find_broken_utf8(std::string_view text);
// The bytes of the character that starts with this one.
constexpr size_t character_size(char first) {
  const auto byte = static_cast<unsigned char>(first);
  return byte < 0xc0 ? 1 : byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
}

// The general category, such as "Lu".
std::string_view category_of(char32_t code);
bool is_space(char32_t code);
void append_utf8(char32_t code, std::string& text);

// These take sound UTF-8.
size_t count_characters(std::string_view text);
std::vector<std::string_view> graphemes_of(std::string_view text);
// Each character by itself, whatever its neighbours.
std::string in_lower_case(std::string_view text);
std::string in_upper_case(std::string_view text);
char32_t first_code_point(std::string_view text);
std::string normalized(std::string_view text, bool compose, bool compatible);
// Without the white space at one end.
std::string_view trimmed_front(std::string_view text);
std::string_view trimmed_back(std::string_view text);

// Turns bytes that arrive in pieces into whole characters. Broken sequences become U+FFFD, as in Python.
class Utf8Stream {
 public:
  // Appends at most three bytes for each byte that it was given.
  void add(std::string_view bytes, std::string& text);
  void finish(std::string& text);

 private:
  char pending_[4] = {};
  size_t count_ = 0;
};

}  // namespace sprat::text
