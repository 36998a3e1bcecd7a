// Branches and loops, as If and Loop.
#include <algorithm>

#include "emit/onnx/writer.h"
#include "emit/tracing.h"

namespace sprat::emit {
namespace {

Name result_of(const Name& node, size_t index) {
  return index == 0 ? node : fmt::format("{}.{}", node, index);
}

bool is_true(Value flag) { return passes::scalar_of(flag) == 1.0; }

}  // namespace

class Writer::Bodies {
 public:
  Bodies(Writer& writer, size_t observation)
      : writer_(writer),
        message_(writer.message),
        graph_(writer.graph_),
        observation_(observation),
        mark_(*graph_.inline_bodies->mark_at(observation)),
        name_(name_of_observation(graph_, observation)),
        operands_(observed_by(graph_, observation)) {
    for (Node* result : graph_.observations[observation].results) results_.emplace_back(result);
    message_.layer = name_;
  }

  void write() {
    switch (mark_.kind) {
      case Mark::Kind::if_true:
        return writer_.begin_scope(observation_);
      case Mark::Kind::if_false:
        return begin_second_side();
      case Mark::Kind::after_branch:
        return end_branch();
      case Mark::Kind::loop:
        return begin_loop();
      case Mark::Kind::after_loop:
        return end_loop();
    }
  }

 private:
  Scope& scope() const { return *writer_.scope_; }
  const std::string& failure_of(const Scope& side) const {
    return graph_.inline_bodies->mark_at(side.observation)->failure;
  }

  // Its open dimensions get no names, by which a runtime would share memory from turn to turn.
  Port port_for(DType dtype, const Dims& dims) {
    Port port = {message_.unique_name(name_ + "/value"), dtype};
    for (const Dim size : dims) port.shape.push_back(size.settled().is_open() ? -1 : size.hint());
    port.symbols.resize(static_cast<size_t>(dims.rank()));
    return port;
  }

  void give(const Name& tensor, DType dtype, const Dims& dims) {
    scope().outputs.emplace_back(tensor, port_for(dtype, dims));
  }
  void give(Value value) { give(writer_.stored(value), value.dtype(), value.dims()); }

  Name take(DType dtype, const Dims& dims) {
    const Port port = port_for(dtype, dims);
    message_.add_input(port);
    return port.name;
  }

  void receive(Value leaf, const Name& tensor) {
    scope().written[leaf->id] = {tensor, identity_order(leaf.rank())};
    scope().arrivals.push_back(leaf);
  }

  Name nothing(DType dtype) { return message_.constant(dtype, {0}, {}); }
  Name flattened(const Name& tensor) { return writer_.reshaped(tensor, Dims{-1}); }

  // Adds the graph's outputs that this body computes itself.
  void collect() {
    for (size_t i = 0; i < graph_.outputs.size(); ++i) {
      const Value output = graph_.outputs[i];
      if (!output.is_constant() && !output->from_sizes && scope().written.contains(output->id))
        scope().collected[i] = flattened(writer_.stored(output));
    }
  }

  void begin_second_side() {
    writer_.first_sides_.push_back(&scope());
    writer_.resume(*scope().outer);
    writer_.begin_scope(observation_);
  }

  // ONNX has no operator that fails. A reshape does, to a length that no runtime knows ahead.
  void give_failure(const Name& condition, const std::string& failure) {
    writer_.warn(
        fmt::format("the file fails on one side of '{}', as the model does for the example's sizes: {}",
                    printable(name_), failure));
    message_.layer = "this side of the branch fails in the model";
    const Name length =
        message_.add_helper("Add", {message_.cast(condition, DType::int64), message_.integers({2})});
    const Name zero = scope().zeros.emplace_back(message_.add("Reshape", {message_.integers({0}), length}));
    for (const Value result : results_) {
      const Name shape = message_.add_helper("Add", {writer_.numbers(filled_shape(result.rank(), 1)), zero});
      give(message_.add("Expand", {writer_.number(result.dtype(), 0), shape}), result.dtype(),
           filled_shape(result.rank(), -1));
    }
    message_.layer = name_;
  }

  void give_side(std::span<const Value> values) {
    for (size_t i = 0; i < values.size(); ++i) {
      const Value result = results_[i];
      if (i + mark_.joined < values.size() || !ops::has_no_rows(values[i])) {
        give(values[i]);
        continue;
      }
      // Later axes that have symbols of their own are not known yet. Nothing is there to fit them.
      Dims empty = with_dim(result.dims(), 0, 0);
      for (Dim& size : empty) size = depends_on_symbols_from(graph_, size, mark_.symbols) ? 0 : size;
      give(message_.add("Expand", {writer_.number(result.dtype(), 0), writer_.numbers(empty)}),
           result.dtype(), empty);
    }
  }

