// Runs a method's instructions on graph values. Shapes, and the numbers that follow from them, are computed
// here and now, so short loops unroll and branches on shapes vanish. control.cpp has the others.
#include "import/pte/interpreter.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "import/aten/language.h"
#include "import/pte/xnnpack.h"
#include "ops/elementwise.h"
#include "ops/generate.h"
#include "ops/layout.h"
#include "ops/reduce.h"
#include "ops/sizes.h"

namespace sprat::pte {
namespace {

using aten::Item;

constexpr size_t items_of_a_step = 16;

// `aten::_softmax.out` gives "softmax", and `aten::permute_copy.out` "permute".
std::string layer_stem(std::string_view name) {
  name.remove_prefix(name.find("::") + 2);
  if (name.starts_with('_')) name.remove_prefix(1);
  if (name.ends_with("_copy")) name.remove_suffix(5);
  if (name.ends_with('_')) name.remove_suffix(1);
  return std::string(name);
}

// All the inputs' shapes, or nothing if each is the one that the file declares.
std::string shapes_below_their_bounds(const Method& method, const Graph& graph) {
  std::string shapes;
  bool below = false;
  size_t given = 0;
  for (const int32_t slot : method.inputs) {
    if (!is_given(method, slot)) continue;
    const Shape shape = graph.inputs.at(given++).dims().hint();
    below |= method.tensor(slot) != nullptr && method.tensor(slot)->type.shape != shape;
    shapes += fmt::format("{}{}", shapes.empty() ? "" : ", ", shape);
  }
  return below ? shapes : "";
}

}  // namespace

Interpreter::Interpreter(const Method& method, Graph& graph)
    : method_(method),
      graph_(graph),
      memory_(graph, method),
      budget_(graph.limits(), items_of_a_step, "a loop runs for the steps of", method.instructions.size()),
      loop_ends_(loop_ends(method)) {
  for (const std::string& name : method.operators) operators_.push_back(aten::find_operator(name));
}

void Interpreter::run() {
  bind_inputs();
  run_block({0, method_.instructions.size()});
  for (const int32_t slot : method_.outputs) graph_.outputs.push_back(output(slot));
  memory_.store_states();
}

void Interpreter::run_block(const Block& block) {
  for (size_t at = block.first; at < block.end;) {
    try {
      // Of the loops that start here, the outermost.
      std::optional<size_t> next;
      const auto [first, last] = loop_ends_.equal_range(at);
      for (auto loop = last; loop != first && !next;) {
        budget_.spend(1);
        if ((--loop)->second < block.end) next = loop_as_subprogram(at, loop->second);
      }
      at = next ? *next : step(at);
    } catch (Failure& failure) {
      failure.add_place(place_of(at));
      throw;
    }
  }
}

void Interpreter::bind_inputs() {
  size_t given = 0;
  for (const int32_t slot : method_.inputs) {
    if (!is_given(method_, slot)) continue;
    const Value input = graph_.inputs.at(given++);
    if (method_.tensor(slot) != nullptr) {
      memory_.write(slot, input);
    } else {
      check_fixed_number(given - 1, read(slot), input);
    }
  }
}

// The exporter built its number into the program, so any other would be ignored without a word.
void Interpreter::check_fixed_number(size_t position, const Item& exported, Value input) {
  const Item given = Item(aten::Symbol{input}).resolved();
  const bool equal = input.dtype() == DType::float64
                         ? given.real() == exported.real() || std::abs(given.real() - exported.real()) <=
                                                                  1e-4 + 1e-5 * std::abs(exported.real())
                         : given.integer() == exported.integer();
  if (!equal) {
    fail(Code::invalid_input,
         "input {} is {}, but the model was exported for {} and ignores any other number. To vary it, "
         "export "
         "the model with a tensor in its place",
         position, given.real(), exported.real());
  }
}

Value Interpreter::output(int32_t slot) {
  if (const auto* text = method_.get<std::string>(slot)) {
    return graph_.constant({DType::uint8, {std::ssize(*text)}}, Bytes::copy_of(text->data(), text->size()));
  }
  const Item item = read(slot);
  if (item.is_none()) return ops::full(graph_, {DType::float32, {0}}, 0);
  if (method_.tensor(slot) != nullptr) return item.tensor();
  return item.as_tensor(graph_, stored(slot).dtype());
}

// Returns the next instruction.
size_t Interpreter::step(size_t at) {
  const Instruction& instruction = method_.instructions[at];
  const SlotList& slots = instruction.slots;
  budget_.spend(std::max(items_of_a_step, slots.size()));
  switch (instruction.kind) {
    case Instruction::Kind::kernel:
      call_kernel(instruction.target, slots);
      break;
    case Instruction::Kind::delegate:
      call_delegate(*method_.delegates[instruction.target].xnnpack, slots);
      break;
    case Instruction::Kind::move:
      write(slots[1], read(slots[0]));
      break;
    case Instruction::Kind::jump_if_false: {
      const Item condition = read(slots[0]);
      if (!condition.is_tensor() && condition.symbol() == nullptr)
        return condition.integer() != 0 ? at + 1 : instruction.target;
      const Value holds = truth_of(condition);
      if (const std::optional<size_t> next = branch_as_subprogram(at, holds)) return *next;
      return graph_.read(ops::fold_sizes(holds)).as<uint8_t>()[0] != 0 ? at + 1 : instruction.target;
    }
    case Instruction::Kind::nothing:
      break;
  }
  return at + 1;
}

std::string Interpreter::place_of(size_t at) const {
  const Instruction& instruction = method_.instructions[at];
  std::string place = fmt::format("instruction {}", at);
  if (instruction.kind == Instruction::Kind::kernel) place += ", " + method_.operators[instruction.target];
  return place;
}

// A tensor's is that of all its elements.
Value Interpreter::truth_of(const Item& condition) {
  const Value flags = condition.as_tensor(graph_, DType::boolean);
  if (flags.is_empty()) return graph_.scalar<uint8_t>(1);
  return flags.elements() == 1 ? flags : ops::reduce(Reduce::min, flags, 0, flags.rank());
}

void Interpreter::call_kernel(size_t target, const SlotList& slots) {
  if (method_.operators[target] == append_row) return call_append_row(slots);
  const aten::Operator& known = *operators_[target];
  const size_t count = argument_count(method_, known, slots);
  const int32_t result = slots.back();
  const auto* results = method_.get<SlotList>(result);

  graph_.begin_layer(layer_stem(known.name), true);
  const bool overwrites_self = known.name == "aten::copy_" && method_.tensor(slots[0]) != nullptr;
  if (overwrites_self && !memory_.is_defined(slots[0])) define_destination(slots[0], slots[1]);
  aten::Arguments arguments(graph_, count, [&](size_t i) { return read(slots[i]); });
  const TensorSlot* first =
      method_.tensor(results == nullptr || results->empty() ? result : results->front());
  if (first != nullptr) arguments.result_dtype = first->type.dtype;
  const TensorSlot* self = method_.tensor(slots[0]);
  arguments.first_is_channels_last = self != nullptr && self->order == Shape{0, 2, 3, 1};

  const Item made =
      self != nullptr && self->complex ? aten::lower_on_complex(known, arguments) : known.lower(arguments);
  if (known.returns == aten::Returns::in_place) write(slots[0], made);
  const std::vector<size_t> caches = aten::written_caches(known);
  for (size_t i = 0; i < caches.size(); ++i) write(slots[caches[i]], made.list()[i + 1]);
  write(result, caches.empty() ? made : made.list()[0]);
}

// Only the shape of what `copy_` overwrites matters, and it is no state if nothing has written it yet.
void Interpreter::define_destination(int32_t destination, int32_t source) {
  const TensorSlot& tensor = *method_.tensor(destination);
  const Dims shape = tensor.dynamic ? read(source).tensor().dims() : tensor.type.shape;
  memory_.write(destination, ops::full(graph_, OpenType(tensor.type).with_shape(shape), 0));
}

void Interpreter::call_append_row(const SlotList& slots) {
  require(slots.size() == 3 && method_.tensor(slots[0]) != nullptr, "it takes a tensor, a row and an index");
  graph_.begin_layer("stack", true);
  const Value row = read(slots[1]).tensor();
  if (turn_ != no_slot && slots[2] == turn_) {
    rows_[slots[0]] = row;
  } else {
    memory_.append_row(slots[0], read(slots[2]).integer(), row);
  }
}

// The payload sees each argument as it lies in memory.
void Interpreter::call_delegate(const XnnpackPayload& payload, const SlotList& slots) {
  budget_.spend(payload.table_entries());
  const auto tensor_at = [&](size_t position) -> const TensorSlot& {
    require(position < slots.size() && method_.tensor(slots[position]) != nullptr,
            "the XNNPACK payload uses argument {}, and the call has no such tensor", position);
    return *method_.tensor(slots[position]);
  };
  const auto input = [&](size_t position) {
    const Shape& order = tensor_at(position).order;
    return ops::transpose(read(slots[position]).tensor(), order);
  };
  for (auto [position, value] : payload.trace(graph_, input)) {
    const TensorSlot& tensor = tensor_at(position);
    if (tensor.type.shape.rank() == 0) value = ops::reshape(value, {});
    write(slots[position], ops::transpose(value, inverse_order(tensor.order)));
  }
}

// What the file holds in a slot that is neither a tensor nor a list of slots.
Item Interpreter::stored(int32_t slot) const {
  if (const auto* flag = method_.get<bool>(slot)) return *flag;
  if (const auto* integer = method_.get<int64_t>(slot)) return *integer;
  if (const auto* real = method_.get<double>(slot)) return *real;
  if (const auto* text = method_.get<std::string>(slot)) return *text;
  if (const auto* reals = method_.get<std::vector<double>>(slot))
    return Item::List(reals->begin(), reals->end());
  if (const auto* flags = method_.get<std::vector<bool>>(slot))
    return Item::List(flags->begin(), flags->end());
  return {};
}

Item Interpreter::read(int32_t slot) {
  if (method_.tensor(slot) != nullptr) return memory_.read(slot);
  if (const auto* list = method_.get<SlotList>(slot)) {
    budget_.spend(list->size());
    Item::List items;
    for (const int32_t item : *list) items.push_back(read(item));
    return items;
  }
  const auto found = numbers_.find(slot);
  if (found != numbers_.end()) return found->second;
  Item item = stored(slot);
  if (item.is_list()) budget_.spend(item.list().size());
  if (const auto* text = method_.get<std::string>(slot)) budget_.spend(text->size() / 256);
  return item;
}

void Interpreter::write(int32_t slot, const Item& item) {
  if (const TensorSlot* tensor = method_.tensor(slot)) {
    memory_.write(slot, ops::narrow(item.tensor(), tensor->type.dtype));
  } else if (const auto* list = method_.get<SlotList>(slot)) {
    const Item::List& items = item.list();
    require(items.size() == list->size(), "it gives {} results, but the file says {}", items.size(),
            list->size());
    // None stands for a result that only training would read.
    for (size_t i = 0; i < items.size(); ++i) {
      if (!items[i].is_none()) write((*list)[i], items[i]);
    }
  } else {
    require(slot != no_slot && item.is_number(), "value {} cannot hold a tensor or a list", slot);
    numbers_[slot] = item;
  }
}

bool is_supported(std::string_view name) {
  return name == append_row || aten::find_operator(name) != nullptr;
}

bool is_given(const Method& method, int32_t slot) {
  return method.get<std::monostate>(slot) == nullptr && method.get<std::string>(slot) == nullptr;
}

void trace(const Method& method, Graph& graph) {
  try {
    Interpreter(method, graph).run();
  } catch (const Failure& failure) {
    // The file does not say which dimensions of a dynamic input are fixed, or equal, or how small they may
    // be.
    const std::string shapes = shapes_below_their_bounds(method, graph);
    if (failure.error().code != Code::invalid_model || shapes.empty()) throw;
    fail(Code::invalid_input, "the model does not accept inputs of shape {}: {}", shapes,
         failure.error().message);
  }
}

}  // namespace sprat::pte
