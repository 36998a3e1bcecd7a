// Byte-pair encoding: join the best pair of neighbours, the leftmost of equals, until no pair can be joined.
#pragma once

#include <algorithm>
#include <optional>
#include <tuple>

#include "sprat/text/tokenizer.h"

namespace sprat::text {

struct Join {
  double rank;  // The lowest goes first.
  Token token;
};

// Merges `tokens` from position `first` on, in time n log n. `find(left, right)` gives an optional Join.
template <class Find>
void merge_pairs(std::vector<Token>& tokens, size_t first, Find find) {
  constexpr Token gone = -1;
  struct Candidate {
    Join join;
    int32_t left;
    Token left_token;
    Token right_token;
  };
  const auto later = [](const Candidate& a, const Candidate& b) {
    return std::tie(a.join.rank, a.left) > std::tie(b.join.rank, b.left);
  };
  const std::span word = std::span(tokens).subspan(first);
  const auto count = static_cast<int32_t>(word.size());
  if (count < 2) return;
  std::vector<int32_t> previous(count);
  std::vector<int32_t> next(count);
  std::vector<Candidate> heap;
  const auto offer = [&](int32_t left) {
    if (left < 0 || next[left] == count) return;
    if (const std::optional<Join> join = find(word[left], word[next[left]])) {
      heap.push_back({*join, left, word[left], word[next[left]]});
      std::ranges::push_heap(heap, later);
    }
  };
  for (int32_t i = 0; i < count; ++i) {
    previous[i] = i - 1;
    next[i] = i + 1;
    offer(i);
  }
  while (!heap.empty()) {
    std::ranges::pop_heap(heap, later);
    const auto [join, left, left_token, right_token] = heap.back();
    heap.pop_back();
    const int32_t right = next[left];
    if (word[left] != left_token || right == count || word[right] != right_token) continue;
    word[left] = join.token;
    word[right] = gone;
    next[left] = next[right];
    if (next[left] != count) previous[next[left]] = left;
    offer(previous[left]);
    offer(left);
  }
  tokens.erase(std::remove(tokens.end() - count, tokens.end(), gone), tokens.end());
}

}  // namespace sprat::text
