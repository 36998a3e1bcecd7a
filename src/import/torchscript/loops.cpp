// Loops. A long one, or one whose length is open or depends on data, becomes a sub-program if its turns pass
// on values of one structure. Any other is unrolled.
#include <algorithm>

#include "import/torchscript/builtins.h"
#include "import/torchscript/detached.h"
#include "ops/generate.h"

namespace sprat::torchscript {
namespace {

using Leaf = Outcome::Leaf;
using Values = std::vector<Value>;

constexpr int64_t most_unrolled_turns = 64;

// The sub-program carries the leaves of the carried places, and then the other arguments that it writes.
struct Loop {
  Detached detached;
  std::set<Place> carried;
  std::vector<size_t> order = {};  // The argument at each position after the turn.
  std::vector<Leaf> plan = {};     // For each argument that it carries.
  std::vector<Leaf> piles = {};

  void arrange(const std::set<size_t>& written) {
    order.clear();
    for (const bool is_carried : {true, false}) {
      for (size_t i = 0; i < detached.arguments.size(); ++i) {
        if ((i < detached.carried_arguments || written.contains(i)) == is_carried) order.push_back(i);
      }
      if (is_carried) plan.resize(order.size());
    }
  }

  Values trace(Graph& graph, const Statement& statement, const Values& given,
               const Detached::Finish& finish) const {
    Values arguments(order.size());
    for (size_t i = 0; i < order.size(); ++i) arguments[order[i]] = given[1 + i];
    return detached.trace(graph, statement.body, given[0], arguments, finish);
  }

  // What a turn passes on, for each argument that the loop carries. `given` are the turn's own.
  std::vector<Leaf> passed_on(const Outcome& turn, const Values& given) const {
    std::vector<Leaf> next;
    for (size_t i = 0; i < plan.size(); ++i) {
      const auto written = turn.written.find(order[i]);
      next.push_back({detached.arguments[order[i]],
                      order[i],
                      {},
                      false,
                      written == turn.written.end() ? given[1 + i] : written->second.value});
    }
    for (const Place& place : carried) {
      if (turn.changed.contains(place) && turn.with_outer_lists.contains(place)) throw CannotCross();
      zip(detached.places.at(place), turn.places.at(place), [&](const size_t* before, const size_t* after) {
        if (before == nullptr) throw CannotCross();
        if (after != nullptr) next[*before] = turn.leaves[*after];
        return *before;
      });
    }
    return next;
  }

  Values results_of(const Outcome& turn, const Values& given) const {
    if (!std::ranges::includes(carried, turn.changed)) throw CannotCross();
    Values results = {turn.goes_on};
    const std::vector<Leaf> next = passed_on(turn, given);
    for (size_t i = 0; i < next.size(); ++i) {
      detached.check_sharing(plan[i], next[i]);
      results.push_back(next[i].value);
    }
    for (size_t i = 0; i < piles.size(); ++i) {
      detached.check_sharing(piles[i], turn.piles[i]);
      results.push_back(turn.piles[i].value);
    }
    return results;
  }

  // Takes in what a rehearsal has shown. Returns false if that changes what it was told, so that it is no
  // guide to later turns.
  bool learn(const Outcome& turn, const Values& given) {
    std::set<size_t> written(order.begin(), order.begin() + std::ssize(plan));
    const size_t known = written.size();
    for (const auto& [argument, leaf] : turn.written) written.insert(argument);
    if (written.size() > known) {
      arrange(written);
      return false;
    }
    bool is_steady = true;
    plan = passed_on(turn, given);
    piles = turn.piles;
    for (size_t i = 0; i < plan.size(); ++i) {
      Traits& first = detached.arguments[order[i]];
      Leaf& next = plan[i];
      detached.check_sharing({first}, {next.traits});
      const Traits told = first;
      if (first.layout != next.traits.layout) first.layout = Tensor::Layout::unknown;
      first.may_overlap |= next.traits.may_overlap;
      is_steady &= first.layout == told.layout && first.may_overlap == told.may_overlap;
      next.traits.layout = first.layout;
      next.traits.may_overlap = first.may_overlap;
      // A write must reach the same tensor in every turn.
      if (!turn.written.contains(order[i])) next.argument.reset();
      if (turn.written.contains(order[i]) && next.argument != order[i]) throw CannotCross();
    }
    if (!is_steady) return false;
    std::erase_if(detached.writable, [&](size_t argument) { return !turn.written.contains(argument); });
    spread_sharing();
    return true;
  }

