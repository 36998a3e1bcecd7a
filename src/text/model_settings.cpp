#include "text/model_settings.h"

#include "text/side_files.h"

namespace sprat::text {
namespace {

std::optional<int64_t> size_in(const nlohmann::json& object, std::initializer_list<const char*> keys) {
  for (const char* key : keys) {
    const nlohmann::json& number = member(object, key);
    if (number.is_number_unsigned() && number > 0 && number <= INT32_MAX) return number.get<int64_t>();
  }
  return std::nullopt;
}

// One id or a list.
std::vector<Token> end_tokens_in(const nlohmann::json& object) {
  std::vector<Token> tokens;
  for (const nlohmann::json& id : member(object, "eos_token_id")) {
    if (id.is_number_unsigned() && id <= INT32_MAX) tokens.push_back(id.get<Token>());
  }
  return tokens;
}

}  // namespace

ModelSettings settings_beside(const std::filesystem::path& folder) {
  if (folder.empty()) return {};
  const auto read = [&](const char* name) { return read_json_if_there(find_beside_model(folder, name)); };
  const nlohmann::json builder_file = read("genai_config.json");
  const nlohmann::json generation = read("generation_config.json");
  const nlohmann::json config_file = read("config.json");
  const nlohmann::json& builder = member(builder_file, "model");
  const nlohmann::json& config =
      config_file.contains("text_config") ? config_file["text_config"] : config_file;

  ModelSettings settings = {size_in(builder, {"context_length"}),
                            size_in(member(builder, "decoder"), {"head_size"}), end_tokens_in(builder)};
  if (!settings.context_length) {
    settings.context_length =
        size_in(config, {"max_position_embeddings", "n_positions", "max_seq_len", "seq_length", "n_ctx"});
  }
  if (!settings.head_size) settings.head_size = size_in(config, {"head_dim"});
  const std::optional<int64_t> width = size_in(config, {"hidden_size"});
  const std::optional<int64_t> heads = size_in(config, {"num_attention_heads"});
  if (!settings.head_size && width && heads) settings.head_size = *width / *heads;
  for (const nlohmann::json* source : {&generation, &config_file, &config}) {
    if (settings.end_tokens.empty()) settings.end_tokens = end_tokens_in(*source);
  }
  return settings;
}

}  // namespace sprat::text
