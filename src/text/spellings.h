// Tokens by their spelling. A vocabulary is read at every start of an app, so this is two flat arrays.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sprat/text/tokenizer.h"

namespace sprat::text {

class Spellings {
 public:
  // The first token of a spelling stays.
  void add(std::string_view spelling, Token token);
  std::optional<Token> find(std::string_view spelling) const;

 private:
  static constexpr uint32_t vacant = UINT32_MAX;
  struct Slot {
    uint32_t hash = 0;
    uint32_t start = vacant;  // In `letters_`.
    uint32_t size = 0;
    Token token = 0;
  };

  // The slot that holds the spelling, or the vacant one that would.
  size_t place_of(std::string_view spelling, uint32_t hash) const;
  void grow();

  std::string letters_;
  std::vector<Slot> slots_ = std::vector<Slot>(16);  // A power of two, and at least half are vacant.
  size_t count_ = 0;
};

}  // namespace sprat::text
