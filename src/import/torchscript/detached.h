// A branch or a loop of the code, with all that its bodies need in order to be traced by themselves.
//
// The text says which variables go in and come out, but not which tensors are written in place, nor which
// results share memory. A rehearsal on the present sizes shows that. Every later trace is held to it.
#pragma once

#include "import/torchscript/interpreter.h"
#include "import/torchscript/skeleton.h"
#include "ops/control.h"

namespace sprat::torchscript {

// What one pass through a body has done.
struct Outcome {
  struct Leaf {
    Traits traits;
    std::optional<size_t> argument = {};  // That it is.
    std::set<size_t> shares = {};         // The arguments whose memory it may share.
    bool is_entangled = false;            // It may share another result's.
    Value value = {};                     // Only while the trace lasts.
  };

  std::map<Place, Skeleton> places;  // All that it could have changed.
  std::set<Place> changed;
  std::set<Place> with_outer_lists;  // They hold a list that was made before.
  std::vector<Leaf> leaves;
  std::map<size_t, Leaf> written;  // By argument.
  std::vector<Leaf> piles;         // The rows of each.
  Value goes_on;
};

class Detached {
 public:
  // A list that bodies only append to, and that is only joined in the end. Each body starts with an empty
  // one.
  struct Pile {
    std::string name;
    ops::Joint joint;
  };

  // Its leaves are the arguments. Those of the `carried` places come first.
  // Throws CannotCross, as all here may.
  Detached(Interpreter& outer, const Statement& statement, const Frame& frame, const std::set<Place>& carried,
           std::vector<Datum>& leaves);

  // Traces a block with an interpreter of its own, and gives what `finish` makes of it. `turn` is for a loop.
  using Finish = std::function<std::vector<Value>(const Outcome&)>;
  std::vector<Value> trace(Graph& graph, const std::vector<Statement>& block, Value turn,
                           const std::vector<Value>& values, const Finish& finish) const;

  // Fails unless `planned` has allowed for what `actual` shares, or no write could tell.
  void check_sharing(const Outcome::Leaf& planned, const Outcome::Leaf& actual) const;
  // The datum for a result of the sub-program, with the memory that it may share.
  Datum result_for(Heap& heap, const Outcome::Leaf& planned, Value value, std::span<const Datum> leaves,
                   Tensor*& entangled);
  // Call once the sub-program's own writes are made.
  void watch(std::span<const Datum> leaves);

  std::map<Place, Skeleton> places;
  std::vector<Traits> arguments;
  size_t carried_arguments = 0;
  std::set<size_t> writable;
  std::set<Place> assigned;  // The variables that are read after it, or in a later turn.
  std::vector<Pile> piles;

 private:
  Outcome outcome_of(Interpreter& inner, const Frame& frame, const std::map<Place, Datum>& before,
                     std::span<const Datum> leaves, const std::vector<Value>& values) const;

  const Archive& archive_;
  const Statement& statement_;
  const Function& function_;
  std::string module_path_;
  int depth_;
  // Of the outer trace, which has ended by the time that a body is traced for running.
  std::vector<Tensor::Writes> writes_to_arguments_;
  std::vector<Tensor::Writes> writes_to_results_;
};

// Pairs up the leaves of two values of one structure, either of which may be unset anywhere, and gives that
// structure with the leaves that `join` numbers.
using LeafJoin = std::function<size_t(const size_t* left, const size_t* right)>;
Skeleton zip(const Skeleton& left, const Skeleton& right, const LeafJoin& join);

}  // namespace sprat::torchscript
