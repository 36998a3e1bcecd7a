// `cond` on data, and `map` and `scan` over many rows or an open number of them, as sub-programs. A body has
// an interpreter of its own, whose slots start with what the body reads of those around it.
#include <algorithm>

#include "import/aten/compose.h"
#include "import/pte/interpreter.h"

namespace sprat::pte {

using Values = std::vector<Value>;

struct Interpreter::Detached {
  const Method& method;
  int depth;
  std::map<int32_t, Item> numbers = {};  // Those that never vary.
  SlotList carried = {};                 // It reads and writes these, and only reads the `captured`.
  SlotList captured = {};

  // `arguments` are the values of `carried` and `captured`.
  void run(Interpreter& inner, const Block& block, std::span<const Value> arguments) const {
    inner.depth_ = depth;
    inner.memory_.become_body();
    inner.numbers_.insert(numbers.begin(), numbers.end());
    // A captured view of a carried tensor shows the first turn's.
    for (size_t i = 0; i < captured.size(); ++i) inner.set_value(captured[i], arguments[carried.size() + i]);
    for (size_t i = 0; i < carried.size(); ++i) inner.set_value(carried[i], arguments[i]);
    inner.run_block(block);
  }
};

Value Interpreter::value_in(int32_t slot) {
  const Item item = read(slot);
  return item.as_tensor(graph_, item.dtype());
}

void Interpreter::set_value(int32_t slot, Value value) {
  write(slot, method_.tensor(slot) != nullptr ? Item(value) : aten::number_of(value));
}

Interpreter::Detached Interpreter::detach(std::span<const Block> blocks, Accesses& accesses) {
  if (depth_ >= graph_.limits().max_nesting)
    fail(Code::limit_exceeded, "branches and loops are nested more than {} deep, the limit",
         graph_.limits().max_nesting);
  for (const Block& block : blocks) graph_.count_tracing(accesses.add(method_, block));
  // A side that leaves a buffer alone passes it on.
  for (const int32_t slot : accesses.written) {
    if (method_.tensor(slot) != nullptr && memory_.is_state(slot)) accesses.read.insert(slot);
  }
  Detached detached = {method_, depth_ + 1};
  for (const int32_t slot : accesses.read) {
    if (method_.tensor(slot) != nullptr) {
      if (memory_.holds(slot))
        (accesses.written.contains(slot) ? detached.carried : detached.captured).push_back(slot);
    } else if (const auto found = numbers_.find(slot); found != numbers_.end()) {
      const Item& number = found->second;
      if (number.symbol() != nullptr || number.is_open()) {
        detached.captured.push_back(slot);
      } else {
        detached.numbers.emplace(slot, number);
      }
    }
  }
  return detached;
}

std::optional<size_t> Interpreter::branch_as_subprogram(size_t jump, Value condition) {
  if (ops::is_worth_inlining(condition) || !inseparable_.insert(jump).second) return {};
  const std::optional<std::array<Block, 2>> sides = sides_of(method_, jump);
  if (!sides) return {};
  Accesses accesses;
  const Detached detached = detach(*sides, accesses);
  // Each side moves its results to the same slots.
  std::array<Accesses, 2> own;
  for (const size_t side : {0, 1}) own[side].add(method_, (*sides)[side]);
  SlotList results = detached.carried;
  std::ranges::copy_if(own[0].written, std::back_inserter(results), [&](int32_t slot) {
    return own[1].written.contains(slot) && std::ranges::count(detached.carried, slot) == 0;
  });

  ops::Branch branch = {condition};
  for (const SlotList* slots : {&detached.carried, &detached.captured}) {
    for (const int32_t slot : *slots) branch.captured.push_back(value_in(slot));
  }
  for (const size_t side : {1, 0}) {
    ops::Body& body = side == 0 ? branch.if_true : branch.if_false;
    body = [detached, results, block = (*sides)[side]](Graph& graph, const Values& arguments) {
      Interpreter inner(detached.method, graph);
      detached.run(inner, block, arguments);
      Values given;
      for (const int32_t slot : results) given.push_back(inner.value_in(slot));
      return given;
    };
    branch.likely = ops::rehearse(graph_, body, branch.captured);
    if (!branch.likely) return {};
  }
  graph_.begin_layer("cond", true);
  const Values given = ops::branch(branch);
  for (size_t i = 0; i < results.size(); ++i) set_value(results[i], given[i]);
  inseparable_.erase(jump);
  return (*sides)[1].end;
}

std::optional<size_t> Interpreter::loop_as_subprogram(size_t first, size_t jump) {
  constexpr int64_t most_unrolled_turns = 16;
  if (!graph_.allows_subprograms || inseparable_.contains(jump)) return {};
  const std::optional<CountedLoop> found = loop_of(method_, jump);
  if (!found) inseparable_.insert(jump);
  if (!found || found->body.first != first || !read(found->turn).equals(0)) return {};
  const Item count = read(found->count);
  if (!ops::count_varies(graph_, count.symbol() != nullptr || count.is_open()) &&
      count.integer() <= most_unrolled_turns)
    return {};

  Accesses accesses;
  Detached detached = detach({&found->body, 1}, accesses);
  inseparable_.insert(jump);
  if (accesses.written.contains(found->turn) || accesses.written.contains(found->count)) return {};
  SlotList gathered;
  for (const auto& [slot, turn] : accesses.appended) {
    if (turn == found->turn) gathered.push_back(slot);
  }
  ops::Loop loop = {.count = value_in(found->count),
                    .rows = std::vector<std::optional<TensorType>>(gathered.size())};
  for (const int32_t slot : detached.carried) loop.carried.push_back(value_in(slot));
  for (const int32_t slot : detached.captured) loop.captured.push_back(value_in(slot));
  loop.body = [detached, gathered, counted = *found](Graph& graph, const Values& arguments) {
    Interpreter inner(detached.method, graph);
    inner.turn_ = counted.turn;
    inner.numbers_[counted.turn] = aten::Symbol{arguments[0]};
    detached.run(inner, counted.body, std::span(arguments).subspan(1));
    Values given = {graph.scalar<uint8_t>(1)};
    for (const int32_t slot : detached.carried) given.push_back(inner.value_in(slot));
    for (const int32_t slot : gathered) {
      require(inner.rows_.contains(slot), "a turn of a loop gives no row for value {}", slot);
      given.push_back(inner.rows_[slot]);
    }
    return given;
  };
  Values arguments = ops::turn_and_carried(graph_, loop.carried);
  arguments.insert(arguments.end(), loop.captured.begin(), loop.captured.end());
  loop.likely = ops::rehearse(graph_, loop.body, arguments);
  if (!loop.likely) return {};

  graph_.begin_layer("loop", true);
  const Values given = ops::loop(graph_, loop);
  // Rows that nothing reads may lie where other tensors do.
  for (size_t i = 0; i < gathered.size(); ++i) set_value(gathered[i], given[detached.carried.size() + i]);
  for (size_t i = 0; i < detached.carried.size(); ++i) set_value(detached.carried[i], given[i]);
  numbers_[found->turn] = count;
  inseparable_.erase(jump);
  return jump + 1;
}

}  // namespace sprat::pte
