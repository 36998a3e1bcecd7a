// SentencePiece's `.model`. A text is normalized as a whole, with a mark for each space, and then cut into
// pieces by merging pairs or by the unigram model's best path. Text never spells a control token.
#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "text/best_path.h"
#include "text/character_map.h"
#include "text/formats.h"
#include "text/merge.h"
#include "text/sentencepiece_file.h"
#include "text/trie.h"

namespace sprat::text {
namespace {

class SentencePiece final : public Tokenizer::Impl {
 public:
  explicit SentencePiece(const SentencePieceFile& file)
      : Impl("sentencepiece"),
        is_unigram_(file.algorithm == SentencePieceFile::Algorithm::unigram),
        byte_fallback_(file.byte_fallback),
        spacing_(file.spacing),
        rules_(file.character_map) {
    std::ranges::fill(byte_tokens_, none);
    for (const SentencePieceFile::Piece& piece : file.pieces) add_piece(piece);
    require(unknown_ != none, "the model has no token for what is unknown");
    require(!byte_fallback_ || std::ranges::count(byte_tokens_, none) == 0, "some bytes have no token");
    if (const auto found = special_tokens.find(file.begin); found != special_tokens.end())
      begin = found->second;
    if (const auto found = special_tokens.find(file.end); found != special_tokens.end())
      ends = {found->second};
    drops_first_space = spacing_.adds_space && !spacing_.adds_it_last;
  }

  void encode(std::string_view text, Specials /*specials*/, std::vector<Token>& tokens) const override {
    const std::string normal = normalize(text);
    std::string_view rest = normal;
    Token previous = none;
    for (const auto [token, length] : is_unigram_ ? likeliest(normal) : merged(normal)) {
      if (token == unknown_ && byte_fallback_) {
        for (const unsigned char byte : rest.substr(0, length)) tokens.push_back(byte_tokens_[byte]);
      } else if (token != unknown_ || previous != unknown_) {
        tokens.push_back(token);
      }
      rest.remove_prefix(length);
      previous = token;
    }
  }

 private:
  using Kind = SentencePieceFile::Kind;
  static constexpr Token none = -1;
  static constexpr std::string_view space_mark = "\xe2\x96\x81";

  struct Facts {
    std::string spelling;
    float score;
    Kind kind;
  };

  void add_piece(const SentencePieceFile::Piece& piece) {
    const auto token = static_cast<Token>(facts_.size());
    facts_.push_back({std::string(piece.spelling), piece.score, piece.kind});
    if (piece.kind == Kind::unknown || piece.kind == Kind::control) {
      set_piece(token, "");
      special_tokens.emplace(piece.spelling, token);
      if (piece.kind == Kind::unknown) unknown_ = token;
    } else if (piece.kind == Kind::byte) {
      const std::optional<char> byte = byte_of_piece(piece.spelling);
      if (!byte) fail(Code::invalid_model, "the piece '{}' is no byte", printable(piece.spelling));
      set_piece(token, std::string(1, *byte));
      byte_tokens_[static_cast<unsigned char>(*byte)] = token;
    } else {
      set_piece(token, replaced(piece.spelling, space_mark, " "));
      if (!is_unigram_) mergeable_.add(piece.spelling, token);
      if (is_unigram_ && piece.kind != Kind::unused) on_paths_.add(piece.spelling, token);
      if (piece.kind == Kind::user_defined) user_defined_.add(piece.spelling, token);
      if (piece.kind == Kind::normal) lowest_score_ = std::min(lowest_score_, piece.score);
    }
  }

  // Takes a user's piece, the text of a rule or a character from the front, and returns its normal form.
  std::string_view take_normalized(std::string_view& text) const {
    const size_t kept = user_defined_.longest_prefix(text).length;
    CharacterMap::Rule rule =
        kept != 0 ? CharacterMap::Rule{kept, text.substr(0, kept)} : rules_.rule_for(text);
    if (rule.length == 0) rule = {character_size(text[0]), text.substr(0, character_size(text[0]))};
    text.remove_prefix(rule.length);
    return rule.replacement;
  }

