#include "import/names.h"

#include <algorithm>

#include "base/failure.h"

namespace sprat {

std::vector<std::string_view> words_of(std::string_view text) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    words.push_back(text.substr(0, text.find(' ')));
    text.remove_prefix(std::min(words.back().size() + 1, text.size()));
  }
  return words;
}

std::string listed(const std::set<std::string>& names, size_t most) {
  std::string text;
  size_t shown = 0;
  for (const std::string& name : names) {
    if (shown++ == most) return fmt::format("{} and {} more", text, names.size() - most);
    text += (text.empty() ? "" : ", ") + printable(name);
  }
  return text;
}

std::vector<std::pair<std::string, int>> most_frequent_first(const std::map<std::string, int64_t>& counts) {
  std::vector<std::pair<std::string, int>> sorted;
  for (const auto& [name, count] : counts) sorted.emplace_back(name, std::min<int64_t>(count, INT32_MAX));
  std::ranges::stable_sort(sorted, std::greater(), &std::pair<std::string, int>::second);
  return sorted;
}

}  // namespace sprat
