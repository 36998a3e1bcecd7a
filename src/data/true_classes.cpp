#include "data/true_classes.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <map>

#include "base/failure.h"
#include "data/files.h"
#include "data/numbers.h"
#include "data/source.h"

namespace sprat::data {
namespace {

using Files = std::vector<std::filesystem::path>;
using Texts = std::vector<std::string>;

std::string bare(std::string_view text) {
  constexpr const char* padding = " \t\"'";
  text.remove_prefix(std::min(text.find_first_not_of(padding), text.size()));
  return std::string(text.substr(0, text.find_last_not_of(padding) + 1));
}

// A folder's name cannot always hold what a class's does.
std::string plain_name(std::string_view name) {
  std::string text = bare(name);
  for (char& letter : text)
    letter = letter == '_' ? ' ' : static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return text;
}

std::optional<std::vector<int64_t>> as_integers(const Texts& texts) {
  std::vector<int64_t> numbers;
  for (const std::string& text : texts) {
    const auto parsed = parse_integers(bare(text));
    if (!parsed || parsed->size() != 1) return {};
    numbers.push_back(parsed->at(0));
  }
  return numbers;
}

// The classes' positions, by their whole names and by the first parts of those, as in "n01440764 tench,
// Tinca".
class ClassNames {
 public:
  explicit ClassNames(const Texts& names) {
    for (const char* end : {"", ",", " "}) {
      for (size_t i = 0; i < names.size(); ++i) {
        const std::string name = plain_name(names[i]);
        const std::string key = name.substr(0, name.find_first_of(end));
        const auto [place, added] = positions_.try_emplace(key, Known{static_cast<int64_t>(i), end});
        if (!added && place->second.end == end) place->second.position = -1;
      }
    }
  }

  std::optional<int64_t> find(std::string_view name) const {
    const auto found = positions_.find(plain_name(name));
    if (found == positions_.end() || found->second.position < 0) return {};
    return found->second.position;
  }

  std::optional<std::vector<int64_t>> find_all(const Texts& names) const {
    std::vector<int64_t> classes;
    for (const std::string& name : names) {
      const std::optional<int64_t> position = find(name);
      if (!position) return {};
      classes.push_back(*position);
    }
    return classes;
  }

