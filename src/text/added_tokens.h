#pragma once

#include <functional>

#include "sprat/text/tokenizer.h"
#include "text/marked_text.h"
#include "text/trie.h"

namespace sprat::text {

struct AddedToken {
  Token token = 0;
  bool special = true;
  bool takes_space_before = false;
  bool takes_space_after = false;
};

// Tokens that are cut out of a text before it is encoded: the leftmost first, and there the longest.
class AddedTokens {
 public:
  using Between = std::function<void(std::string_view)>;

  // The spelling is sound UTF-8.
  void add(std::string_view spelling, const AddedToken& token) { spellings_.add(spelling, token); }
  // Appends each to `tokens`, and calls `between` for each stretch of other text that is not empty.
  void split(std::string_view text, Specials specials, std::vector<Token>& tokens,
             const Between& between) const {
    split(text, {}, specials, tokens, between);
  }
  // A special token counts only where none of its bytes is quoted.
  void split(const MarkedText& text, std::vector<Token>& tokens, const Between& between) const {
    split(text.bytes, text.quoted, Specials::as_tokens, tokens, between);
  }

 private:
  void split(std::string_view text, std::string_view quoted, Specials specials, std::vector<Token>& tokens,
             const Between& between) const;

  Trie<AddedToken> spellings_;
};

}  // namespace sprat::text
