#pragma once

#include <string_view>
#include <unordered_map>

#include "base/failure.h"

namespace sprat::text {

// Finds the spellings that a text starts with.
template <class Entry>
class Trie {
 public:
  // Searching at every place takes the length of the text times this at worst.
  static constexpr size_t longest_spelling = 1024;

  struct Match {
    const Entry* entry = nullptr;
    size_t length = 0;
  };

  // The first entry of a spelling stays.
  void add(std::string_view spelling, const Entry& entry) {
    if (spelling.size() > longest_spelling)
      fail(Code::limit_exceeded, "the token '{}' is over {} bytes long", printable(spelling),
           longest_spelling);
    size_t node = 0;
    for (const char byte : spelling)
      node = edges_.try_emplace(edge(node, byte), edges_.size() + 1).first->second;
    ends_.try_emplace(node, entry);
  }

  // Calls visit(match) for each, the shortest first.
  template <class Visit>
  void for_prefixes(std::string_view text, Visit visit) const {
    for (size_t node = 0, length = 0; length < text.size();) {
      const auto step = edges_.find(edge(node, text[length++]));
      if (step == edges_.end()) return;
      node = step->second;
      if (const auto end = ends_.find(node); end != ends_.end()) visit(Match{&end->second, length});
    }
  }

  Match longest_prefix(std::string_view text) const {
    Match longest;
    for_prefixes(text, [&](Match match) { longest = match; });
    return longest;
  }

 private:
  static size_t edge(size_t node, char byte) { return node * 256 + static_cast<unsigned char>(byte); }

  std::unordered_map<size_t, size_t> edges_;  // The root is node 0.
  std::unordered_map<size_t, Entry> ends_;
};

}  // namespace sprat::text
