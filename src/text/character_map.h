#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace sprat::text {

// SentencePiece's compiled rules of normalization, such as its version of NFKC. Throws Failure.
class CharacterMap {
 public:
  struct Rule {
    size_t length = 0;  // Of the text that it replaces; 0 if no rule applies.
    std::string_view replacement;
  };
  enum class Match { longest, shortest };

  // No bytes mean no rules.
  explicit CharacterMap(std::string_view compiled);
  // A rule for the start of a text. The text and the replacement are sound UTF-8.
  Rule rule_for(std::string_view text, Match match = Match::longest) const;

 private:
  std::vector<uint32_t> units_;
  std::string replacements_;
};

}  // namespace sprat::text
