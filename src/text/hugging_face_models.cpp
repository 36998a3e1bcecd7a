#include "text/hugging_face_models.h"

#include <cmath>
#include <numeric>

#include "base/failure.h"
#include "text/best_path.h"
#include "text/merge.h"
#include "text/side_files.h"

namespace sprat::text {
namespace {

using Json = nlohmann::json;
using ByteTokens = std::array<std::optional<Token>, 256>;

// Looking pieces up at every place takes the length of a word times this at worst.
constexpr size_t longest_piece = 1024;

bool is_barred(Token token, WordModel::Barred barred) {
  return static_cast<size_t>(token) < barred.size() && barred[token] != 0;
}

std::optional<Token> allowed(const Spellings& vocabulary, std::string_view spelling,
                             WordModel::Barred barred) {
  const std::optional<Token> token = vocabulary.find(spelling);
  return token && is_barred(*token, barred) ? std::nullopt : token;
}

Token known(const Spellings& vocabulary, std::string_view spelling) {
  const std::optional<Token> token = vocabulary.find(spelling);
  if (!token)
    fail(Code::invalid_model, "the token '{}' is used, but not in the vocabulary", printable(spelling));
  return *token;
}

size_t longest_of(const StringList& spellings) {
  size_t longest = 0;
  for (size_t i = 0; i < spellings.size(); ++i) longest = std::max(longest, spellings[i].size());
  if (longest > longest_piece) fail(Code::limit_exceeded, "a token is over {} bytes long", longest_piece);
  return longest;
}

ByteTokens byte_tokens_of(const Json& model, const Spellings& vocabulary) {
  ByteTokens tokens;
  for (int byte = 0; byte < 256 && member(model, "byte_fallback") == true; ++byte)
    tokens[byte] = vocabulary.find(fmt::format("<0x{:02X}>", byte));
  return tokens;
}

// Appends nothing unless every byte has a token.
bool add_bytes(std::string_view text, const ByteTokens& bytes, std::vector<Token>& tokens) {
  if (!std::ranges::all_of(text, [&](unsigned char byte) { return bytes[byte].has_value(); })) return false;
  for (const unsigned char byte : text) tokens.push_back(bytes[byte].value_or(0));
  return true;
}

// The merges by their left token, and those of one by their right token.
class MergeTable {
 public:
  struct Merge {
    Token left;
    Token right;
    Token joined;
    int32_t rank;
  };

  MergeTable() = default;
  MergeTable(const std::vector<Merge>& merges, size_t tokens) : merges_(merges.size()), starts_(tokens + 1) {
    for (const Merge& merge : merges) ++starts_[merge.left];
    std::inclusive_scan(starts_.begin(), starts_.end(), starts_.begin());
    for (const Merge& merge : merges) merges_[--starts_[merge.left]] = merge;
    // Of two merges of one pair, the later counts.
    const auto order = [](const Merge& merge) { return std::pair(merge.right, -merge.rank); };
    for (size_t left = 0; left < tokens; ++left)
      std::ranges::sort(merges_.begin() + starts_[left], merges_.begin() + starts_[left + 1], {}, order);
  }

  std::optional<Join> find(Token left, Token right) const {
    const std::span merges(merges_.begin() + starts_[left], merges_.begin() + starts_[left + 1]);
    const auto found = std::ranges::lower_bound(merges, right, {}, &Merge::right);
    if (found == merges.end() || found->right != right) return std::nullopt;
    return Join{static_cast<double>(found->rank), found->joined};
  }

 private:
  std::vector<Merge> merges_;
  std::vector<int32_t> starts_;
};

class Bpe final : public WordModel {
 public:
  Bpe(const HuggingFaceFile& file, const Json& model, const Spellings& vocabulary, size_t tokens)
      : vocabulary_(vocabulary),
        byte_tokens_(byte_tokens_of(model, vocabulary)),
        fuses_unknowns_(member(model, "fuse_unk") == true),
        takes_whole_words_(member(model, "ignore_merges") == true) {
    for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
      const Json& value = member(model, option);
      const bool unset = value.is_string() ? value.get<std::string>().empty() : value.is_null() || value == 0;
      if (!unset) fail(Code::unsupported, "BPE's {} is not supported", option);
    }
    require(model.at("merges").is_array(), "the merges are no list");
    const StringList& spellings = file.merges;
    if (spellings.size() / 2 > INT32_MAX) fail(Code::limit_exceeded, "there are too many merges");
    std::vector<MergeTable::Merge> merges;
    merges.reserve(spellings.size() / 2);
    for (size_t i = 0; i < spellings.size(); i += 2) {
      merges.push_back({known(vocabulary, spellings[i]), known(vocabulary, spellings[i + 1]),
                        known(vocabulary, spellings.joined(i, i + 1)), static_cast<int32_t>(i / 2)});
    }
    merges_ = MergeTable(merges, tokens);
    if (const Json& unknown = member(model, "unk_token"); !unknown.is_null()) unknown_ = unknown;
  }

  void encode(std::string_view word, Barred barred, std::vector<Token>& tokens) const override {
    if (takes_whole_words_) {
      if (const std::optional<Token> whole = allowed(vocabulary_, word, barred))
        return tokens.push_back(*whole);
    }
    const size_t first = tokens.size();
    // As in the library, an unknown token waits for the next known character, even past bytes.
    bool waiting = false;
    const auto add_unknown = [&] {
      if (std::exchange(waiting, false)) tokens.push_back(known(vocabulary_, unknown_.value_or("")));
    };
    for (; !word.empty(); word.remove_prefix(character_size(word[0]))) {
      const std::string_view character = word.substr(0, character_size(word[0]));
      if (const std::optional<Token> token = allowed(vocabulary_, character, barred)) {
        add_unknown();
        tokens.push_back(*token);
      } else if (!add_bytes(character, byte_tokens_, tokens) && unknown_) {
        if (!fuses_unknowns_) add_unknown();
        waiting = true;
      }
    }
    add_unknown();
    merge_pairs(tokens, first, [&](Token left, Token right) {
      const std::optional<Join> join = merges_.find(left, right);
      return join && is_barred(join->token, barred) ? std::nullopt : join;
    });
  }