  // What one turn's result shares with a carried argument, it shares with all that earlier turns gave.
  void spread_sharing() {
    std::set<size_t> shared;
    std::vector<Leaf*> sharing;
    for (std::vector<Leaf>* leaves : {&plan, &piles}) {
      for (Leaf& leaf : *leaves) {
        if (leaf.argument || leaf.shares.empty()) continue;
        shared.insert(leaf.shares.begin(), leaf.shares.end());
        sharing.push_back(&leaf);
      }
    }
    for (const size_t argument : shared) {
      // A later turn would change what an earlier one has passed on.
      if (detached.writable.contains(argument)) throw CannotCross();
      if (argument < detached.carried_arguments) plan[argument].is_entangled = true;
    }
    for (Leaf* leaf : sharing) {
      leaf->shares = shared;
      leaf->is_entangled = true;
    }
    // A loop may make no turn.
    for (size_t i = 0; i < detached.carried_arguments; ++i) {
      if (plan[i].traits.is_tensor) plan[i].shares.insert(i);
    }
  }

  std::vector<TensorType> likely_results() const {
    std::vector<TensorType> types = {{DType::boolean}};
    for (const std::vector<Leaf>* leaves : {&plan, &piles}) {
      for (const Leaf& leaf : *leaves) types.push_back(leaf.traits.type);
    }
    return types;
  }

