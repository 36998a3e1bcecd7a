// Hugging Face's tokenizer.json with a BPE model. A text loses its added tokens, is normalized, loses those
// that are spelled in normal form, and is cut into words, each of which is merged by itself.
#include <nlohmann/json.hpp>

#include "base/failure.h"
#include "text/added_tokens.h"
#include "text/formats.h"
#include "text/hugging_face_steps.h"
#include "text/merge.h"

namespace sprat::text {
namespace {

using Json = nlohmann::json;

uint64_t pair_of(Token left, Token right) {
  return static_cast<uint64_t>(left) << 32 | static_cast<uint32_t>(right);
}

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
  explicit HuggingFace(const Json& file) : Impl("huggingface") {
    const Json& model = file.at("model");
    require_plain_bpe(model);
    normalizers_ = normalizers_of(member(file, "normalizer"));
    pre_tokenizers_ = pre_tokenizers_of(member(file, "pre_tokenizer"));
    const Decoder decoder = decoder_of(member(file, "decoder"));
    drops_first_space = decoder.drops_first_space;
    require(model.at("vocab").is_object(), "the vocabulary is no table of tokens");
    for (const auto& [spelling, id] : model.at("vocab").items()) {
      set_piece(id_of(id), decoded(decoder, spelling));
      vocabulary_.add(spelling, id);
    }
    read_merges(model.at("merges"));
    read_unknowns(model);
    takes_whole_words_ = member(model, "ignore_merges") == true;
    for (const Json& added : member(file, "added_tokens")) read_added_token(added, decoder);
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
  static std::string decoded(const Decoder& decoder, const std::string& spelling) {
    std::string bytes = spelling;
    for (const auto& step : decoder.steps) {
      bytes = step(bytes);
      require_modest_growth(spelling.size(), bytes.size());
    }
    return bytes;
  }

  Token known(const std::string& spelling) const {
    const std::optional<Token> token = vocabulary_.find(spelling);
    if (!token)
      fail(Code::invalid_model, "the token '{}' is used, but not in the vocabulary", printable(spelling));
    return *token;
  }

  // A merge is a pair of spellings or, in older files, the two with a space between.
  void read_merges(const Json& merges) {
    joins_.reserve(merges.size());
    double rank = 0;
    for (const Json& merge : merges) {
      std::string left = merge.is_string() ? merge : merge.at(0);
      const size_t space = left.find(' ');
      require(!merge.is_string() || space != std::string::npos, "merge {} is no pair", rank);
      const std::string right = merge.is_string() ? left.substr(space + 1) : merge.at(1).get<std::string>();
      if (merge.is_string()) left.resize(space);
      joins_[pair_of(known(left), known(right))] = {rank++, known(left + right)};
    }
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
    merge_pairs(tokens, first, [&](Token left, Token right) {
      const auto found = joins_.find(pair_of(left, right));
      return found == joins_.end() ? std::nullopt : std::optional(found->second);
    });
  }

  AddedTokens added_;
  std::vector<Normalizer> normalizers_;
  AddedTokens added_in_normal_form_;
  std::vector<PreTokenizer> pre_tokenizers_;
  Spellings vocabulary_;
  std::unordered_map<uint64_t, Join> joins_;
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
    const Json parsed = Json::parse(file);
    if (parsed.contains("model")) return std::make_unique<HuggingFace>(parsed);
    if (parsed.contains("config") && parsed.contains("vocab"))
      fail(Code::unsupported, "Tekken's format is not supported. Use the model's tokenizer.json");
  } catch (const Json::exception& error) {
    fail(Code::invalid_model, "this tokenizer.json is cut off or damaged: {}", printable(error.what()));
  }
  fail(Code::unknown_format, "this JSON has no tokenizer model. The file to give is called tokenizer.json");
}

}  // namespace sprat::text
