// tokenize.
#include <algorithm>

#include "console.h"
#include "failure.h"
#include "text_commands.h"

namespace sprat::cli {
namespace {

using Json = nlohmann::ordered_json;

void print_result(const Json& result, const Options& options) {
  if (result.is_string() && !options.json) return stream(result.get<std::string>());
  print_json(result);
}

void print_conversation(const text::Tokenizer& tokenizer, const Options& options) {
  const std::vector<text::Message> messages = messages_of(options.text);
  const text::ChatOptions chat = generate_options_of(options.text).chat;
  print_result(options.text.render ? Json(unwrap(tokenizer.render_chat(messages, chat)))
                                   : Json(unwrap(tokenizer.encode_chat(messages, chat))),
               options);
}

void print_encoder_inputs(const text::Tokenizer& tokenizer, const std::string& input,
                          const TextOptions& options) {
  const Json given = options.batch ? Json::parse(input, nullptr, false) : Json::array({input});
  const auto refuse = [] {
    fail(Code::invalid_input, "standard input must be a JSON list of strings, or of pairs of strings");
  };
  const auto view = [&](const Json& text) {
    if (!text.is_string()) refuse();
    return std::string_view(text.get_ref<const std::string&>());
  };
  if (!given.is_array()) refuse();
  std::vector<text::EncoderInput> inputs;
  for (const Json& item : given) {
    const bool is_pair = item.is_array() && item.size() == 2;
    inputs.push_back(is_pair ? text::EncoderInput{view(item[0]), view(item[1])}
                             : text::EncoderInput{view(item)});
  }
  const text::Batch batch = unwrap(tokenizer.encode_batch(inputs, {.max_length = options.max_length}));
  const auto rows = [&](std::span<const int64_t> values) {
    Json all = Json::array();
    for (size_t row = 0; row < batch.rows; ++row)
      all.push_back(values.subspan(row * batch.length, batch.length));
    return options.batch ? all : all[0];
  };
  print_json({{"input_ids", rows(batch.input_ids)},
              {"token_type_ids", rows(batch.token_type_ids)},
              {"attention_mask", rows(batch.attention_mask)}});
}

}  // namespace

int tokenize_command(const Options& options) {
  const text::Tokenizer tokenizer = unwrap(text::Tokenizer::load(options.text.tokenizer));
  if (!options.text.messages.empty()) {
    print_conversation(tokenizer, options);
    return 0;
  }
  const std::string input = standard_input();
  if (options.text.for_encoder) {
    print_encoder_inputs(tokenizer, input, options.text);
    return 0;
  }
  if (!options.text.batch && !options.text.decode) {
    print_json(unwrap(tokenizer.encode(input)));
    return 0;
  }
  const auto convert = [&](const Json& item) {
    const auto is_id = [](const Json& id) { return id.is_number_unsigned() && id <= INT32_MAX; };
    if (options.text.decode && item.is_array() && std::all_of(item.begin(), item.end(), is_id))
      return Json(unwrap(tokenizer.decode(item.get<std::vector<text::Token>>())));
    if (!options.text.decode && item.is_string())
      return Json(unwrap(tokenizer.encode(item.get<std::string>())));
    fail(Code::invalid_input, "standard input must be a JSON list of {}{}",
         options.text.decode && options.text.batch ? "lists of " : "",
         options.text.decode ? "ids" : "strings");
  };
  const Json given = Json::parse(input, nullptr, false);
  Json result = Json::array();
  if (options.text.batch) {
    if (!given.is_array()) convert(Json());
    for (const Json& item : given) result.push_back(convert(item));
  } else {
    result = convert(given);
  }
  print_result(result, options);
  return 0;
}

}  // namespace sprat::cli
