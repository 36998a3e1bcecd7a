#include "text/added_tokens.h"

#include <algorithm>

#include "text/unicode.h"

namespace sprat::text {

void AddedTokens::split(std::string_view text, std::string_view quoted, Specials specials,
                        std::vector<Token>& tokens, const Between& between) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const auto [found, length] = spellings_.longest_prefix(text.substr(at));
    const bool is_quoted = found != nullptr && found->special && !quoted.empty() &&
                           quoted.substr(at, length).find('\1') != std::string_view::npos;
    const size_t end = at + (is_quoted ? 1 : std::max<size_t>(length, 1));
    if (found != nullptr && !is_quoted && (!found->special || specials == Specials::as_tokens)) {
      std::string_view before = at > done ? text.substr(done, at - done) : "";
      if (found->takes_space_before) before = trimmed_back(before);
      if (!before.empty()) between(before);
      tokens.push_back(found->token);
      // Space up to `done` is known already.
      done = found->takes_space_after ? text.size() - trimmed_front(text.substr(std::max(end, done))).size()
                                      : end;
    }
    at = end;
  }
  if (done < text.size()) between(text.substr(done));
}

}  // namespace sprat::text
