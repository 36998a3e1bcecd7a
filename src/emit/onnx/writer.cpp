#include "emit/onnx/writer.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "emit/tracing.h"
#include "ops/routines.h"
#include "passes/coded_weights.h"

namespace sprat::emit {
namespace {

TensorInfo info_of(const Port& port) {
  TensorInfo info = {port.name, port.dtype, port.shape};
  for (int axis = 0; axis < port.shape.rank(); ++axis) {
    if (port.symbols[axis].empty()) continue;
    info.shape[axis] = -1;
    info.dynamic = true;
  }
  return info;
}

// The lowest or the highest integer of a type.
Scalar extreme_of(DType dtype, double end) {
  const int bits = bit_width(dtype);
  if (dtype == DType::uint8 || dtype == DType::uint16 || dtype == DType::uint32 || dtype == DType::uint64)
    return end < 0 ? 0 : UINT64_MAX >> (64 - bits);
  return (end < 0 ? INT64_MIN : INT64_MAX) >> (64 - bits);
}

}  // namespace

Writer::Writer(Graph& graph, const MethodInfo& method, const DimensionNames& names) : graph_(graph) {
  begin_scope(0);
  scope_->arrivals = graph.inputs;
  for (size_t i = 0; i < graph.inputs.size(); ++i) {
    const Value input = graph.inputs[i];
    message.add_input(inputs_.emplace_back(port(method.inputs[i].name, input, names.inputs, i)));
    scope_->written[input->id] = {inputs_.back().name, identity_order(input.rank())};
  }
  for (size_t i = 0; i < graph.outputs.size(); ++i) {
    const std::string name = i < method.outputs.size() ? method.outputs[i].name : "output";
    outputs_.push_back(port(name, graph.outputs[i], names.outputs, i));
  }
}

void Writer::begin_scope(size_t observation) {
  const Subgraph subgraph = scope_ == nullptr ? Subgraph::main : message.add_subgraph();
  const Sizes sizes(message, *graph_.symbols(), [this](size_t symbol) { return read_symbol(symbol); });
  resume(scopes_.emplace_back(Scope{scope_, subgraph, observation, sizes}));
}

void Writer::resume(Scope& scope) {
  scope_ = &scope;
  message.current = scope.subgraph;
}

void Writer::write_nodes() {
  std::vector<bool> scheduled(graph_.node_count());
  size_t operands = 0;  // Of the observations so far.
  size_t found = 0;
  const auto pass_observations = [&] {
    while (found < graph_.observed.size() && scheduled[graph_.observed[found]->id]) ++found;
    for (size_t i = homes_.size(); i < graph_.observations.size(); ++i) {
      if (operands + graph_.observations[i].operands > found) return;
      operands += graph_.observations[i].operands;
      if (graph_.observations[i].subprogram) write_mark(i);
      homes_.push_back(scope_);
    }
  };
  // In this order no node waits for another, so nothing recurses deeply.
  for (const Value node : graph_.schedule()) {
    pass_observations();
    if (!node.is_constant()) written(node);
    scheduled[node->id] = true;
  }
  pass_observations();
}

Writer::Scope& Writer::home_of(const Guard& guard) {
  const size_t symbol = graph_.symbols()->expressions()[guard.expression - 1].last_symbol;
  const std::optional<size_t> observation = observation_of(graph_, symbol);
  return observation ? *homes_[*observation] : scopes_[0];
}

ModelFile Writer::finish_file(std::span<const Guard> checks) {
  ModelFile file;
  for (const Port& input : inputs_) file.inputs.push_back(info_of(input));
  for (size_t i = 0; i < outputs_.size(); ++i) {
    Port& port = outputs_[i];
    message.layer = port.name;
    const bool is_collected = scope_->collected.contains(i);
    if (is_collected) port = {port.name, port.dtype, {-1}, {""}};
    scope_->outputs.emplace_back(is_collected ? scope_->collected[i] : stored(graph_.outputs[i]), port);
    file.outputs.push_back(info_of(port));
  }
  for (Scope& scope : scopes_) {
    resume(scope);
    std::vector<Guard> own;
    std::ranges::copy_if(checks, std::back_inserter(own),
                         [&](const Guard& guard) { return &home_of(guard) == &scope; });
    message.layer = refusal_name;
    Name zero = own.empty() ? "" : scope.sizes.checked_zero(own);
    for (const Name& other : scope.zeros)
      zero = zero.empty() ? other : message.add_helper("Add", {zero, other});
    for (auto [result, port] : scope.outputs) {
      message.layer = port.name;
      // A runtime leaves out what no output needs.
      if (!zero.empty() && port.shape.rank() == 0) {
        const Name list =
            message.add("Reshape", {result, message.add_helper("Add", {message.integers({1}), zero})});
        result = message.add("Squeeze", {list, message.integers({0})});
      } else if (!zero.empty()) {
        const Name shape = message.add_helper("Add", {message.add("Shape", {result}), zero});
        result = message.add("Reshape", {result, shape}, {{"allowzero", int64_t{1}}});
      }
      message.add_output(result, port);
    }
  }
  file.bytes = message.serialize();
  file.warnings = warnings_;
  return file;
}

// Two dimensions have one name only if they are always equal: runtimes share memory by it.
Port Writer::port(const std::string& name, Value value, const std::vector<std::vector<std::string>>& names,
                  size_t index) {
  Port described = {message.unique_name(name), value.dtype(), value.dims().hint()};
  const auto is_taken = [&](const std::string& wanted) {
    return std::ranges::any_of(dimension_names_, [&](const auto& known) { return known.second == wanted; });
  };
  for (int axis = 0; axis < value.rank(); ++axis) {
    const Dim dim = value.dims()[axis].settled();
    if (dim.is_open() && !dimension_names_.contains(dim.identity())) {
      std::string own = printable(name_at(names, index, axis));
      if (own.empty() || is_taken(own)) own = fmt::format("{}_dim{}", described.name, axis);
      while (is_taken(own)) own += '_';
      dimension_names_[dim.identity()] = own;
    }
    described.symbols.push_back(dim.is_open() ? dimension_names_[dim.identity()] : "");
  }
  return described;
}

Name Writer::read_symbol(size_t symbol) {
  const std::optional<size_t> observation = observation_of(graph_, symbol);
  if (observation && !graph_.observations[*observation].subprogram) {
    const auto position = static_cast<int64_t>(symbol - graph_.observations[*observation].first_symbol);
    const Value observed = observed_by(graph_, *observation)[0];
    const Name list = message.cast(reshaped(stored(observed), Dims{-1}), DType::int64);
    return message.add_helper("Gather", {list, message.integers({position})});
  }
  const auto is_symbol = [&](Dim size) {
    if (!size.is_open() || size.identity().first != 0) return false;
    const Expression& own = graph_.symbols()->expressions()[size.identity().second - 1];
    return own.last_symbol == symbol && own.terms.empty() && !own.quotient && !own.minimum;
  };
  // The nearest, since callers give dummies for the inputs that only the other side of a branch reads.
  for (const Scope* scope = scope_; scope != nullptr; scope = scope->outer) {
    for (const Value arrival : scope->arrivals) {
      const Dim* found = std::ranges::find_if(arrival.dims(), is_symbol);
      if (found == arrival.dims().end()) continue;
      const auto& [tensor, order] = scope->written.at(arrival->id);
      const int64_t axis = order[found - arrival.dims().begin()];
      return message.add("Shape", {tensor}, {{"start", axis}, {"end", axis + 1}});
    }
  }
  fail(Code::internal, "no tensor has symbol {}", symbol);
}

const Written* Writer::find_written(Value value) const {
  // A runtime fuses a layer only with quantized weights in its own subgraph.
  for (const Scope* scope = scope_; scope != nullptr; scope = value.is_constant() ? nullptr : scope->outer) {
    if (const auto found = scope->written.find(value->id); found != scope->written.end())
      return &found->second;
  }
  return nullptr;
}

const Written& Writer::written(Value value) {
  if (const Written* found = find_written(value)) return *found;
  // Quantized constants stay quantized, so their recipe is written.
  if (value.is_constant() && !passes::is_dequantized(value))
    return scope_->written[value->id] = {message.constant(value.dtype(), value.shape(), evaluate(value)),
                                         identity_order(value.rank())};
  if (!value.is_constant()) message.layer = graph_.layer_name(value);
  return scope_->written[value->id] = at_place(printable(message.layer), [&] { return write_node(value); });
}

Written Writer::write_node(Value node) {
  if (node.is(ops::enter_op)) {
    Written outside = written(node.input(0));
    scope_->arrivals.push_back(node);
    return outside;
  }
  for (const auto family :
       {layout_lowerings(), arithmetic_lowerings(), layer_lowerings(), recurrent_lowerings(),
        resize_lowerings(), routine_lowerings(), selection_lowerings(), signal_lowerings()}) {
    const auto found = std::ranges::find(family, node->op, &Lowering::op);
    if (found != family.end()) return found->write(*this, node);
  }
  fail(Code::unsupported, "{} cannot be written as ONNX{}", node->op->name,
       routine_of(node) != nullptr ? ", which has no such fixed-point arithmetic" : "");
}

Name Writer::stored(Value value, const Shape& order) {
  if (value.is_constant() && !passes::is_dequantized(value) && order != identity_order(order.rank()))
    return stored(ops::transpose(value, inverse_order(order)));
  const auto& [tensor, own] = written(value);
  if (own == order) return tensor;
  const Integers moves = integers_of(as_stored(own, order).hint());
  Name& moved = scope_->transposed[{tensor, moves}];
  if (moved.empty()) moved = message.add("Transpose", {tensor}, {{"perm", moves}});
  return moved;
}

Name Writer::real(Value value, const Shape& order) {
  return value.quant() ? dequantized(stored(value, order), value->type) : stored(value, order);
}

Name Writer::dequantized(const Name& codes, const TensorType& type) {
  const Quant quant = type.quant;
  message.needs_next_opset |= bit_width(type.dtype) == 16;
  Name& reals = scope_->dequantized[{codes, quant.scale, quant.zero_point}];
  if (!reals.empty()) return reals;
  // ONNX has no zero point for 32-bit codes.
  if (type.dtype == DType::int32) {
    const Name steps =
        quant.zero_point == 0 ? codes : message.add("Sub", {codes, message.scalar(quant.zero_point)});
    return reals = message.add("DequantizeLinear", {steps, message.scalar(quant.scale)});
  }
  return reals = message.add("DequantizeLinear",
                             {codes, message.scalar(quant.scale), number(type.dtype, quant.zero_point)});
}

Shape Writer::order_for(Value node, size_t operands) {
  Value largest;
  for (const Value operand : std::span(node->inputs).first(operands)) {
    if (!operand.is_constant() && (!largest || operand->type.elements() > largest->type.elements()))
      largest = operand;
  }
  return written(largest ? largest : node.input(0)).order;
}

Name Writer::clamped(const Name& tensor, DType dtype, const Bounds& bounds) {
  if (bounds.unbounded()) return tensor;
  if (is_float(dtype) && bounds.min == 0 && std::isinf(bounds.max)) return message.add("Relu", {tensor});
  // An absent bound is the largest finite number, which would clamp an infinity.
  if (is_float(dtype))
    return message.add("Clip", {tensor, number(dtype, bounds.min), number(dtype, bounds.max)});
  // The operator's own rule turns the bounds into integers.
  const auto bound = [&](double end) {
    return stored(ops::clamp(ops::full(graph_, {dtype, {}}, extreme_of(dtype, end)), bounds));
  };
  return message.add("Clip", {tensor, bound(-1), bound(1)});
}

Name Writer::quantized(const Name& tensor, const TensorType& type) {
  if (bit_width(type.dtype) > 16) fail(Code::unsupported, "ONNX cannot quantize to {}", type.dtype);
  message.needs_next_opset |= bit_width(type.dtype) == 16;
  return message.add("QuantizeLinear",
                     {tensor, message.scalar(type.quant.scale), number(type.dtype, type.quant.zero_point)});
}

Name Writer::dynamically_quantized(const Name& tensor) {
  Name& codes = scope_->dynamic_codes[tensor];
  return codes = codes.empty() ? message.add("DynamicQuantizeLinear", {tensor}, {}, 3) : codes;
}

Name Writer::true_positions(const Name& mask) {
  Name& positions = scope_->true_positions[mask];
  return positions = positions.empty() ? message.add("NonZero", {reshaped(mask, Dims{-1})}) : positions;
}

Written Writer::finish(Value node, Name tensor, const Shape& order, const Bounds& bounds) {
  if (!node.quant()) return {clamped(tensor, node.dtype(), bounds), order};
  // Quantizing clamps to the range of codes by itself.
  if (!passes::bounds_of_codes(code_bounds(bounds, node->type), node->type).unbounded())
    tensor = clamped(tensor, DType::float32, bounds);
  return {quantized(tensor, node->type), order};
}

Name Writer::dequantized(const Name& tensor, Value like, DType codes, Value scales, Value zero_points) {
  if (!scales.is_constant() || (zero_points && !zero_points.is_constant())) return {};
  const Shape& blocks = scales.shape();
  Integers several;
  Integers partial;
  for (int axis = 0; axis < blocks.rank(); ++axis) {
    if (blocks[axis] != 1) several.push_back(axis);
    if (!same(blocks[axis], like.dims()[axis])) partial.push_back(axis);
  }
  Shape shape;
  std::vector<Attribute> attributes;
  if (several.size() == 1 && same(blocks[several[0]], like.dims()[several[0]])) {
    shape = {blocks.elements()};
    attributes = {{"axis", several[0]}};
  } else if (!several.empty() && partial.size() == 1) {
    shape = blocks;
    attributes = {{"axis", partial[0]},
                  {"block_size", like.dims()[partial[0]].pinned() / blocks[partial[0]]}};
  } else if (!several.empty()) {
    return {};
  }
  message.needs_next_opset |= attributes.size() > 1 || bit_width(codes) == 16 || codes == DType::uint4;
  std::vector<Name> inputs = {tensor, stored(ops::reshape(scales, shape))};
  if (codes != DType::int32)
    inputs.push_back(stored(zero_points ? ops::reshape(ops::cast(zero_points, codes), shape)
                                        : ops::full(graph_, {codes, shape}, 0)));
  return message.add("DequantizeLinear", inputs, attributes);
}

Name Writer::number(DType dtype, Scalar value) {
  return message.constant(dtype, {}, evaluate(ops::full(graph_, {dtype, {}}, value)));
}

Name Writer::size(Dim size) {
  return size.is_open() ? message.add_helper("Squeeze", {numbers(Dims{size})}) : message.scalar(size.hint());
}

Name Writer::reshaped(const Name& tensor, const Dims& shape) {
  Dims told = shape;
  const auto is_open = [](Dim dim) { return dim.settled().is_open(); };
  const bool has_zero = std::ranges::any_of(shape, [](Dim dim) { return same(dim, 0); });
  // One open dimension need not be said. Of several, any may turn out to be zero.
  if (!has_zero && std::ranges::count_if(shape, is_open) == 1) *std::ranges::find_if(told, is_open) = -1;
  if (!has_zero && std::ranges::none_of(told, is_open))
    return message.add("Reshape", {tensor, numbers(told)});
  return message.add("Reshape", {tensor, numbers(told)}, {{"allowzero", int64_t{1}}});
}

void Writer::warn(const std::string& text) {
  if (std::ranges::count(warnings_, text) == 0) warnings_.push_back(text);
}

}  // namespace sprat::emit