 private:
  const Spellings& vocabulary_;
  MergeTable merges_;
  ByteTokens byte_tokens_;
  std::optional<std::string> unknown_;
  bool fuses_unknowns_;
  bool takes_whole_words_;
};

// Takes the longest piece each time. If none fits, the whole word is unknown.
class WordPiece final : public WordModel {
 public:
  WordPiece(const HuggingFaceFile& file, const Json& model, const Spellings& vocabulary)
      : vocabulary_(vocabulary),
        unknown_(model.value("unk_token", "[UNK]")),
        prefix_(model.value("continuing_subword_prefix", "##")),
        longest_(longest_of(file.spellings)) {
    if (const Json& most = member(model, "max_input_chars_per_word"); most.is_number_unsigned())
      most_characters_ = most;
    if (prefix_.size() > longest_piece) fail(Code::limit_exceeded, "WordPiece's prefix is too long");
  }

  void encode(std::string_view word, Barred barred, std::vector<Token>& tokens) const override {
    const size_t first = tokens.size();
    bool fits = count_characters(word) <= most_characters_;
    for (size_t at = 0; fits && at < word.size();) {
      const size_t lead = at == 0 ? 0 : prefix_.size();
      std::string piece = prefix_.substr(0, lead).append(word.substr(at, longest_));
      std::optional<Token> token;
      // No spelling ends inside a character.
      while (piece.size() > lead && !(token = allowed(vocabulary_, piece, barred))) piece.pop_back();
      fits = token.has_value();
      tokens.push_back(token.value_or(0));
      at += piece.size() - lead;
    }
    if (fits) return;
    tokens.resize(first);
    tokens.push_back(known(vocabulary_, unknown_));
  }

 private:
  const Spellings& vocabulary_;
  std::string unknown_;
  std::string prefix_;
  size_t longest_;
  uint64_t most_characters_ = 100;
};

class Unigram final : public WordModel {
 public:
  Unigram(const HuggingFaceFile& file, const Json& model, const Spellings& vocabulary)
      : vocabulary_(vocabulary),
        scores_(file.scores),
        byte_tokens_(byte_tokens_of(model, vocabulary)),
        longest_(longest_of(file.spellings)) {
    for (const double score : scores_) lowest_score_ = std::min(lowest_score_, score);
    const Json& unknown = member(model, "unk_id");
    if (unknown.is_null()) return;
    require(unknown.is_number_unsigned() && unknown < scores_.size(), "the unknown token does not exist");
    unknown_ = unknown;
  }

  void encode(std::string_view word, Barred barred, std::vector<Token>& tokens) const override {
    const std::vector<Cut> cuts =
        best_path(word, unknown_, lowest_score_, [&](std::string_view rest, const auto& offer) {
          for (size_t length = 0; length < std::min(rest.size(), longest_);) {
            length += character_size(rest[length]);
            if (const std::optional<Token> token = allowed(vocabulary_, rest.substr(0, length), barred))
              offer(*token, length, scores_[*token]);
          }
        });
    for (auto cut = cuts.begin(); cut != cuts.end();) {
      // A run of unknown characters is one token.
      Cut run = *cut++;
      while (run.token == unknown_ && cut != cuts.end() && cut->token == unknown_)
        run.length += cut++->length;
      const std::string_view spelling = word.substr(0, run.length);
      word.remove_prefix(run.length);
      if (run.token == unknown_) {
        const std::optional<Token> whole = allowed(vocabulary_, spelling, barred);
        if (!whole && add_bytes(spelling, byte_tokens_, tokens)) continue;
        run.token = whole.value_or(unknown_);
      }
      if (run.token < 0)
        fail(Code::invalid_input, "the tokenizer has no token for '{}'", printable(spelling));
      tokens.push_back(run.token);
    }
  }

 private:
  const Spellings& vocabulary_;
  std::vector<double> scores_;
  ByteTokens byte_tokens_;
  size_t longest_;
  double lowest_score_ = INFINITY;
  Token unknown_ = -1;
};

}  // namespace

std::unique_ptr<WordModel> word_model_of(const HuggingFaceFile& file, const Spellings& vocabulary,
                                         size_t tokens) {
  const Json& model = file.tree.at("model");
  const bool is_scored = model.at("vocab").is_array();
  // Old files do not name the type.
  const std::string type =
      model.value("type", model.contains("merges")                      ? "BPE"
                          : is_scored                                   ? "Unigram"
                          : model.contains("continuing_subword_prefix") ? "WordPiece"
                                                                        : "of this file");
  if (type != "BPE" && type != "WordPiece" && type != "Unigram") {
    fail(Code::unsupported, "the tokenizer model {} is not supported, only BPE, WordPiece and Unigram",
         printable(type));
  }
  if (type == "Unigram") {
    require(is_scored, "the vocabulary is no list of tokens with scores");
    return std::make_unique<Unigram>(file, model, vocabulary);
  }
  require(model.at("vocab").is_object(), "the vocabulary is no table of tokens");
  if (type == "BPE") return std::make_unique<Bpe>(file, model, vocabulary, tokens);
  return std::make_unique<WordPiece>(file, model, vocabulary);
}

}  // namespace sprat::text
