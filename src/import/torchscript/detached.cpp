#include "import/torchscript/detached.h"

#include <algorithm>

#include "import/torchscript/operators.h"

namespace sprat::torchscript {
namespace {

bool holds_stored_list(const Datum& value) {
  const Collection* whole = value.collection();
  if (whole == nullptr) return value.object() != nullptr && value.object()->stored && !value.object()->path;
  return (whole->stored && whole->kind != Collection::Kind::tuple) ||
         std::ranges::any_of(whole->items, holds_stored_list);
}

}  // namespace

Detached::Detached(Interpreter& outer, const Statement& statement, const Frame& frame,
                   const std::set<Place>& carried, std::vector<Datum>& leaves)
    : archive_(outer.archive_),
      statement_(statement),
      function_(*frame.function),
      module_path_(*outer.module_->path),
      depth_(outer.depth_) {
  const Usage& whole = outer.usage_of(function_);
  const Usage own(statement);
  outer.heap.spend(own.size);
  if (own.returns || outer.has_changed_nameless_module_) throw CannotCross();
  const std::set<std::string_view> overwritten = surely_assigned(statement);
  std::set<Place> taken = outer.set_attributes_;
  for (const auto& [name, use] : own.variables) {
    if (use.mentions == whole.variables.at(name).mentions || statement.target.is_name(name)) continue;
    const Place place = {std::nullopt, std::string(name)};
    const auto found = frame.variables.find(name);
    const std::optional<ops::Joint> joint = whole.joint_of(name);
    if (joint && use.mentions == use.appends.size() && found != frame.variables.end()) {
      piles.push_back({place.name, *joint});
      continue;
    }
    if (use.assignments > 0) assigned.insert(place);
    if (found != frame.variables.end() && (use.reads > 0 || !overwritten.contains(name))) taken.insert(place);
  }

  Packer packer(outer.heap);
  for (const Place& place : carried) places[place] = packer.pack(outer.read(place, frame), true);
  carried_arguments = packer.leaves.size();
  for (const Place& place : taken) {
    if (!carried.contains(place)) places[place] = packer.pack(outer.read(place, frame));
  }
  leaves = packer.leaves;
  outer.heap.spend(leaves.size() * leaves.size() / 16);
  for (size_t i = 0; i < leaves.size(); ++i) {
    arguments.push_back(Traits::of(outer.heap, leaves[i]));
    const Tensor* tensor = leaves[i].tensor();
    const auto shares = [&](const Datum& other) {
      return other.tensor() != nullptr && tensor->may_share(*other.tensor());
    };
    // A write would not show in another argument.
    if (tensor != nullptr && !tensor->is_read_only() && std::ranges::count_if(leaves, shares) == 1)
      writable.insert(i);
  }
}

std::vector<Value> Detached::trace(Graph& graph, const std::vector<Statement>& block, Value turn,
                                   const std::vector<Value>& values, const Finish& finish) const {
  Interpreter inner(archive_, graph);
  Heap& heap = inner.heap;
  inner.module_ = &inner.module_at(module_path_);
  inner.depth_ = depth_;
  std::vector<Datum> leaves;
  for (size_t i = 0; i < values.size(); ++i) {
    Tensor* tensor = leaves.emplace_back(arguments[i].with_value(heap, values[i])).tensor();
    // So that a write to it fails, and is not lost.
    if (tensor != nullptr) tensor->stored = !writable.contains(i);
  }
  const Unpacker unpacker = {heap, [&](const std::string& path) { return &inner.module_at(path); }, leaves,
                             true};
  Frame frame = {&function_};
  std::map<Place, Datum> before;
  for (const auto& [place, skeleton] : places)
    inner.write(place, frame, before[place] = unpacker.unpack(skeleton));
  for (const Pile& pile : piles)
    inner.write({std::nullopt, pile.name}, frame, heap.collection(Collection::Kind::list));
  inner.is_body_ = true;

  const bool counted = statement_.kind == Statement::Kind::for_loop;
  if (counted) inner.assign(statement_.target, Item(aten::Symbol{turn}), frame);
  inner.execute(block, frame);
  const Datum goes_on = turn && !counted ? inner.evaluate(statement_.value, frame) : Item(true);
  try {
    Outcome outcome = outcome_of(inner, frame, before, leaves, values);
    outcome.goes_on = heap.value_of(goes_on);
    return finish(outcome);
  } catch (const CannotCross&) {
    fail(Code::unsupported,
         "for these inputs, a branch or a loop on data gives other kinds of values, or shares or changes "
         "other "
         "tensors, than it did for the first. Add .clone() to the tensors that it passes on, or trace the "
         "model");
  }
}

Outcome Detached::outcome_of(Interpreter& inner, const Frame& frame, const std::map<Place, Datum>& before,
                             std::span<const Datum> leaves, const std::vector<Value>& values) const {
  Heap& heap = inner.heap;
  Outcome outcome;
  std::set<Place> candidates = assigned;
  candidates.insert(inner.set_attributes_.begin(), inner.set_attributes_.end());
  Packer packer(heap);
  for (const Place& place : candidates) {
    const Datum value = inner.read(place, frame);
    outcome.places[place] = packer.pack(value, true);
    if (!place.module || !is_identical(value, before.at(place))) outcome.changed.insert(place);
    if (holds_stored_list(value)) outcome.with_outer_lists.insert(place);
  }

  // The data of each result, and then the items of each pile.
  std::vector<std::vector<Datum>> results;
  for (const Datum& leaf : packer.leaves) results.push_back({leaf});
  for (const Pile& pile : piles) results.push_back(frame.variables.at(pile.name).as_collection().items);
  heap.spend(results.size() * (results.size() + leaves.size()) / 16);
  const auto shares = [](const std::vector<Datum>& some, const Datum& one) {
    return one.tensor() != nullptr && std::ranges::any_of(some, [&](const Datum& each) {
             return each.tensor() != nullptr && each.tensor()->may_share(*one.tensor());
           });
  };
  for (size_t i = 0; i < results.size(); ++i) {
    const bool is_pile = i >= packer.leaves.size();
    const Datum datum = is_pile
                            ? heap.tensor(rows_of(heap, results[i], piles[i - packer.leaves.size()].joint))
                            : results[i][0];
    Outcome::Leaf leaf = {.traits = Traits::of(heap, datum), .value = heap.value_of(datum)};
    for (size_t k = 0; k < leaves.size(); ++k) {
      if (datum.tensor() != nullptr && datum.is(leaves[k])) leaf.argument = k;
      if (shares(results[i], leaves[k])) leaf.shares.insert(k);
    }
    for (size_t k = 0; k < packer.leaves.size(); ++k) {
      if (k == i || !shares(results[i], results[k][0])) continue;
      leaf.is_entangled = true;
      if (is_pile) outcome.leaves[k].is_entangled = true;
    }
    (is_pile ? outcome.piles : outcome.leaves).push_back(std::move(leaf));
  }
  for (const size_t i : writable) {
    const Value now = heap.value_of(leaves[i]);
    if (now != values[i]) outcome.written[i] = {.traits = Traits::of(heap, leaves[i]), .value = now};
  }
  return outcome;
}

void Detached::check_sharing(const Outcome::Leaf& planned, const Outcome::Leaf& actual) const {
  if (planned.traits.is_tensor != actual.traits.is_tensor || planned.traits.codes != actual.traits.codes ||
      (!planned.traits.is_tensor && planned.traits.type != actual.traits.type) ||
      (planned.argument && planned.argument != actual.argument))
    throw CannotCross();
  bool is_unforeseen = actual.is_entangled && !planned.is_entangled;
  for (const size_t i : actual.shares) {
    if (planned.shares.contains(i)) continue;
    is_unforeseen = true;
    if (writable.contains(i) || (i < writes_to_arguments_.size() && writes_to_arguments_[i].has_grown()))
      throw CannotCross();
  }
  if (is_unforeseen && std::ranges::any_of(writes_to_results_, &Tensor::Writes::has_grown))
    throw CannotCross();
}

void Detached::watch(std::span<const Datum> leaves) {
  for (const Datum& leaf : leaves)
    writes_to_arguments_.push_back(leaf.tensor() != nullptr ? leaf.tensor()->writes() : Tensor::Writes());
}

Datum Detached::result_for(Heap& heap, const Outcome::Leaf& planned, Value value,
                           std::span<const Datum> leaves, Tensor*& entangled) {
  Datum result = planned.traits.with_value(heap, value);
  Tensor* tensor = result.tensor();
  if (tensor == nullptr) return result;
  for (const size_t i : planned.shares) tensor->also_share(*leaves[i].tensor());
  if (planned.is_entangled) {
    if (entangled == nullptr) entangled = heap.tensor(value);
    tensor->also_share(*entangled);
  }
  writes_to_results_.push_back(tensor->writes());
  return result;
}

Skeleton zip(const Skeleton& left, const Skeleton& right, const LeafJoin& join) {
  const bool has_left = left.kind != Skeleton::Kind::unset;
  const bool has_right = right.kind != Skeleton::Kind::unset;
  if (has_left && has_right &&
      (!is_same_constant(left, right) || left.container != right.container ||
       left.parts.size() != right.parts.size() ||
       !std::ranges::equal(left.keys, right.keys, is_same_constant)))
    throw CannotCross();
  Skeleton made = has_left ? left : right;
  if (made.kind == Skeleton::Kind::leaf)
    made.leaf = join(has_left ? &left.leaf : nullptr, has_right ? &right.leaf : nullptr);
  for (size_t i = 0; i < made.parts.size(); ++i)
    made.parts[i] = zip(has_left ? left.parts[i] : left, has_right ? right.parts[i] : right, join);
  return made;
}

}  // namespace sprat::torchscript
