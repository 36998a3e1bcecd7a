// The metadata is a flatbuffer in one of the model's buffers. The files that it names, such as labels, are in
// a zip archive at the end of the model's own file.
#include <algorithm>
#include <cmath>

#include "import/tflite/file.h"
#include "zip/zip.h"

namespace sprat::tflite {
namespace {

std::optional<PixelNormalization> normalization_in(const Table& tensor) {
  constexpr int normalization_unit = 1;
  for (size_t i = 0; i < std::min<size_t>(tensor.count(4), 16); ++i) {
    const Table unit = tensor.element(4, i);
    if (unit.byte(0) != normalization_unit) continue;
    const auto numbers = [&](int field, float least) {
      const Numbers<float> stored = unit.table(1).numbers<float>(field);
      require(stored.size() >= 1 && stored.size() <= 16, "a normalisation has {} numbers", stored.size());
      std::vector<float> all = stored.copy();
      for (const float x : all)
        require(std::isfinite(x) && std::fabs(x) >= least, "a normalisation holds {}", x);
      return all;
    };
    return PixelNormalization{numbers(0, 0), numbers(1, 1e-30F)};
  }
  return std::nullopt;
}

class LabelReader {
 public:
  explicit LabelReader(const File& file) : archive_(file.bytes.text()) {}

  // Those of the first file: any others are translations.
  std::vector<std::string> labels_in(const Table& tensor) {
    constexpr int axis_labels = 2;
    for (size_t i = 0; i < std::min<size_t>(tensor.count(6), 256); ++i) {
      const Table attached = tensor.element(6, i);
      if (attached.byte(2) == axis_labels) return lines_of(attached.text(0));
    }
    return {};
  }

 private:
  std::vector<std::string> lines_of(std::string_view name) {
    if (entries_.empty()) entries_ = unwrap(zip::list_entries(archive_));
    const auto entry = std::ranges::find(entries_, name, &zip::Entry::name);
    require(entry != entries_.end(), "'{}' is not packed into the file", printable(name));
    require(entry->size <= bytes_left_, "'{}' is too long for labels", printable(name));
    bytes_left_ -= entry->size;
    std::string text(entry->size, '\0');
    require(zip::unpack(*entry, text.data()), "'{}' is damaged", printable(name));
    std::vector<std::string> lines;
    for (std::string_view rest = text; !rest.empty();) {
      std::string_view line = rest.substr(0, rest.find('\n'));
      rest.remove_prefix(std::min(line.size() + 1, rest.size()));
      if (line.ends_with('\r')) line.remove_suffix(1);
      lines.push_back(printable(line));
    }
    return lines;
  }

  std::string_view archive_;
  std::vector<zip::Entry> entries_;
  uint64_t bytes_left_ = 4 << 20;
};

}  // namespace

void apply_metadata(const File& file, MethodInfo& method) {
  const auto found =
      std::ranges::find_if(file.metadata, [](const auto& item) { return item.first == "TFLITE_METADATA"; });
  if (found == file.metadata.end()) return;
  const Table model = Table::root_of(found->second.text());
  if (model.count(3) == 0) return;
  const Table subgraph = model.element(3, 0);
  constexpr size_t most_tensors = 256;
  for (size_t i = 0; i < std::min({subgraph.count(2), method.inputs.size(), most_tensors}); ++i)
    method.inputs[i].normalization = normalization_in(subgraph.element(2, i));
  LabelReader reader(file);
  for (size_t i = 0; i < std::min({subgraph.count(3), method.outputs.size(), most_tensors}); ++i)
    method.outputs[i].labels = reader.labels_in(subgraph.element(3, i));
}

}  // namespace sprat::tflite
