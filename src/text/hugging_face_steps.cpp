#include "text/hugging_face_steps.h"

#include <array>

#include "base/failure.h"
#include "text/formats.h"

namespace sprat::text {
namespace {

using Json = nlohmann::json;

// Each step may multiply the length of a text, so these bound what a small file can ask for.
constexpr size_t most_steps = 16;
constexpr size_t longest_insertion = 16;

// A step, or the steps of a Sequence.
void list_steps(const Json& description, const char* key, size_t depth, std::vector<const Json*>& steps) {
  if (depth > most_steps || steps.size() == most_steps)
    fail(Code::limit_exceeded, "there are more than {} {}", most_steps, key);
  if (description.is_null()) return;
  if (description.at("type") != "Sequence") return steps.push_back(&description);
  for (const Json& step : description.at(key)) list_steps(step, key, depth + 1, steps);
}

// GPT-2 spells each byte as a visible character: itself if it is one, or else the next from U+0100 on.
struct ByteAlphabet {
  std::array<std::string, 256> letters;
  std::array<std::optional<char>, 0x200> bytes;

  ByteAlphabet() {
    for (char32_t byte = 0, spare = 0x100; byte < 256; ++byte) {
      const bool visible = (byte > ' ' && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
      const char32_t code = visible ? byte : spare++;
      if (code >= 0x80) letters[byte] += static_cast<char>(0xc0 | code >> 6);
      letters[byte] += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3f));
      bytes[code] = static_cast<char>(byte);
    }
  }
};

const ByteAlphabet& byte_alphabet() {
  static const ByteAlphabet alphabet;
  return alphabet;
}

// An added token may have other letters, and then stands for itself.
std::string from_byte_letters(std::string_view spelling) {
  const auto& known = byte_alphabet().bytes;
  std::string bytes;
  for (std::string_view rest = spelling; !rest.empty(); rest.remove_prefix(character_size(rest[0]))) {
    const char32_t code = first_code_point(rest);
    const std::optional<char> byte = code < known.size() ? known[code] : std::nullopt;
    if (!byte) return std::string(spelling);
    bytes += *byte;
  }
  return bytes;
}

PreTokenizer splitter(const Pattern& pattern, const std::string& behavior, bool invert = false) {
  const bool removes = behavior == "Removed";
  const bool to_previous = behavior == "MergedWithPrevious";
  const bool to_next = behavior == "MergedWithNext";
  const bool contiguous = behavior == "Contiguous";
  if (!removes && !to_previous && !to_next && !contiguous && behavior != "Isolated")
    fail(Code::unsupported, "splitting as '{}' is not supported", printable(behavior));
  return [=](std::string_view word, bool /*first*/, Words& words) {
    std::optional<bool> before;
    pattern.split(word, [&](std::string_view part, bool matched) {
      matched = matched != invert;
      const bool joins = (to_previous && matched && before == false) ||
                         (to_next && !matched && before == true) || (contiguous && before == matched);
      before = matched;
      if (joins) {
        words.back() += part;
      } else if (!removes || !matched) {
        words.emplace_back(part);
      } else if (part.data() == word.data()) {
        words.emplace_back();  // So that no other word counts as the start of the text.
      }
    });
  };
}

PreTokenizer byte_level(const Json& step) {
  const bool adds_space = step.value("add_prefix_space", true);
  const Pattern pattern(step.value("use_regex", true)
                            ? R"('s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)"
                            : "(?s:.+)");
  return [=](std::string_view word, bool /*first*/, Words& words) {
    const std::string spaced = (adds_space && !word.starts_with(' ') ? " " : "") + std::string(word);
    pattern.split(spaced, [&](std::string_view part, bool) {
      std::string& letters = words.emplace_back();
      for (const unsigned char byte : part) letters += byte_alphabet().letters[byte];
    });
  };
}

std::string prepend_scheme(const Json& step) {
  std::string scheme =
      step.value("add_prefix_space", true) ? step.value("prepend_scheme", "always") : "never";
  if (scheme != "always" && scheme != "first" && scheme != "never")
    fail(Code::unsupported, "the prepend_scheme '{}' is not supported", printable(scheme));
  return scheme;
}

PreTokenizer metaspace(const Json& step) {
  const std::string mark = insertion(step, "replacement");
  const std::string scheme = prepend_scheme(step);
  const PreTokenizer split =
      step.value("split", true) ? splitter(Pattern::literal(mark), "MergedWithNext") : nullptr;
  return [=](std::string_view word, bool first, Words& words) {
    std::string marked = replaced(word, " ", mark);
    if (!marked.starts_with(mark) && (scheme == "always" || (scheme == "first" && first)))
      marked.insert(0, mark);
    if (split) return split(marked, first, words);
    words.push_back(std::move(marked));
  };
}

PreTokenizer pre_tokenizer_of(const Json& step) {
  constexpr std::string_view punctuation = R"(\p{P}$+<=>^`|~)";
  // Rust's \w, which has the joiners and the letters in circles and squares.
  constexpr std::string_view word_characters =
      R"(\p{L}\p{M}\p{Nd}\p{Nl}\p{Pc}\x{200c}\x{200d}\x{24b6}-\x{24e9})"
      R"(\x{1f130}-\x{1f149}\x{1f150}-\x{1f169}\x{1f170}-\x{1f189})";
  const std::string type = step.at("type");
  if (type == "ByteLevel") return byte_level(step);
  if (type == "Metaspace") return metaspace(step);
  if (type == "Split") return splitter(pattern_of(step), step.at("behavior"), step.value("invert", false));
  if (type == "Digits")
    return splitter(Pattern(R"(\p{N})"), step.value("individual_digits", false) ? "Isolated" : "Contiguous");
  if (type == "Punctuation")
    return splitter(Pattern(fmt::format("[{}]", punctuation)), step.value("behavior", "Isolated"));
  if (type == "BertPreTokenizer")
    return splitter(Pattern(fmt::format(R"([{0}]|[^\s{0}]++)", punctuation)), "Removed", true);
  if (type == "Whitespace")
    return splitter(Pattern(fmt::format(R"([{0}]++|[^\s{0}]++)", word_characters)), "Removed", true);
  if (type == "CharDelimiterSplit")
    return splitter(Pattern::literal(insertion(step, "delimiter")), "Removed");
  if (type == "WhitespaceSplit") return splitter(Pattern(R"(\s+)"), "Removed");
  fail(Code::unsupported, "the pre-tokenizer {} is not supported", printable(type));
}

// It works on one token at a time, with the space that it has put before it.
std::string tidied(std::string piece) {
  for (const std::string_view joined : {" .", " ?", " !", " ,"})
    piece = replaced(piece, joined, joined.substr(1));
  piece = replaced(replaced(piece, " ' ", "'"), " do not", " don't");
  for (const std::string_view joined : {" n't", " 'm", " 's", " 've", " 're"})
    piece = replaced(piece, joined, joined.substr(1));
  return piece;
}

std::function<std::string(std::string_view)> word_piece_decoder(const Json& step) {
  return
      [prefix = insertion(step, "prefix"), tidies = step.value("cleanup", true)](std::string_view spelling) {
        const std::string piece = spelling.starts_with(prefix) ? std::string(spelling.substr(prefix.size()))
                                                               : " " + std::string(spelling);
        return tidies ? tidied(piece) : piece;
      };
}

}  // namespace