  std::string normalize(std::string_view text) const {
    for (std::string_view rest = text; spacing_.squeezes && !rest.empty() && take_normalized(rest) == " ";)
      text = rest;
    if (text.empty()) return {};
    const size_t size = text.size();
    std::string normal = spacing_.adds_space && !spacing_.adds_it_last ? " " : "";
    for (bool after_space = true; !text.empty();) {
      std::string_view part = take_normalized(text);
      while (spacing_.squeezes && after_space && part.starts_with(' ')) part.remove_prefix(1);
      if (!part.empty()) after_space = part.ends_with(' ');
      normal += part;
      require_modest_growth(size, normal.size());
    }
    const std::string_view space = spacing_.marks ? space_mark : " ";
    normal = replaced(normal, " ", space);
    while (spacing_.squeezes && normal.ends_with(space)) normal.resize(normal.size() - space.size());
    if (spacing_.adds_space && spacing_.adds_it_last) normal += space;
    if (normal.size() > INT32_MAX / 2) fail(Code::limit_exceeded, "a text of {} bytes is too long", size);
    return normal;
  }

  std::vector<Cut> merged(std::string_view text) const {
    // A character that is no piece can still be part of one, so it gets a number after the real ones.
    std::vector<std::string_view> strangers;
    const auto is_real = [&](Token token) { return token < std::ssize(facts_); };
    const auto spelling = [&](Token token) {
      return is_real(token) ? std::string_view(facts_[token].spelling) : strangers[token - facts_.size()];
    };
    const auto is = [&](Token token, Kind kind) { return is_real(token) && facts_[token].kind == kind; };
    std::vector<Token> tokens;
    while (!text.empty()) {
      const std::string_view unit =
          text.substr(0, std::max(user_defined_.longest_prefix(text).length, character_size(text[0])));
      const std::optional<Token> token = mergeable_.find(unit);
      tokens.push_back(token.value_or(static_cast<Token>(facts_.size() + strangers.size())));
      if (!token) strangers.push_back(unit);
      text.remove_prefix(unit.size());
    }

    // Merging goes through unused pieces, and those that remain fall apart again.
    std::unordered_map<Token, std::pair<Token, Token>> halves;
    merge_pairs(tokens, 0, [&](Token left, Token right) -> std::optional<Join> {
      if (is(left, Kind::user_defined) || is(right, Kind::user_defined)) return std::nullopt;
      const std::optional<Token> joined =
          mergeable_.find(std::string(spelling(left)).append(spelling(right)));
      if (!joined) return std::nullopt;
      if (is(*joined, Kind::unused)) halves[*joined] = {left, right};
      return Join{-facts_[*joined].score, *joined};
    });
    std::vector<Cut> cuts;
    for (std::ranges::reverse(tokens); !tokens.empty();) {
      const Token token = tokens.back();
      tokens.pop_back();
      if (const auto found = halves.find(token); found != halves.end()) {
        tokens.insert(tokens.end(), {found->second.second, found->second.first});
      } else {
        const bool is_known = is_real(token) && !is(token, Kind::unused);
        cuts.push_back({is_known ? token : unknown_, static_cast<uint32_t>(spelling(token).size())});
      }
    }
    return cuts;
  }

  std::vector<Cut> likeliest(std::string_view text) const {
    constexpr float user_bonus = 0.1F;  // For each further byte. Other scores are negative.
    return best_path(text, unknown_, lowest_score_, [&](std::string_view rest, const auto& offer) {
      on_paths_.for_prefixes(rest, [&](Trie<Token>::Match match) {
        const Facts& piece = facts_[*match.entry];
        offer(*match.entry, match.length,
              piece.kind == Kind::user_defined ? user_bonus * static_cast<float>(match.length - 1)
                                               : piece.score);
      });
    });
  }

  bool is_unigram_;
  bool byte_fallback_;
  SentencePieceFile::Spacing spacing_;
  CharacterMap rules_;
  std::vector<Facts> facts_;
  Spellings mergeable_;
  Trie<Token> on_paths_;
  Trie<Token> user_defined_;
  Token unknown_ = none;
  Token byte_tokens_[256] = {};
  float lowest_score_ = INFINITY;
};

}  // namespace

// It starts with its first piece: field 1 and a short length, and inside that field 1 again.
std::unique_ptr<Tokenizer::Impl> load_sentencepiece(std::string_view file) {
  if (file.size() < 4 || file[0] != '\n' || file[2] != '\n' || file[3] + 2 > file[1]) return nullptr;
  return std::make_unique<SentencePiece>(SentencePieceFile::parse(file));
}

}  // namespace sprat::text
