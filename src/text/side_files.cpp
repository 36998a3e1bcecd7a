#include "text/side_files.h"

#include "base/bytes.h"
#include "base/failure.h"
#include "base/stand_in.h"
#include "base/system.h"
#include "text/formats.h"

namespace sprat::text {

std::filesystem::path find_beside_model(const std::filesystem::path& folder, const char* name) {
  std::error_code ignored;
  const std::filesystem::path whole = std::filesystem::absolute(folder / name, ignored).lexically_normal();
  if (std::filesystem::exists(whole, ignored) || whole.parent_path().filename() != "onnx")
    return folder / name;
  return whole.parent_path().parent_path() / name;
}

std::string_view without_byte_order_mark(std::string_view text) {
  return text.substr(text.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

std::optional<std::string> read_text_if_there(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!std::filesystem::is_regular_file(path, ignored)) return std::nullopt;
  return at_place(utf8_text(path),
                  [&] { return std::string(without_byte_order_mark(Bytes::from_file(path).text())); });
}

nlohmann::json read_json_if_there(const std::filesystem::path& path) {
  const std::optional<std::string> text = read_text_if_there(path);
  if (!text) return nullptr;
  nlohmann::json parsed = nlohmann::json::parse(*text, nullptr, false);
  // Python writes this, though JSON lacks it. No number that is read here can be one.
  if (parsed.is_discarded()) parsed = nlohmann::json::parse(replaced(*text, "Infinity", "0"), nullptr, false);
  at_place(utf8_text(path), [&] {
    if (parsed.is_discarded()) refuse_stand_in(*text);
    require(parsed.is_object(), "this is no JSON object. It may be cut off or damaged");
  });
  return parsed;
}

const nlohmann::json& member(const nlohmann::json& object, const char* key) {
  static const nlohmann::json absent;
  return object.contains(key) ? object.at(key) : absent;
}

}  // namespace sprat::text