std::vector<const Json*> steps_of(const Json& description, const char* key) {
  std::vector<const Json*> steps;
  list_steps(description, key, 0, steps);
  return steps;
}

std::string insertion(const Json& step, const char* key) {
  std::string text = step.at(key);
  if (text.size() > longest_insertion)
    fail(Code::limit_exceeded, "'{}' is too long to insert", printable(text));
  return text;
}

Pattern pattern_of(const Json& step) {
  const Json& pattern = step.at("pattern");
  return pattern.contains("String") ? Pattern::literal(pattern.at("String").get<std::string>())
                                    : Pattern(pattern.at("Regex").get<std::string>());
}

std::vector<PreTokenizer> pre_tokenizers_of(const Json& description) {
  std::vector<PreTokenizer> steps;
  for (const Json* step : steps_of(description, "pretokenizers")) steps.push_back(pre_tokenizer_of(*step));
  return steps;
}

Decoder decoder_of(const Json& description) {
  Decoder decoder;
  const auto replace = [&](const std::string& from, const std::string& to) {
    decoder.steps.emplace_back([=](std::string_view spelling) { return replaced(spelling, from, to); });
  };
  bool bytes = false;  // The steps so far may have left broken UTF-8.
  bool fused = false;
  for (const Json* step : steps_of(description, "decoders")) {
    const std::string type = step->at("type");
    if (type == "ByteLevel" && !std::exchange(bytes, true)) {
      decoder.steps.emplace_back(from_byte_letters);
    } else if (type == "ByteFallback" && !std::exchange(bytes, true)) {
      decoder.steps.emplace_back([](std::string_view spelling) {
        const std::optional<char> byte = byte_of_piece(spelling);
        return byte ? std::string(1, *byte) : std::string(spelling);
      });
    } else if (type == "Replace" && step->at("pattern").contains("String")) {
      replace(step->at("pattern").at("String"), insertion(*step, "content"));
    } else if (type == "Metaspace") {
      replace(step->at("replacement"), " ");
      decoder.drops_first_space = prepend_scheme(*step) != "never";
    } else if (type == "Strip" && fused && step->at("content") == " " && step->at("start") == 1 &&
               step->at("stop") == 0) {
      decoder.drops_first_space = true;
    } else if (type == "WordPiece") {
      decoder.steps.push_back(word_piece_decoder(*step));
      decoder.drops_first_space = decoder.keeps_first_spelling = true;
    } else if (type == "Fuse") {
      fused = true;
    } else {
      fail(Code::unsupported, "the decoder {} is not supported as this file uses it", printable(type));
    }
  }
  // Without a decoder, the library puts a space between tokens.
  if (description.is_null()) {
    decoder.steps.emplace_back([](std::string_view spelling) { return " " + std::string(spelling); });
    decoder.drops_first_space = true;
  }
  return decoder;
}

}  // namespace sprat::text
