// Hugging Face's tokenizer.json with a BPE model. A text loses its added tokens, is normalized, loses those
// that are spelled in normal form, and is cut into words, each of which is merged by itself.
#include <numeric>

#include "base/failure.h"
#include "text/added_tokens.h"
#include "text/formats.h"
#include "text/hugging_face_file.h"
#include "text/hugging_face_steps.h"
#include "text/merge.h"

namespace sprat::text {
namespace {

using Json = nlohmann::json;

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

void require_plain_bpe(const Json& model) {
  const std::string type = model.value("type", model.contains("merges") ? "BPE" : "of this file");
  if (type != "BPE")
    fail(Code::unsupported, "the tokenizer model {} is not supported, only BPE", printable(type));
  for (const char* option : {"dropout", "continuing_subword_prefix", "end_of_word_suffix"}) {
    const Json& value = member(model, option);
    const bool unset = value.is_string() ? value.get<std::string>().empty() : value.is_null() || value == 0;
    if (!unset) fail(Code::unsupported, "BPE's {} is not supported", option);
  }
}

int64_t id_of(const Json& number) {
  require(number.is_number_integer(), "a token's id is no whole number");
  return number;
}

class HuggingFace final : public Tokenizer::Impl {
 public:
  explicit HuggingFace(const HuggingFaceFile& parsed) : Impl("huggingface") {
    const Json& file = parsed.tree;
    const Json& model = file.at("model");
    require_plain_bpe(model);
    normalizers_ = normalizers_of(member(file, "normalizer"));
    pre_tokenizers_ = pre_tokenizers_of(member(file, "pre_tokenizer"));
    const Decoder decoder = decoder_of(member(file, "decoder"));
    drops_first_space = decoder.drops_first_space;
    require(model.at("vocab").is_object(), "the vocabulary is no table of tokens");
    pieces.reserve(std::min(parsed.ids.size(), most_tokens));
    for (size_t i = 0; i < parsed.ids.size(); ++i) {
      set_piece(parsed.ids[i], decoded(decoder, parsed.spellings[i]));
      vocabulary_.add(parsed.spellings[i], static_cast<Token>(parsed.ids[i]));
      if (known(parsed.spellings[i]) != parsed.ids[i])
        fail(Code::invalid_model, "the token '{}' has two ids", printable(parsed.spellings[i]));
    }
    require(model.at("merges").is_array(), "the merges are no list");
    read_merges(parsed.merges);
    read_unknowns(model);
    takes_whole_words_ = member(model, "ignore_merges") == true;
    for (const Json& added : member(file, "added_tokens")) read_added_token(added, decoder);
    for (const int64_t id : prefix_of(member(file, "post_processor"))) {
      require(id >= 0 && id < std::ssize(pieces), "the post-processor adds token {}, which does not exist",
              id);
      prefix.push_back(static_cast<Token>(id));
    }
    if (!prefix.empty()) begin = prefix[0];
  }

  void encode(std::string_view text, Specials specials, std::vector<Token>& tokens) const override {
    added_.split(text, specials, tokens, [&](std::string_view raw) {
      const std::string normal = normalize(raw);
      added_in_normal_form_.split(normal, specials, tokens, [&](std::string_view plain) {
        const bool first = raw.data() == text.data() && plain.data() == normal.data();
        for (const std::string& word : words_of(plain, first)) encode_word(word, tokens);
      });
    });
  }

 private:
  static std::string decoded(const Decoder& decoder, std::string_view spelling) {
    std::string bytes(spelling);
    for (const auto& step : decoder.steps) {
      bytes = step(bytes);
      require_modest_growth(spelling.size(), bytes.size());
    }
    return bytes;
  }

  Token known(std::string_view spelling) const {
    const std::optional<Token> token = vocabulary_.find(spelling);
    if (!token)
      fail(Code::invalid_model, "the token '{}' is used, but not in the vocabulary", printable(spelling));
    return *token;
  }

  void read_merges(const StringList& spellings) {
    if (spellings.size() / 2 > INT32_MAX) fail(Code::limit_exceeded, "there are too many merges");
    std::vector<MergeTable::Merge> merges;
    merges.reserve(spellings.size() / 2);
    for (size_t i = 0; i < spellings.size(); i += 2) {
      merges.push_back({known(spellings[i]), known(spellings[i + 1]), known(spellings.joined(i, i + 1)),
                        static_cast<int32_t>(i / 2)});
    }
    merges_ = MergeTable(merges, pieces.size());
  }

