#include "data/source.h"

#include <algorithm>

#include "data/files.h"
#include "data/numbers.h"

namespace sprat::data {

Source parse_source(const std::string& text) {
  const size_t equals = is_present(text) ? std::string::npos : text.find('=');
  Source source = {.place = text};
  if (equals != std::string::npos) source = {text.substr(0, equals), text.substr(equals + 1)};
  if (parse_reals(source.place)) source.content = Source::Numbers();
  return source;
}

std::vector<Source> named_first(std::vector<Source> sources) {
  std::stable_partition(sources.begin(), sources.end(),
                        [](const Source& each) { return !each.name.empty(); });
  return sources;
}

std::vector<Sample> listed_samples(const Dataset& dataset) {
  std::vector<Sample> samples = dataset.samples;
  for (Sample& sample : samples)
    sample.insert(sample.begin(), dataset.sources.begin(), dataset.sources.end());
  return samples;
}

bool is_in_memory(const Source& source) {
  return !std::holds_alternative<Source::Path>(source.content) &&
         !std::holds_alternative<Source::Numbers>(source.content);
}

bool is_folder(const Source& source) {
  return std::holds_alternative<Source::Path>(source.content) && is_folder(source.place);
}

std::string read_bytes(const Source& source, size_t offset, size_t size) {
  if (!is_in_memory(source)) return read_part(source.place, offset, size);
  const auto* bytes = std::get_if<Source::Bytes>(&source.content);
  return bytes != nullptr && *bytes && offset < (*bytes)->size() ? (*bytes)->substr(offset, size)
                                                                 : std::string();
}

bool is_archive(const Source& source, std::string_view start) {
  return std::holds_alternative<Source::Arrays>(source.content) || is_npz(start);
}

std::vector<NamedArray> read_archive(const Source& source, std::string_view bytes) {
  const auto* arrays = std::get_if<Source::Arrays>(&source.content);
  if (arrays == nullptr) return decode_npz(bytes);
  std::vector<NamedArray> named;
  for (const auto& [name, tensor] : *arrays) named.push_back({name, tensor});
  return named;
}

size_t size_of(const Source& source) {
  const auto* bytes = std::get_if<Source::Bytes>(&source.content);
  if (bytes == nullptr) return static_cast<size_t>(std::filesystem::file_size(source.place));
  return *bytes ? (*bytes)->size() : 0;
}

}  // namespace sprat::data
