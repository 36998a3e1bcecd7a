// Hugging Face's tokenizer.json. A text loses its added tokens, is normalized, loses those that are spelled
// in normal form, and is cut into words, each of which the model encodes by itself.
#include "base/failure.h"
#include "text/added_tokens.h"
#include "text/formats.h"
#include "text/hugging_face_models.h"
#include "text/hugging_face_steps.h"

namespace sprat::text {
namespace {

using Json = nlohmann::json;

int64_t id_of(const Json& number) {
  require(number.is_number_integer(), "a token's id is no whole number");
  return number;
}

class HuggingFace final : public Tokenizer::Impl {
 public:
  explicit HuggingFace(const HuggingFaceFile& parsed) : Impl("huggingface") {
    const Json& file = parsed.tree;
    normalizers_ = normalizers_of(member(file, "normalizer"));
    pre_tokenizers_ = pre_tokenizers_of(member(file, "pre_tokenizer"));
    const Decoder decoder = decoder_of(member(file, "decoder"));
    drops_first_space = decoder.drops_first_space;
    read_vocabulary(parsed, decoder);
    model_ = word_model_of(parsed, vocabulary_, pieces.size());
    for (const Json& added : member(file, "added_tokens")) read_added_token(added, decoder);
    is_special_.resize(pieces.size());
    for (const auto& [spelling, token] : special_tokens) is_special_[token] = 1;
    framing = framing_of(file, pieces.size());
    // What comes after a text would end a prompt that is to be continued.
    for (const Framing::Part& part : framing->single) {
      if (part.kind != Framing::Part::Kind::token) break;
      prefix.push_back(part.token);
    }
    if (!prefix.empty()) begin = prefix[0];
  }

  void encode(std::string_view text, Specials specials, std::vector<Token>& tokens) const override {
    added_.split(text, specials, tokens, [&](std::string_view raw) {
      encode_stretch(raw, raw.data() == text.data(), specials, specials, tokens);
    });
  }

  void encode_marked(const MarkedText& text, std::vector<Token>& tokens) const override {
    added_.split(text, tokens, [&](std::string_view raw) {
      const bool first = raw.data() == text.bytes.data();
      const MarkedText stretch = text.part(raw);
      if (!quotes_normal_special(stretch))
        return encode_stretch(raw, first, Specials::as_tokens, Specials::as_text, tokens);
      for (size_t at = 0, end = 0; at < raw.size(); at = end) {
        const bool is_quoted = stretch.quoted[at] != 0;
        end = std::min(stretch.quoted.find(is_quoted ? '\0' : '\1', at), raw.size());
        encode_stretch(raw.substr(at, end - at), first && at == 0,
                       is_quoted ? Specials::as_text : Specials::as_tokens, Specials::as_text, tokens);
      }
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

  // A Unigram vocabulary may repeat a spelling, and then the last counts.
  void read_vocabulary(const HuggingFaceFile& parsed, const Decoder& decoder) {
    pieces.reserve(std::min(parsed.ids.size(), most_tokens));
    for (size_t i = parsed.ids.size(); i-- > 0;) {
      const std::string_view spelling = parsed.spellings[i];
      set_piece(parsed.ids[i], decoded(decoder, spelling));
      const auto token = static_cast<Token>(parsed.ids[i]);
      if (decoder.keeps_first_spelling && !pieces[token].starts_with(' ')) opening_pieces[token] = spelling;
      vocabulary_.add(spelling, token);
      if (parsed.scores.empty() && vocabulary_.find(spelling) != token)
        fail(Code::invalid_model, "the token '{}' has two ids", printable(spelling));
    }
  }

  void read_added_token(const Json& added, const Decoder& decoder) {
    const std::string spelling = added.at("content");
    if (added.value("single_word", false))
      fail(Code::unsupported, "added token '{}' has single_word, which is not supported",
           printable(spelling));
    const bool special = added.value("special", false);
    const std::optional<Token> listed = vocabulary_.find(spelling);
    const int64_t id = listed ? *listed : id_of(added.at("id"));
    const bool in_normal_form = added.value("normalized", !special);
    const std::string sought = in_normal_form ? normalize(spelling) : spelling;
    set_piece(id, special ? "" : decoded(decoder, sought));
    const AddedToken token = {static_cast<Token>(id), special, added.value("lstrip", false),
                              added.value("rstrip", false)};
    if (special) special_tokens[spelling] = token.token;
    has_normal_specials_ |= special && in_normal_form;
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

  // Text between two added tokens. Special ones may be spelled in normal form, or be pieces of the model.
  void encode_stretch(std::string_view raw, bool first, Specials in_normal_form, Specials in_words,
                      std::vector<Token>& tokens) const {
    const WordModel::Barred barred = in_words == Specials::as_text ? is_special_ : WordModel::Barred();
    const std::string normal = normalize(raw);
    added_in_normal_form_.split(normal, in_normal_form, tokens, [&](std::string_view plain) {
      for (const std::string& word : words_of(plain, first && plain.data() == normal.data())) {
        if (!word.empty()) model_->encode(word, barred, tokens);
      }
    });
  }

  // Normalizing loses the marks. So this looks whether the special tokens change once what is quoted is
  // struck out.
  bool quotes_normal_special(const MarkedText& text) const {
    if (!has_normal_specials_) return false;
    const auto specials_in = [&](std::string_view raw) {
      std::vector<Token> found;
      added_in_normal_form_.split(normalize(raw), Specials::as_tokens, found, [](std::string_view) {});
      std::erase_if(found, [&](Token token) { return is_special_[token] == 0; });
      return found;
    };
    std::string struck = text.bytes;
    for (size_t i = 0; i < struck.size(); ++i) {
      if (text.quoted[i] != 0 && struck[i] != ' ') struck[i] = '0';
    }
    return specials_in(text.bytes) != specials_in(struck);
  }

  AddedTokens added_;
  std::vector<Normalizer> normalizers_;
  AddedTokens added_in_normal_form_;
  bool has_normal_specials_ = false;
  std::vector<PreTokenizer> pre_tokenizers_;
  Spellings vocabulary_;
  std::vector<uint8_t> is_special_;  // By id.
  std::unique_ptr<WordModel> model_;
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
