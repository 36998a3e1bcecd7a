#include "measure/findings.h"

#include <fmt/format.h>

#include <algorithm>
#include <cctype>

namespace sprat::measure {
namespace {

// The first of `claims` that stands in `name` as a word of its own.
std::string_view claim_in(std::string name, std::initializer_list<std::string_view> claims) {
  for (char& letter : name) {
    const auto byte = static_cast<unsigned char>(letter);
    letter = std::isalnum(byte) ? static_cast<char>(std::tolower(byte)) : ' ';
  }
  name = " " + name + " ";
  for (const std::string_view claim : claims) {
    if (name.find(fmt::format(" {} ", claim)) != std::string::npos) return claim;
  }
  return {};
}

}  // namespace

std::optional<Finding> find_misleading_name(const Subject& subject, const std::string& precision) {
  const std::filesystem::path& path = subject.path();
  const std::string stem = path.stem().string();
  const std::string_view real = claim_in(stem, {"fp32", "f32", "float32", "unquantized"});
  const std::string_view integer =
      claim_in(stem, {"int8", "uint8", "i8", "q8", "qs8", "qu8", "qd8", "qint8", "w8a8", "a8w8", "8bit",
                      "int4", "q4", "8da4w", "qdq", "quant", "quantized", "quantised"});
  // A name such as "int8_fp32_io" claims nothing definite.
  if (real.empty() == integer.empty() || precision.starts_with("fp") != real.empty()) return {};
  const Finding finding = {
      .id = "misleading_name",
      .kind = Finding::Kind::label,
      .title = fmt::format("{} is named '{}', but its precision is {}", path.filename().string(),
                           real.empty() ? integer : real, precision),
      .detail =
          "Precision is read from the multiply-adds inside the file. Times recorded under this name "
          "belong to the other precision."};
  if (!real.empty()) {
    return with_fix(
        finding,
        {"Rename the file, and check whether the export script writes each model to the other's path."});
  }
  if (origin_of(subject.model().info()) != Origin::executorch)
    return with_fix(finding,
                    quantize_again("Rename the file. If it was meant to be quantized, do that:", {}, path));
  return with_fix(finding, {"Rename the file. If it was meant to be quantized, export the module that "
                            "convert_pt2e returns, not the original.",
                            "model = convert_pt2e(prepared)"});
}

void rank(std::vector<Finding>& findings) {
  std::stable_sort(findings.begin(), findings.end(), [](const Finding& a, const Finding& b) {
    if ((a.id == lost_accuracy_id) != (b.id == lost_accuracy_id)) return a.id == lost_accuracy_id;
    return a.kind != b.kind ? a.kind < b.kind : a.cost > b.cost;
  });
}

}  // namespace sprat::measure
