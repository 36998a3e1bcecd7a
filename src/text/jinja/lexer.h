// Cuts a template into text, and the words inside its tags. White space around tags goes as in Jinja with
// trim_blocks and lstrip_blocks.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace sprat::text::jinja {

struct Lexeme {
  enum class Type { text, print_begin, block_begin, tag_end, name, string, number, symbol, end };

  Type type;
  std::string text;  // A string's has its escapes resolved.
  int line;
};

// The last is `end`. Throws Failure.
std::vector<Lexeme> lexemes_of(std::string_view source);

}  // namespace sprat::text::jinja
