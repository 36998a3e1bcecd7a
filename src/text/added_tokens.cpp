#include "text/added_tokens.h"

#include "base/failure.h"
#include "text/unicode.h"

namespace sprat::text {
namespace {

// Searching takes the length of the text times this at worst.
constexpr size_t longest_spelling = 1024;

size_t edge(size_t node, char byte) { return node * 256 + static_cast<unsigned char>(byte); }

}  // namespace

void AddedTokens::add(std::string_view spelling, const AddedToken& token) {
  if (spelling.size() > longest_spelling) {
    fail(Code::limit_exceeded, "added token {} is longer than {} bytes", token.token, longest_spelling);
  }
  size_t node = 0;
  for (const char byte : spelling)
    node = edges_.try_emplace(edge(node, byte), edges_.size() + 1).first->second;
  ends_.try_emplace(node, token);
}

void AddedTokens::split(std::string_view text, Specials specials, std::vector<Token>& tokens,
                        const std::function<void(std::string_view)>& between) const {
  size_t done = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* found = nullptr;
    size_t end = at + 1;
    for (size_t node = 0, next = at; next < text.size();) {
      const auto step = edges_.find(edge(node, text[next++]));
      if (step == edges_.end()) break;
      node = step->second;
      if (const auto ending = ends_.find(node); ending != ends_.end()) {
        found = &ending->second;
        end = next;
      }
    }
    if (found != nullptr && (!found->special || specials == Specials::as_tokens)) {
      std::string_view before = at > done ? text.substr(done, at - done) : "";
      if (found->takes_space_before) before = trimmed_back(before);
      if (!before.empty()) between(before);
      tokens.push_back(found->token);
      done = found->takes_space_after ? text.size() - trimmed_front(text.substr(end)).size() : end;
    }
    at = end;
  }
  if (done < text.size()) between(text.substr(done));
}

}  // namespace sprat::text
