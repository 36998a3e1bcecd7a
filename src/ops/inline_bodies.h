// Branches and loops with their bodies traced into the graph around them, for a graph that is to be written
// as a file and not run. There is then one set of symbols and guards, and one schedule, so the passes and the
// quantizer see the layers of a body as they see any other.
//
// Marks show where a body starts and ends. Each is an observation, so the schedule has a body's nodes between
// its marks. A body reads other values only through `enter` nodes, which keep the passes from moving anything
// across. A dimension that differs between the sides of a branch, or from turn to turn, gets a symbol of its
// own.
#pragma once

#include "ops/control.h"

namespace sprat {

struct Mark {
  // clang-format off
  enum class Kind {  // Its observed values                                 Its results
    if_true,         // The condition, and what the sides capture
    if_false,        // The first side's results
    after_branch,    // The second side's results                           The branch's
    loop,            // The count, the condition, the carried and captured  The turn, and the carried values
    after_loop,      // The body's results                                  The loop's
  };
  // clang-format on
  // In `sizes`, an axis that has no symbol of its own.
  static constexpr int64_t follows = INT64_MIN;

  bool opens() const { return kind == Kind::if_true || kind == Kind::loop; }
  bool closes() const { return kind == Kind::after_branch || kind == Kind::after_loop; }

  Kind kind = Kind::if_true;
  // How many of each there were before it.
  size_t observations = 0;
  size_t symbols = 0;
  size_t layers = 0;
  size_t counts = 0;
  std::vector<int64_t> sizes;  // For each axis of each result.
  // Values that its symbols are known to take: those of the first turn, or of each side.
  std::vector<std::vector<int64_t>> sure_sizes;
  size_t joined = 0;    // As in ops/control.h.
  std::string failure;  // Why the side that starts here cannot be traced, if it cannot.
};

// What a trace has decided.
struct Course {
  std::vector<bool> counts_vary;  // The answers of `ops::count_varies`.
  std::vector<Mark> marks;
};

struct InlineBodies {
  // The mark that is this observation, or null.
  const Mark* mark_at(size_t observation) const;

  Course told;  // As far as it goes, the trace follows it.
  // Whether it is a whole trace of the same model, at other sizes. If this one cannot follow it, it throws
  // NeedsValue.
  bool is_second_trace = false;
  Course taken;
};

// Thrown once a trace has learnt that it must start again, and be told this.
struct TraceAgain {
  Course course;
};

// Whether a dimension follows from how many things the data selects.
bool comes_from_count(const Graph& graph, Dim size);
// Whether a dimension depends on this symbol or a later one.
bool depends_on_symbols_from(const Graph& graph, Dim size, size_t first_symbol);

namespace ops {

extern const Op enter_op;  // Its operand, within a body.

struct EnterAttrs {
  int64_t observation = 0;  // The body's first mark.
};

// For ops/control.cpp, which has made scalars of the count and the conditions. A loop's may not be none.
std::vector<Value> inline_branch(const Branch& branch);
std::vector<Value> inline_loop(Graph& graph, const Loop& loop);

}  // namespace ops
}  // namespace sprat
