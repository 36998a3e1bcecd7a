// The small files that come with a model or a tokenizer. Each function throws Failure.
#pragma once

#include <filesystem>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>

namespace sprat::text {

// The file in a model's folder or, as the Hugging Face hub lays them out, above a folder `onnx`. It may not
// exist.
std::filesystem::path find_beside_model(const std::filesystem::path& folder, const char* name);

std::string_view without_byte_order_mark(std::string_view text);
std::optional<std::string> read_text_if_there(const std::filesystem::path& path);
// Null if it is not.
nlohmann::json read_json_if_there(const std::filesystem::path& path);

// Null if it is absent.
const nlohmann::json& member(const nlohmann::json& object, const char* key);

}  // namespace sprat::text