  ops::Loop operands(Heap& heap, std::span<const Datum> leaves) const {
    ops::Loop made;
    for (size_t i = 0; i < order.size(); ++i)
      (i < plan.size() ? made.carried : made.captured).push_back(heap.value_of(leaves[order[i]]));
    return made;
  }
};

// A body that picks from a list by the turn would be planned for each item.
bool may_walk_a_list(const Detached& detached, int64_t turns) {
  return std::ranges::any_of(detached.places, [&](const auto& place) {
    return !place.first.module && std::ssize(place.second.parts) >= turns;
  });
}

// Whether a `while` loop works on data, and open sizes may decide when it ends. Unrolling it would put a
// guard on each number of turns.
bool may_end_by_sizes(Heap& heap, const Statement& loop, const Frame& frame) {
  const Usage usage(loop);
  heap.spend(usage.size);
  bool has_data = false;
  bool has_open_size = false;
  for (const auto& [name, use] : usage.variables) {
    const auto found = frame.variables.find(name);
    if (found == frame.variables.end() || use.reads == 0) continue;
    const Tensor* tensor = found->second.tensor();
    has_data |= tensor != nullptr && !tensor->last_value().is_constant();
    has_open_size |= tensor != nullptr ? tensor->last_value().dims().is_open() : found->second.varies();
  }
  return ops::count_varies(heap.graph, has_data && has_open_size);
}

}  // namespace

// Makes all the turns that are left. Throws CannotCross, having changed nothing that is read, if it cannot.
void Interpreter::loop_as_subprogram(const Statement& statement, const Datum& count_or_condition,
                                     Frame& frame) {
  constexpr int most_rehearsals = 6;
  const bool counted = statement.kind == Statement::Kind::for_loop;
  const auto find_module = [this](const std::string& path) { return &module_at(path); };
  std::vector<Datum> leaves;
  std::set<Place> carried = Detached(*this, statement, frame, {}, leaves).assigned;
  std::shared_ptr<Loop> loop;
  bool is_learnt = false;
  for (int rehearsals = 0; !is_learnt; ++rehearsals) {
    if (rehearsals == most_rehearsals) throw CannotCross();
    if (!loop) {
      loop = std::make_shared<Loop>(Loop{{*this, statement, frame, carried, leaves}, carried});
      loop->arrange({});
    }
    if (counted && !count_or_condition.varies() && !heap.graph.inline_bodies &&
        may_walk_a_list(loop->detached, count_or_condition.integer()))
      throw CannotCross();
    const ops::Loop operands = loop->operands(heap, leaves);
    Values arguments = ops::turn_and_carried(heap.graph, operands.carried);
    arguments.insert(arguments.end(), operands.captured.begin(), operands.captured.end());
    bool has_new_places = false;
    const auto learn = [&](const Outcome& turn, const Values& given) {
      for (const Place& place : turn.changed) has_new_places |= carried.insert(place).second;
      for (const Place& place : carried) {
        if (!read(place, frame).is_unset() || turn.places.at(place).kind == Skeleton::Kind::unset) continue;
        // Nothing reads it before a turn sets it, but the first turn needs something to take.
        std::vector<Datum> zeros;
        for (const Leaf& leaf : turn.leaves)
          zeros.push_back(leaf.traits.with_value(heap, ops::full(heap.graph, leaf.traits.type, 0)));
        write(place, frame, Unpacker{heap, find_module, zeros}.unpack(turn.places.at(place)));
        has_new_places = true;
      }
      is_learnt = !has_new_places && loop->learn(turn, given);
      return Values();
    };
    const ops::Body rehearsal = [&](Graph& graph, const Values& given) {
      return loop->trace(graph, statement, given, [&](const Outcome& turn) { return learn(turn, given); });
    };
    if (!ops::rehearse(heap.graph, rehearsal, arguments)) throw CannotCross();
    if (has_new_places) loop.reset();
  }

  Detached& detached = loop->detached;
  ops::Loop made = loop->operands(heap, leaves);
  (counted ? made.count : made.condition) = heap.value_of(count_or_condition);
  made.body = [loop, &statement](Graph& graph, const Values& given) {
    return loop->trace(graph, statement, given,
                       [&](const Outcome& turn) { return loop->results_of(turn, given); });
  };
  made.rows.resize(made.joined = loop->piles.size());
  made.likely = loop->likely_results();
  begin_layer("prim::loop");
  const Values results = ops::loop(heap.graph, made);

  for (size_t i = 0; i < loop->plan.size(); ++i) {
    if (detached.writable.contains(loop->order[i])) leaves[loop->order[i]].tensor()->write_back(results[i]);
  }
  detached.watch(leaves);
  Tensor* entangled = nullptr;
  std::vector<Datum> last = leaves;
  for (size_t i = 0; i < detached.carried_arguments; ++i) {
    if (!detached.writable.contains(i))
      last[i] = detached.result_for(heap, loop->plan[i], results[i], leaves, entangled);
  }
  for (size_t i = 0; i < loop->piles.size(); ++i) {
    const Value rows = results[loop->plan.size() + i];
    add_rows(frame, detached.piles[i].name,
             detached.result_for(heap, loop->piles[i], rows, leaves, entangled));
  }
  for (const Place& place : carried)
    write(place, frame, Unpacker{heap, find_module, last}.unpack(detached.places.at(place)));
}

void Interpreter::loop(const Statement& statement, Frame& frame) {
  const bool counted = statement.kind == Statement::Kind::for_loop;
  const Expression& range = statement.value;
  require(!counted || (range.kind == Expression::Kind::call && range.parts[0].is_name("range") &&
                       range.parts.size() == 2),
          "a for loop runs through something else than range(count)");
  const auto detach = [&](const Datum& count_or_condition) {
    if (!heap.graph.allows_subprograms || inseparable_.contains(&statement)) return false;
    try {
      loop_as_subprogram(statement, count_or_condition, frame);
      return true;
    } catch (const CannotCross&) {
      inseparable_.insert(&statement);
      return false;
    }
  };
  const Datum count = counted ? evaluate(range.parts[1], frame) : Datum();
  if (counted && !count.is_unknown() &&
      (ops::count_varies(heap.graph, count.varies()) || count.integer() > most_unrolled_turns) &&
      detach(count))
    return;
  const int64_t turns = counted && !count.is_unknown() ? count.integer() : INT64_MAX;
  for (int64_t turn = 0; turn < turns && !frame.result; ++turn) {
    const Datum condition = counted ? count : evaluate(statement.value, frame);
    if (counted) assign(statement.target, count.is_unknown() ? count : Item(turn), frame);
    const bool has_seen_enough = exploring && turn == most_unrolled_turns && !Usage(statement).has_effects;
    if (condition.is_unknown() || has_seen_enough) return explore(statement.body, {}, frame);
    const bool is_time = !counted && !exploring &&
                         ((turn == 0 && may_end_by_sizes(heap, statement, frame)) || condition.varies() ||
                          turn == most_unrolled_turns);
    if (is_time && detach(condition)) return;
    if (!counted && !is_true(heap, condition)) return;
    execute(statement.body, frame);
  }
}

}  // namespace sprat::torchscript
