// The post-processor, the truncation and the padding of a tokenizer.json.
#include <algorithm>

#include "base/failure.h"
#include "text/hugging_face_steps.h"

namespace sprat::text {
namespace {

using Json = nlohmann::json;
using Parts = std::vector<Framing::Part>;

Token token_of(const Json& id, size_t tokens) {
  require(id.is_number_integer(), "the post-processor or the padding has an id that is no whole number");
  require(id.is_number_unsigned() && id < tokens,
          "the post-processor or the padding adds token {}, which does not exist", id.get<int64_t>());
  return id;
}

size_t length_of(const Json& number) {
  require(number.is_number_unsigned(), "a length to cut or pad to is no whole number");
  return static_cast<size_t>(std::min<uint64_t>(number.get<uint64_t>(), INT32_MAX));
}

void require_short_frame(const Parts& parts) {
  constexpr size_t most_parts = 64;
  if (parts.size() > most_parts)
    fail(Code::limit_exceeded, "the post-processor puts over {} tokens around a text", most_parts);
}

Parts template_parts(const Json& step, const char* key, size_t tokens) {
  using enum Framing::Part::Kind;
  Parts parts;
  for (const Json& piece : member(step, key)) {
    const bool is_text = piece.contains("Sequence");
    const Json& item = piece.at(is_text ? "Sequence" : "SpecialToken");
    const std::string name = item.at("id");
    const int64_t type_id =
        member(item, "type_id").is_number_unsigned() ? item.at("type_id").get<int64_t>() : 0;
    if (is_text) {
      parts.push_back({name == "A" ? first : second, type_id});
    } else {
      for (const Json& id : step.at("special_tokens").at(name).at("ids"))
        parts.push_back({token, type_id, token_of(id, tokens)});
    }
    require_short_frame(parts);
  }
  return parts;
}

// For a text, and for a pair.
std::pair<Parts, Parts> frames_of(const Json& step, size_t tokens) {
  using enum Framing::Part::Kind;
  const std::string type = step.at("type");
  if (type == "TemplateProcessing")
    return {template_parts(step, "single", tokens), template_parts(step, "pair", tokens)};
  if (type != "RobertaProcessing" && type != "BertProcessing")
    fail(Code::unsupported, "the post-processor {} is not supported", printable(type));
  const Framing::Part begin = {token, 0, token_of(step.at("cls").at(1), tokens)};
  const Framing::Part end = {token, 0, token_of(step.at("sep").at(1), tokens)};
  return {{begin, {first}, end},
          type == "BertProcessing" ? Parts{begin, {first}, end, {second, 1}, {token, 1, end.token}}
                                   : Parts{begin, {first}, end, end, {second}, end}};
}

void read_post_processor(const Json& description, size_t tokens, Framing& framing) {
  bool is_first = true;
  for (const Json* step : steps_of(description, "processors")) {
    if (step->at("type") == "ByteLevel") continue;
    const auto [single, pair] = frames_of(*step, tokens);
    // Each step wraps what the earlier ones made. The library cannot do that to a pair.
    Parts wrapped;
    for (const Framing::Part& part : single) {
      if (part.kind == Framing::Part::Kind::first && !is_first) {
        wrapped.insert(wrapped.end(), framing.single.begin(), framing.single.end());
      } else {
        wrapped.push_back(part);
      }
    }
    require_short_frame(wrapped);
    framing.single = std::move(wrapped);
    framing.pair = std::exchange(is_first, false) ? pair : Parts();
  }
}

}  // namespace

Framing framing_of(const Json& file, size_t tokens) {
  Framing framing;
  read_post_processor(member(file, "post_processor"), tokens, framing);
  if (const Json& truncation = member(file, "truncation"); !truncation.is_null()) {
    const Json& strategy = member(truncation, "strategy");
    framing.max_length = length_of(truncation.at("max_length"));
    framing.cuts_left = member(truncation, "direction") == "Left";
    if (strategy == "OnlyFirst") framing.cuts = Framing::Cuts::only_first;
    if (strategy == "OnlySecond") framing.cuts = Framing::Cuts::only_second;
  }
  if (const Json& padding = member(file, "padding"); !padding.is_null()) {
    if (const Json& fixed = member(member(padding, "strategy"), "Fixed"); !fixed.is_null())
      framing.padded_length = length_of(fixed);
    if (const Json& multiple = member(padding, "pad_to_multiple_of"); !multiple.is_null())
      framing.padded_multiple = std::max<size_t>(length_of(multiple), 1);
    framing.pads_left = member(padding, "direction") == "Left";
    framing.pad = token_of(padding.at("pad_id"), tokens);
    framing.pad_type_id = static_cast<int64_t>(length_of(padding.at("pad_type_id")));
  }
  return framing;
}

}  // namespace sprat::text