 private:
  struct Known {
    int64_t position;  // -1 if several classes have this name.
    std::string_view end;
  };
  std::map<std::string, Known> positions_;
};

// By the model's own labels, or else in the order of the names, as torchvision and Keras number folders.
Labels numbered(const Texts& names, const MethodInfo& method) {
  for (const TensorInfo& output : method.outputs) {
    if (const auto classes = ClassNames(output.labels).find_all(names)) return {*classes};
  }
  std::map<std::string, int64_t> positions;
  for (const std::string& name : names) positions[name];
  for (int64_t next = 0; auto& [name, position] : positions) position = next++;
  Labels labels = {{}, positions.size()};
  const auto is_position = [&](int64_t number) { return number >= 0 && number < std::ssize(positions); };
  if (const auto numbers = as_integers(names); numbers && std::ranges::all_of(*numbers, is_position))
    return {*numbers, labels.folders};
  for (const std::string& name : names) labels.classes.push_back(positions[name]);
  return labels;
}

// Empty unless each sample lies in one.
Texts folders_of(const Files& files) {
  Texts folders;
  for (const std::filesystem::path& file : files) folders.push_back(file.parent_path().filename().string());
  return std::ranges::count(folders, "") == 0 ? folders : Texts();
}

// For lines of a file's name and a label, each sample's label. Empty if no line names a sample.
Texts labels_by_file(const Texts& lines, const Files& files) {
  std::map<std::string, std::string> labels;
  for (const std::string& line : lines) {
    const size_t mark = line.find_first_of(",;\t");
    const size_t gap = mark != std::string::npos ? mark : line.rfind(' ');
    if (gap == std::string::npos) continue;
    std::string name = bare(line.substr(0, gap));
    std::ranges::replace(name, '\\', '/');
    // The list may start its paths further up than the samples' folder.
    for (size_t at = 0; at != std::string::npos; at = name.find('/', at + 1))
      labels.emplace(name.substr(at == 0 ? 0 : at + 1), bare(line.substr(gap + 1)));
  }
  Texts found;
  const std::filesystem::path* missing = nullptr;
  for (const std::filesystem::path& file : files) {
    auto label = labels.find(file.generic_string());
    if (label == labels.end()) label = labels.find(file.filename().string());
    if (label == labels.end()) label = labels.find(file.stem().string());
    if (label != labels.end()) found.push_back(label->second);
    if (label == labels.end() && missing == nullptr) missing = &file;
  }
  if (!found.empty() && missing != nullptr)
    fail(Code::invalid_input, "no line gives the label of {}", printable(missing->generic_string()));
  return found;
}

Labels from_lines(const Texts& lines, const Files& files, const MethodInfo& method) {
  const Texts folders = folders_of(files);
  const auto numbers = as_integers(lines);
  if (numbers && (folders.empty() || lines.size() == files.size())) return {*numbers};
  if (const Texts labels = labels_by_file(lines, files); !labels.empty()) {
    const auto own = as_integers(labels);
    return own ? Labels{*own} : numbered(labels, method);
  }
  const ClassNames names(lines);
  Texts keys = folders;
  // Without folders, a file may be named after its class: cat.jpg, cat_1.jpg or cat.1.jpg.
  for (size_t i = 0; folders.empty() && i < files.size(); ++i) {
    const std::string stem = files[i].stem().string();
    keys.push_back(names.find(stem) ? stem : stem.substr(0, stem.find_first_of("_.-")));
  }
  if (const auto classes = names.find_all(keys); classes && !keys.empty()) return {*classes};
  if (files.empty() ||
      (lines.size() == files.size() && std::set(lines.begin(), lines.end()).size() < lines.size()))
    return numbered(lines, method);
  fail(Code::invalid_input,
       "no line, or more than one, names the class '{}'. Give a class's name on each line, a number for each "
       "sample, or lines of a file's name and its label",
       printable(*std::ranges::find_if(keys, [&](const std::string& key) { return !names.find(key); })));
}

Labels from_array(const Tensor& array) {
  const Tensor reals = unwrap(array.to(DType::float64));
  Labels labels;
  for (const double label : reals.values<const double>()) {
    if (!(std::abs(label) < INT32_MAX) || label != std::trunc(label))
      fail(Code::invalid_input, "labels are whole numbers, and one is {}", label);
    labels.classes.push_back(static_cast<int64_t>(label));
  }
  return labels;
}

Labels from_source(const Source& source, const Files& files, const MethodInfo& method) {
  if (const Tensor* array = std::get_if<Tensor>(&source.content)) return from_array(*array);
  if (std::holds_alternative<Source::Numbers>(source.content)) {
    const auto numbers = parse_integers(source.place);
    if (!numbers) fail(Code::invalid_input, "labels are whole numbers");
    return {*numbers};
  }
  if (is_npy(read_bytes(source, 0, bytes_to_tell_kind))) return from_array(decode_npy(read_bytes(source)));
  return from_lines(read_lines(source.place), files, method);
}

}  // namespace

Labels true_classes(const std::optional<Source>& given, const Files& files, const MethodInfo& method) {
  if (!given) {
    const Texts folders = folders_of(files);
    return std::ranges::adjacent_find(folders, std::not_equal_to()) == folders.end()
               ? Labels()
               : numbered(folders, method);
  }
  return at_place(printable(given->place), [&] {
    Labels labels = from_source(*given, files, method);
    if (labels.classes.empty()) fail(Code::invalid_input, "it holds no label");
    return labels;
  });
}

}  // namespace sprat::data
