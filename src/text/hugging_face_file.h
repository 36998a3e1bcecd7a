// A tokenizer.json, parsed. Nearly all of one is its vocabulary and merges, which as a tree of JSON values
// would take longer to build than the model takes to load. They are read into flat lists instead.
#pragma once

#include <nlohmann/json.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace sprat::text {

class StringList {
 public:
  void push_back(std::string_view text) { ends_.push_back(letters_.append(text).size()); }
  size_t size() const { return ends_.size() - 1; }
  // From the start of `first` to the end of `last`.
  std::string_view joined(size_t first, size_t last) const {
    return {letters_.data() + ends_[first], ends_[last + 1] - ends_[first]};
  }
  std::string_view operator[](size_t index) const { return joined(index, index); }

 private:
  std::string letters_;
  std::vector<size_t> ends_ = {0};
};

struct HuggingFaceFile {
  // Throws Failure, or the JSON library's exceptions.
  explicit HuggingFaceFile(std::string_view text);

  // The model's vocabulary and its array of merges are empty here.
  nlohmann::json tree;
  StringList spellings;
  std::vector<int64_t> ids;    // For each spelling.
  std::vector<double> scores;  // Likewise, if the vocabulary is an array.
  StringList merges;           // Left and right by turns.
};

}  // namespace sprat::text
