#pragma once

#include <functional>
#include <memory>
#include <string_view>

namespace sprat::text {

// A regular expression over Unicode, in the dialect that tokenizers are written in.
class Pattern {
 public:
  explicit Pattern(std::string_view source);
  static Pattern literal(std::string_view text);

  // Calls visit(part, matched) for each match and each stretch between two, in order, unless it is empty.
  // The text is sound UTF-8.
  void split(std::string_view text, const std::function<void(std::string_view, bool)>& visit) const;

 private:
  std::shared_ptr<void> code_;
};

}  // namespace sprat::text