  void end_branch() {
    Scope* const sides[] = {writer_.first_sides_.back(), &scope()};
    writer_.first_sides_.pop_back();
    Scope& outer = *scope().outer;
    writer_.resume(outer);
    const Name condition = writer_.stored(observed_by(graph_, sides[0]->observation)[0]);
    std::set<size_t> collected;
    for (Scope* side : sides) {
      writer_.resume(*side);
      if (failure_of(*side).empty()) {
        give_side(side == sides[0] ? observed_by(graph_, sides[1]->observation) : operands_);
      } else {
        give_failure(condition, failure_of(*side));
      }
      collect();
      for (const auto& [output, tensor] : side->collected) collected.insert(output);
    }
    const bool may_fail = !sides[0]->zeros.empty() || !sides[1]->zeros.empty();
    for (Scope* side : sides) {
      writer_.resume(*side);
      if (may_fail) give(message_.integers({0}), DType::int64, {1});
      for (const size_t output : collected) {
        const DType dtype = graph_.outputs[output].dtype();
        give(side->collected.contains(output) ? side->collected[output] : nothing(dtype), dtype, {-1});
      }
    }
    writer_.resume(outer);
    const size_t count = results_.size() + (may_fail ? 1 : 0) + collected.size();
    if (count == 0) return;
    message_.layer = name_;
    const Name node = message_.add("If", {condition},
                                   {{"then_branch", sides[0]->subgraph}, {"else_branch", sides[1]->subgraph}},
                                   static_cast<int>(count));
    size_t next = 0;
    for (const Value result : results_) receive(result, result_of(node, next++));
    if (may_fail) outer.zeros.push_back(result_of(node, next++));
    for (const size_t output : collected) outer.collected[output] = result_of(node, next++);
  }

  void begin_loop() {
    writer_.begin_scope(observation_);
    receive(results_[0], take(DType::int64, {}));
    take(DType::boolean, {});
    for (const Value carried : std::span(results_).subspan(1))
      receive(carried, take(carried.dtype(), carried.dims()));
  }

  // A tensor of which the loop gives all turns' elements.
  struct Gathered {
    Name tensor;
    DType dtype;
    Dims dims;
    bool is_steady;     // Of one shape in every turn, as the rows of a Loop must be. Otherwise it is carried.
    size_t result = 0;  // Of the node.
  };

  void end_loop() {
    Scope& body = scope();
    const size_t first_symbol = graph_.inline_bodies->mark_at(body.observation)->symbols;
    const size_t carried = graph_.observations[body.observation].results.size() - 1;
    const auto is_steady = [&](Value value) {
      return std::ranges::none_of(
          value.dims(), [&](Dim size) { return depends_on_symbols_from(graph_, size, first_symbol); });
    };
    for (const Value next : operands_.first(1 + carried)) give(next);
    std::vector<Gathered> gathered;
    for (size_t i = 1 + carried; i < operands_.size(); ++i) {
      const Value row = operands_[i];
      const bool is_stacked = i + mark_.joined < operands_.size();
      gathered.push_back({writer_.stored(row), row.dtype(), row.dims(), is_stacked || is_steady(row)});
    }
    const std::map<size_t, Name> from_within = body.collected;
    collect();
    for (const auto& [position, tensor] : body.collected) {
      const Value output = graph_.outputs[position];
      gathered.push_back(
          {tensor, output.dtype(), {-1}, !from_within.contains(position) && is_steady(output)});
    }

    size_t results = carried;
    std::vector<Name> empty_lists;
    for (Gathered& each : gathered) {
      if (each.is_steady) continue;
      const Name longer =
          message_.add("Concat", {take(each.dtype, {-1}), flattened(each.tensor)}, {{"axis", int64_t{0}}});
      give(longer, each.dtype, {-1});
      empty_lists.push_back(nothing(each.dtype));
      each.result = results++;
    }
    for (Gathered& each : gathered) {
      if (!each.is_steady) continue;
      give(each.tensor, each.dtype, each.dims);
      each.result = results++;
    }

    writer_.resume(*body.outer);
    if (results == 0) return;
    const std::span<const Value> first = observed_by(graph_, body.observation);
    std::vector<Name> inputs;
    for (const Value operand : first.first(2 + carried)) inputs.push_back(writer_.stored(operand));
    if (is_true(first[1]) && is_true(operands_[0])) inputs[1].clear();
    inputs.insert(inputs.end(), empty_lists.begin(), empty_lists.end());
    message_.layer = name_;
    const Name node = message_.add("Loop", inputs, {{"body", body.subgraph}}, static_cast<int>(results));

    for (size_t i = 0; i < carried; ++i) receive(results_[i], result_of(node, i));
    auto next = gathered.begin();
    for (size_t i = carried; i < results_.size(); ++i, ++next) {
      const Name rows = result_of(node, next->result);
      receive(results_[i], i + mark_.joined < results_.size() ? rows : joined(rows, next->dims));
    }
    for (const auto& [position, tensor] : body.collected)
      scope().collected[position] = flattened(result_of(node, next++->result));
  }

  // All turns' rows along one axis. A loop that makes no turn gives no shape to go by, only no elements.
  Name joined(const Name& rows, const Dims& each) {
    return message_.add("Reshape", {rows, writer_.numbers(with_dim(each, 0, -1))});
  }

  Writer& writer_;
  Message& message_;
  Graph& graph_;
  const size_t observation_;
  const Mark& mark_;
  const std::string& name_;
  const std::span<const Value> operands_;
  std::vector<Value> results_;
};

void Writer::write_mark(size_t observation) { Bodies(*this, observation).write(); }

}  // namespace sprat::emit
