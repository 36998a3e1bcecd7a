#include "measure/fixes.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace sprat::measure {
namespace {

// One word for a POSIX shell, which the command cannot take for a flag.
std::string shell_word(const std::filesystem::path& path) {
  std::string text = (path.string().starts_with('-') ? "." / path : path).string();
  const auto is_plain = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("/._-+").find(static_cast<char>(letter)) != std::string_view::npos;
  };
  if (std::ranges::all_of(text, is_plain)) return text;
  std::string word = "'";
  for (const char letter : text) word += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return word + "'";
}

}  // namespace

Origin origin_of(const ModelInfo& model) {
  if (model.format == "pte" || model.format == "bpte") return Origin::executorch;
  return model.producer == "sprat" ? Origin::sprat : Origin::other;
}

Finding with_fix(Finding finding, Fix fix) {
  finding.fix = std::move(fix.text);
  finding.fix_code = std::move(fix.code);
  return finding;
}

Fix quantize_again(std::string text, std::string_view flags, const std::filesystem::path& float_model) {
  return {std::move(text), fmt::format("sprat quantize {} --calibration SAMPLES {}{}-o requantized.onnx",
                                       float_model.empty() ? "FLOAT_MODEL" : shell_word(float_model), flags,
                                       flags.empty() ? "" : " ")};
}

}  // namespace sprat::measure