  void read_unknowns(const Json& model) {
    if (const Json& unknown = member(model, "unk_token"); !unknown.is_null()) unknown_ = unknown;
    fuses_unknowns_ = member(model, "fuse_unk") == true;
    if (member(model, "byte_fallback") != true) return;
    for (int byte = 0; byte < 256; ++byte)
      byte_tokens_[byte] = vocabulary_.find(fmt::format("<0x{:02X}>", byte));
  }

  void read_added_token(const Json& added, const Decoder& decoder) {
    const std::string spelling = added.at("content");
    if (added.value("single_word", false))
      fail(Code::unsupported, "added token '{}' has single_word, which is not supported",
           printable(spelling));
    const bool special = added.value("special", false);
    const int64_t id = vocabulary_.find(spelling) ? known(spelling) : id_of(added.at("id"));
    const bool in_normal_form = added.value("normalized", !special);
    const std::string sought = in_normal_form ? normalize(spelling) : spelling;
    set_piece(id, special ? "" : decoded(decoder, sought));
    const AddedToken token = {static_cast<Token>(id), special, added.value("lstrip", false),
                              added.value("rstrip", false)};
    if (special) special_tokens[spelling] = token.token;
    (in_normal_form ? added_in_normal_form_ : added_).add(sought, token);
  }

  std::string normalize(std::string_view raw) const {
    std::string text(raw);
    for (const Normalizer& step : normalizers_) {
      text = step(text);
      require_modest_growth(raw.size(), text.size());
    }
    return text;
  }

  Words words_of(std::string_view text, bool first) const {
    Words words = {std::string(text)};
    for (const PreTokenizer& step : pre_tokenizers_) {
      Words finer;
      for (size_t i = 0; i < words.size(); ++i) {
        if (!words[i].empty()) {
          step(words[i], first && i == 0, finer);
        } else if (i == 0) {
          finer.emplace_back();
        }
      }
      words = std::move(finer);
      size_t bytes = 0;
      for (const std::string& word : words) bytes += word.size();
      require_modest_growth(text.size(), bytes);
    }
    return words;
  }

  void encode_word(std::string_view word, std::vector<Token>& tokens) const {
    if (takes_whole_words_ && !word.empty()) {
      if (const std::optional<Token> whole = vocabulary_.find(word)) return tokens.push_back(*whole);
    }
    const size_t first = tokens.size();
    // As in the library, an unknown token waits for the next known character, even past bytes.
    bool waiting = false;
    const auto add_unknown = [&] {
      if (std::exchange(waiting, false)) tokens.push_back(known(unknown_.value_or("")));
    };
    for (; !word.empty(); word.remove_prefix(character_size(word[0]))) {
      const std::string_view character = word.substr(0, character_size(word[0]));
      if (const std::optional<Token> token = vocabulary_.find(character)) {
        add_unknown();
        tokens.push_back(*token);
      } else if (std::ranges::all_of(character,
                                     [&](unsigned char byte) { return byte_tokens_[byte].has_value(); })) {
        for (const unsigned char byte : character) tokens.push_back(byte_tokens_[byte].value_or(0));
      } else if (unknown_) {
        if (!fuses_unknowns_) add_unknown();
        waiting = true;
      }
    }
    add_unknown();
    merge_pairs(tokens, first, [&](Token left, Token right) { return merges_.find(left, right); });
  }

  AddedTokens added_;
  std::vector<Normalizer> normalizers_;
  AddedTokens added_in_normal_form_;
  std::vector<PreTokenizer> pre_tokenizers_;
  Spellings vocabulary_;
  MergeTable merges_;
  std::optional<Token> byte_tokens_[256];
  std::optional<std::string> unknown_;
  bool fuses_unknowns_ = false;
  bool takes_whole_words_ = false;
};

}  // namespace

std::unique_ptr<Tokenizer::Impl> load_hugging_face(std::string_view file) {
  const size_t start = file.find_first_not_of(" \t\r\n");
  // A binary file may start with a brace too, but has zero bytes.
  if (start == std::string_view::npos || file[start] != '{' || file.substr(0, 16).find('\0') < 16)
    return nullptr;
  try {
    const HuggingFaceFile parsed(file);
    if (parsed.tree.contains("model")) return std::make_unique<HuggingFace>(parsed);
    if (parsed.tree.contains("config") && parsed.tree.contains("vocab"))
      fail(Code::unsupported, "Tekken's format is not supported. Use the model's tokenizer.json");
  } catch (const Json::exception& error) {
    fail(Code::invalid_model, "this tokenizer.json is cut off or damaged: {}", printable(error.what()));
  }
  fail(Code::unknown_format, "this JSON has no tokenizer model. The file to give is called tokenizer.json");
}

}  // namespace sprat::text
