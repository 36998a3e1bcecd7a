// Branches on data. One becomes a sub-program, unless its condition is among the first few that cost nothing,
// or its sides give values of different kinds. Then the side that the call takes is traced, behind a guard.
#include <algorithm>

#include "import/torchscript/builtins.h"
#include "import/torchscript/detached.h"
#include "ops/generate.h"

namespace sprat::torchscript {
namespace {

using Leaf = Outcome::Leaf;
using Values = std::vector<Value>;

// What holds whichever side is taken.
Leaf either(const Leaf* left, const Leaf* right) {
  if (left == nullptr || right == nullptr) return left != nullptr ? *left : *right;
  Leaf both = *left;
  if (both.traits.is_tensor != right->traits.is_tensor || both.traits.codes != right->traits.codes ||
      (!both.traits.is_tensor && both.traits.type != right->traits.type))
    throw CannotCross();
  if (both.traits.layout != right->traits.layout) both.traits.layout = Tensor::Layout::unknown;
  if (both.argument != right->argument) both.argument.reset();
  both.traits.may_overlap |= right->traits.may_overlap;
  both.shares.insert(right->shares.begin(), right->shares.end());
  both.is_entangled |= right->is_entangled;
  return both;
}

Outcome either(const Outcome& left, const Outcome& right) {
  Outcome both = {.changed = left.changed, .written = left.written};
  both.changed.insert(right.changed.begin(), right.changed.end());
  both.written.insert(right.written.begin(), right.written.end());
  for (const Place& place : both.changed) {
    if (left.with_outer_lists.contains(place) || right.with_outer_lists.contains(place)) throw CannotCross();
    both.places[place] =
        zip(left.places.at(place), right.places.at(place), [&](const size_t* a, const size_t* b) {
          Leaf& leaf = both.leaves.emplace_back(
              either(a != nullptr ? &left.leaves[*a] : nullptr, b != nullptr ? &right.leaves[*b] : nullptr));
          // One that is only passed on may be replaced at other sizes.
          if (leaf.argument && !both.written.contains(*leaf.argument)) leaf.argument.reset();
          return both.leaves.size() - 1;
        });
  }
  for (size_t i = 0; i < left.piles.size(); ++i) {
    const bool is_idle = left.piles[i].traits.type.shape == Shape{0};
    both.piles.push_back(is_idle ? either(&right.piles[i], &left.piles[i])
                                 : either(&left.piles[i], &right.piles[i]));
  }
  return both;
}

// A side gives the leaves that are no arguments, the written arguments and the piles.
struct Branch {
  Detached detached;
  Outcome plan = {};

  std::vector<TensorType> likely_results() const {
    std::vector<TensorType> types;
    for (const Leaf& leaf : plan.leaves) {
      if (!leaf.argument) types.push_back(leaf.traits.type);
    }
    for (const auto& [argument, leaf] : plan.written) types.push_back(leaf.traits.type);
    for (const Leaf& pile : plan.piles) types.push_back(pile.traits.type);
    return types;
  }

