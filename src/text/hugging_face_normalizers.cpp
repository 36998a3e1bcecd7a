// The normalizers of a tokenizer.json.
#include <algorithm>

#include "base/failure.h"
#include "text/character_map.h"
#include "text/formats.h"
#include "text/hugging_face_steps.h"

namespace sprat::text {
namespace {

using Json = nlohmann::json;

// `change(code, character, result)` appends what takes the place of each character.
template <class Change>
std::string for_each_character(std::string_view text, Change change) {
  std::string result;
  for (; !text.empty(); text.remove_prefix(character_size(text[0])))
    change(first_code_point(text), text.substr(0, character_size(text[0])), result);
  return result;
}

// Those whose general category starts with these letters.
std::string without_category(std::string_view text, std::string_view category) {
  return for_each_character(text, [&](char32_t code, std::string_view character, std::string& result) {
    if (!category_of(code).starts_with(category)) result += character;
  });
}

bool is_ideograph(char32_t code) {
  constexpr std::pair<char32_t, char32_t> blocks[] = {
      {0x3400, 0x4dbf},   {0x4e00, 0x9fff},   {0xf900, 0xfaff},  {0x20000, 0x2a6df},
      {0x2a700, 0x2b81f}, {0x2b920, 0x2ceaf}, {0x2f800, 0x2fa1f}};
  return std::ranges::any_of(blocks, [&](auto block) { return code >= block.first && code <= block.second; });
}

bool is_junk(char32_t code) {
  const std::string_view category = category_of(code);
  return code == 0xfffd || ((category == "Cc" || category == "Cf" || category == "Co") && code != '\t' &&
                            code != '\n' && code != '\r');
}

Normalizer bert_normalizer(const Json& step) {
  const bool cleans = step.value("clean_text", true);
  const bool spaces_ideographs = step.value("handle_chinese_chars", true);
  const bool lowers = step.value("lowercase", true);
  const bool strips = member(step, "strip_accents").is_null() ? lowers : step.at("strip_accents").get<bool>();
  return [=](std::string_view raw) {
    std::string text =
        for_each_character(raw, [&](char32_t code, std::string_view character, std::string& to) {
          if (cleans && is_junk(code)) return;
          const std::string_view margin = spaces_ideographs && is_ideograph(code) ? " " : "";
          to.append(margin).append(cleans && is_space(code) ? " " : character).append(margin);
        });
    if (strips) text = without_category(normalized(text, false, false), "Mn");
    return lowers ? in_lower_case(text) : text;
  };
}

// Unlike SentencePiece, the library gives a whole short grapheme the shortest rule that starts it.
Normalizer precompiled_normalizer(const Json& step) {
  constexpr size_t longest_grapheme = 5;
  const Json& encoded = step.at("precompiled_charsmap");
  const std::string digits = encoded.is_null() ? "" : encoded.get<std::string>();
  const std::optional<std::string> compiled = from_base64(digits);
  require(compiled || digits.empty(), "the rules of normalization are not base64");
  return [rules = CharacterMap(compiled.value_or(""))](std::string_view text) {
    const auto add_character = [&](char32_t /*code*/, std::string_view character, std::string& to) {
      const CharacterMap::Rule rule = rules.rule_for(character, CharacterMap::Match::shortest);
      to += rule.length == 0 ? character : rule.replacement;
    };
    std::string result;
    for (const std::string_view grapheme : graphemes_of(text)) {
      const CharacterMap::Rule rule = grapheme.size() <= longest_grapheme
                                          ? rules.rule_for(grapheme, CharacterMap::Match::shortest)
                                          : CharacterMap::Rule();
      result +=
          rule.length == 0 ? for_each_character(grapheme, add_character) : std::string(rule.replacement);
      require_modest_growth(text.size(), result.size());
    }
    return result;
  };
}

Normalizer replacer(const Pattern& pattern, const std::string& content) {
  return [=](std::string_view text) {
    std::string result;
    pattern.split(text, [&](std::string_view part, bool matched) { result += matched ? content : part; });
    return result;
  };
}

Normalizer nmt_normalizer() {
  return [drop = replacer(Pattern(R"([\x01-\x08\x0b\x0e-\x1f\x7f\x{8f}\x{9f}])"), ""),
          blank = replacer(
              Pattern(R"([\t\n\f\r\x{1680}\x{200b}-\x{200f}\x{2028}\x{2029}\x{2581}\x{feff}\x{fffd}])"),
              " ")](std::string_view text) { return blank(drop(text)); };
}

Normalizer normalizer_of(const Json& step) {
  const std::string type = step.at("type");
  if (type == "NFC" || type == "NFD" || type == "NFKC" || type == "NFKD")
    return [type](std::string_view text) { return normalized(text, type.back() == 'C', type.size() == 4); };
  if (type == "Prepend") {
    return [prefix = insertion(step, "prepend")](std::string_view text) {
      return text.empty() ? std::string() : prefix + std::string(text);
    };
  }
  if (type == "Strip") {
    return [left = step.value("strip_left", true),
            right = step.value("strip_right", true)](std::string_view text) {
      if (left) text = trimmed_front(text);
      return std::string(right ? trimmed_back(text) : text);
    };
  }
  if (type == "Replace") return replacer(pattern_of(step), insertion(step, "content"));
  if (type == "Lowercase") return in_lower_case;
  if (type == "StripAccents") return [](std::string_view text) { return without_category(text, "M"); };
  if (type == "BertNormalizer") return bert_normalizer(step);
  if (type == "Precompiled") return precompiled_normalizer(step);
  if (type == "Nmt") return nmt_normalizer();
  fail(Code::unsupported, "the normalizer {} is not supported", printable(type));
}

}  // namespace

std::vector<Normalizer> normalizers_of(const Json& description) {
  std::vector<Normalizer> normalizers;
  for (const Json* step : steps_of(description, "normalizers")) normalizers.push_back(normalizer_of(*step));
  return normalizers;
}

}  // namespace sprat::text
