// Which of a graph's guards a written file must check.
//
// A graph is good for the sizes that pass its guards, but a file's signature admits any. Most guards only
// record a shortcut that was not taken, such as dropping a slice that is whole, and the graph is right beyond
// them too. Some record a choice of the model's. To tell them apart, the model is traced again at sizes that
// fail them, and at 0 and 1, which are never open. Where it then does other work, the file checks the guard
// when it runs.
#pragma once

#include <functional>
#include <memory>

#include "graph/graph.h"

namespace sprat::emit {

struct Guard {
  enum class Kind { at_least, at_most, equal, unequal };

  size_t expression = 0;  // Its id.
  Kind kind = Kind::equal;
  int64_t value = 0;

  auto operator<=>(const Guard&) const = default;
};

// A size that the model takes, and for which the graph does not stand.
struct Gap {
  size_t symbol = 0;
  int64_t size = 0;
  std::string layer;     // Whose work changes; empty if that is not known.
  bool is_wide = false;  // Whether an equality leaves the symbol only a few sizes.
};

struct Coverage {
  std::vector<Guard> checks;
  std::vector<Gap> gaps;  // For each symbol, the nearest at most.
};

struct GuardedTraces {
  Graph& imported;              // As traced.
  Graph& written;               // The same trace, after the passes and the writer.
  std::vector<int64_t> bounds;  // For the inputs' symbols, the largest size or -1.
  // The model with these values for the symbols, as `trace_at` gives it.
  std::function<std::unique_ptr<Graph>(std::span<const int64_t>)> trace_at;
};

Coverage find_coverage(const GuardedTraces& traces);

// Whether the checks pass these values of the first symbols. The others keep theirs.
bool passes_checks(const Symbols& symbols, std::span<const Guard> checks, std::vector<int64_t> first);

}  // namespace sprat::emit
