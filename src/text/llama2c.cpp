// llama2.c's tokenizer.bin: the length of the longest token, then each token's score, length and bytes, all
// little-endian. ExecuTorch's version has the count of tokens and the ids of the two ends before that.
#include <cmath>
#include <cstring>

#include "base/failure.h"
#include "text/formats.h"
#include "text/merge.h"

namespace sprat::text {
namespace {

constexpr Token first_byte_token = 3;

struct ScoredPiece {
  float score;
  std::string_view bytes;
};

template <class T>
T take(std::string_view& file) {
  T value;
  std::memcpy(&value, file.data(), sizeof value);
  file.remove_prefix(sizeof value);
  return value;
}

// The format has no magic number, so a file is of this kind only if all of it parses.
std::vector<ScoredPiece> entries_of(std::string_view file) {
  if (file.size() < 4) return {};
  const auto longest = take<uint32_t>(file);
  std::vector<ScoredPiece> entries;
  while (!file.empty()) {
    if (file.size() < 8 || entries.size() == most_tokens) return {};
    const auto score = take<float>(file);
    const auto length = take<uint32_t>(file);
    if (length == 0 || length > longest || length > file.size() || std::isnan(score)) return {};
    entries.push_back({score, file.substr(0, length)});
    file.remove_prefix(length);
  }
  return entries;
}

class Llama2c final : public Tokenizer::Impl {
 public:
  Llama2c(const std::vector<ScoredPiece>& entries, Token first, Token last) : Impl("llama2c") {
    for (Token token = 0; token < std::ssize(entries); ++token) {
      const auto& [score, bytes] = entries[token];
      const std::optional<char> byte = byte_of_piece(bytes);
      set_piece(token, token == first || token == last ? ""
                       : byte                          ? std::string(1, *byte)
                                                       : std::string(bytes));
      tokens_.add(bytes, token);
      spellings_.emplace_back(bytes);
      scores_.push_back(score);
    }
    require(std::min(first, last) >= 0 && std::max(first, last) < std::ssize(entries),
            "the tokens that begin and end a text, {} and {}, are not among its {}", first, last,
            entries.size());
    begin = first;
    ends = {last};
    drops_first_space = true;
  }

  void encode(std::string_view text, Specials /*specials*/, std::vector<Token>& tokens) const override {
    if (text.empty()) return;
    const size_t first = tokens.size();
    add_character(" ", tokens);
    for (; !text.empty(); text.remove_prefix(character_size(text[0])))
      add_character(text.substr(0, character_size(text[0])), tokens);
    merge_pairs(tokens, first, [&](Token left, Token right) {
      const std::optional<Token> joined = tokens_.find(spellings_[left] + spellings_[right]);
      return joined ? std::optional(Join{-scores_[*joined], *joined}) : std::nullopt;
    });
  }

 private:
  void add_character(std::string_view character, std::vector<Token>& tokens) const {
    if (const std::optional<Token> whole = tokens_.find(character)) return tokens.push_back(*whole);
    for (const unsigned char byte : character) {
      const Token token = first_byte_token + byte;
      if (token >= std::ssize(spellings_) || !byte_of_piece(spellings_[token]))
        fail(Code::unsupported, "the tokenizer has no token for '{}' or its bytes", printable(character));
      tokens.push_back(token);
    }
  }

  Spellings tokens_;
  std::vector<std::string> spellings_;
  std::vector<float> scores_;
};

}  // namespace

std::unique_ptr<Tokenizer::Impl> load_llama2c(std::string_view file) {
  if (std::string_view rest = file; rest.size() > 12) {
    const auto count = take<uint32_t>(rest);
    const auto first = take<Token>(rest);
    const auto last = take<Token>(rest);
    const std::vector<ScoredPiece> entries = entries_of(rest);
    if (!entries.empty() && entries.size() <= count && count <= most_tokens)
      return std::make_unique<Llama2c>(entries, first, last);
  }
  const std::vector<ScoredPiece> entries = entries_of(file);
  return entries.size() > first_byte_token ? std::make_unique<Llama2c>(entries, 1, 2) : nullptr;
}

}  // namespace sprat::text
