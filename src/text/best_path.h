// The unigram model: of all ways to cut a text into pieces, the one with the highest sum of scores.
#pragma once

#include <algorithm>

#include "sprat/text/tokenizer.h"
#include "text/unicode.h"

namespace sprat::text {

struct Cut {
  Token token = -1;
  uint32_t length = 0;
};

// `pieces(rest, offer)` calls offer(token, length, score) for each piece that starts `rest`, the shortest
// first. A character that is no piece becomes `unknown`. The type of the sums decides ties, so it is that of
// the tokenizer's own library.
template <class Score, class Pieces>
std::vector<Cut> best_path(std::string_view text, Token unknown, Score lowest_score, Pieces pieces) {
  struct Path {
    Score score = 0;
    Cut last;
  };
  constexpr Score unknown_penalty = 10;
  std::vector<Path> ending_at(text.size() + 1);
  for (size_t at = 0; at < text.size(); at += character_size(text[at])) {
    bool is_known = false;
    const auto offer = [&](Token token, size_t length, Score score) {
      Path& best = ending_at[at + length];
      score += ending_at[at].score;
      if (best.last.length == 0 || score > best.score) best = {score, {token, static_cast<uint32_t>(length)}};
      is_known |= length == character_size(text[at]);
    };
    pieces(text.substr(at), offer);
    if (!is_known) offer(unknown, character_size(text[at]), lowest_score - unknown_penalty);
  }
  std::vector<Cut> cuts;
  for (size_t end = text.size(); end != 0; end -= cuts.back().length) cuts.push_back(ending_at[end].last);
  std::ranges::reverse(cuts);
  return cuts;
}

}  // namespace sprat::text