  Values results_of(Graph& graph, const Outcome& actual, const Values& arguments) const {
    if (!std::ranges::includes(plan.changed, actual.changed)) throw CannotCross();
    Values results;
    for (const auto& [place, skeleton] : plan.places) {
      if (actual.with_outer_lists.contains(place)) throw CannotCross();
      zip(skeleton, actual.places.at(place), [&](const size_t* planned, const size_t* given) {
        if (planned == nullptr) throw CannotCross();
        const Leaf& leaf = plan.leaves[*planned];
        if (given != nullptr) detached.check_sharing(leaf, actual.leaves[*given]);
        if (!leaf.argument)
          results.push_back(given != nullptr ? actual.leaves[*given].value
                                             : ops::full(graph, leaf.traits.type, 0));
        return *planned;
      });
    }
    for (const auto& [argument, leaf] : plan.written)
      results.push_back(actual.written.contains(argument) ? actual.written.at(argument).value
                                                          : arguments[argument]);
    for (size_t i = 0; i < plan.piles.size(); ++i) {
      detached.check_sharing(plan.piles[i], actual.piles[i]);
      results.push_back(actual.piles[i].value);
    }
    return results;
  }
};

ops::Body side_of(std::shared_ptr<const Branch> branch, const std::vector<Statement>& block) {
  return [branch = std::move(branch), &block](Graph& graph, const Values& arguments) {
    return branch->detached.trace(graph, block, {}, arguments, [&](const Outcome& actual) {
      return branch->results_of(graph, actual, arguments);
    });
  };
}

// None for a side that the inputs must avoid.
std::optional<Outcome> rehearse(Graph& outer, const Detached& detached, const std::vector<Statement>& block,
                                const Values& arguments) {
  std::optional<Outcome> outcome;
  bool is_avoided = false;
  ops::rehearse(
      outer,
      [&](Graph& graph, const Values& own) {
        try {
          return detached.trace(graph, block, {}, own, [&](const Outcome& found) {
            outcome = found;
            return Values();
          });
        } catch (const Failure& failure) {
          // The made-up values may be at fault, unless the code itself raises the error. A file has no other
          // way than this, and fails on that side.
          const Code code = failure.error().code;
          is_avoided = code == Code::invalid_input || (code == Code::invalid_model && outer.inline_bodies);
          throw;
        }
      },
      arguments);
  if (!outcome && !is_avoided) throw CannotCross();
  return outcome;
}

}  // namespace

// Throws CannotCross, having changed nothing, if it cannot.
void Interpreter::branch_as_subprogram(const Statement& statement, Value condition, Frame& frame) {
  std::vector<Datum> leaves;
  const auto branch = std::make_shared<Branch>(Branch{{*this, statement, frame, {}, leaves}});
  Detached& detached = branch->detached;
  Values arguments;
  for (const Datum& leaf : leaves) arguments.push_back(heap.value_of(leaf));
  const std::optional<Outcome> one = rehearse(heap.graph, detached, statement.body, arguments);
  const std::optional<Outcome> other = rehearse(heap.graph, detached, statement.otherwise, arguments);
  if (!one && !other) throw CannotCross();
  const Outcome& plan = branch->plan = either(one ? *one : *other, other ? *other : *one);
  std::erase_if(detached.writable, [&](size_t argument) { return !plan.written.contains(argument); });

  begin_layer("prim::branch");
  const Values results =
      ops::branch({condition, arguments, side_of(branch, statement.body),
                   side_of(branch, statement.otherwise), plan.piles.size(), branch->likely_results()});
  auto next = results.end() - std::ssize(plan.written) - std::ssize(plan.piles);
  for (const auto& [argument, leaf] : plan.written) leaves[argument].tensor()->write_back(*next++);
  detached.watch(leaves);
  Tensor* entangled = nullptr;
  for (size_t i = 0; i < plan.piles.size(); ++i)
    add_rows(frame, detached.piles[i].name,
             detached.result_for(heap, plan.piles[i], *next++, leaves, entangled));
  std::vector<Datum> given;
  next = results.begin();
  for (const Leaf& leaf : plan.leaves)
    given.push_back(leaf.argument ? leaves[*leaf.argument]
                                  : detached.result_for(heap, leaf, *next++, leaves, entangled));
  const Unpacker unpacker = {heap, [this](const std::string& path) { return &module_at(path); }, given};
  for (const auto& [place, skeleton] : plan.places) write(place, frame, unpacker.unpack(skeleton));
}

void Interpreter::branch(const Statement& statement, const Datum& condition, Frame& frame) {
  if (condition.is_unknown()) return explore(statement.body, statement.otherwise, frame);
  const Item flag = truth_of(heap, condition);
  const Value value = flag.symbol() != nullptr ? flag.symbol()->value : Value();
  const bool is_found = ops::count_varies(heap.graph, value && ops::is_flag_of_found_sizes(value));
  if ((is_found || (value && !ops::is_worth_inlining(value))) && !inseparable_.contains(&statement)) {
    try {
      return branch_as_subprogram(statement, heap.value_of(flag), frame);
    } catch (const CannotCross&) {
      inseparable_.insert(&statement);
    }
  }
  execute(flag.integer() != 0 ? statement.body : statement.otherwise, frame);
}

}  // namespace sprat::torchscript
