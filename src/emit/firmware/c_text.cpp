#include "emit/firmware/c_text.h"

#include <fmt/format.h>

namespace sprat::emit {
namespace {

constexpr size_t longest_identifier = 64;

bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
bool is_letter(char c) { return is_lower(c) || is_upper(c); }
bool is_letter_or_digit(char c) { return is_letter(c) || (c >= '0' && c <= '9'); }

}  // namespace

bool is_identifier(std::string_view text) {
  for (const char c : text) {
    if (!is_letter_or_digit(c) && c != '_') return false;
  }
  return !text.empty() && text.size() <= longest_identifier && is_letter(text[0]);
}

std::string identifier_from(std::string_view text) {
  std::string name;
  for (const char c : text) {
    if (is_letter_or_digit(c)) {
      name += is_upper(c) ? static_cast<char>(c - 'A' + 'a') : c;
    } else if (!name.empty() && name.back() != '_') {
      name += '_';
    }
  }
  if (name.empty() || !is_letter(name[0])) name.insert(0, "model_");
  if (name.size() > longest_identifier) name.resize(longest_identifier);
  if (name.back() == '_') name.pop_back();
  return name;
}

std::string upper_case(std::string_view identifier) {
  std::string upper;
  for (const char c : identifier) upper += is_lower(c) ? static_cast<char>(c - 'a' + 'A') : c;
  return upper;
}

std::string comment_text(std::string_view text) {
  constexpr std::string_view harmless = " .,:-+=()[]";
  constexpr size_t longest = 80;
  std::string safe;
  for (const char c : text.substr(0, longest))
    safe += is_letter_or_digit(c) || harmless.find(c) != std::string_view::npos ? c : '_';
  return safe;
}

std::string float_literal(float value) { return fmt::format("{:.8e}f", value); }

std::string string_literals(std::span<const std::byte> bytes) {
  constexpr size_t bytes_a_line = 32;
  std::string text = "\"";
  text.reserve(bytes.size() * 17 / 4);
  for (size_t i = 0; i < bytes.size(); ++i) {
    if (i != 0 && i % bytes_a_line == 0) text += "\"\n\"";
    const auto value = std::to_integer<int>(bytes[i]);
    text += '\\';
    for (int shift = value >= 64 ? 6 : value >= 8 ? 3 : 0; shift >= 0; shift -= 3)
      text += static_cast<char>('0' + (value >> shift & 7));
  }
  return text + "\"\n";
}

}  // namespace sprat::emit
