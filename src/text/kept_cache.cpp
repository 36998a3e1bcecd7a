#include "text/kept_cache.h"

#include <algorithm>
#include <map>

#include "passes/rewrite.h"

namespace sprat::text {
namespace {

// Importers compute on a 16-bit cache in float32.
Value under_cast(Value value) { return value.is(ops::cast_op) ? value.input(0) : value; }

// One tensor of the cache, while a graph is traced.
class CacheBuffer {
 public:
  CacheBuffer(Graph& graph, const CacheTensor& tensor, int64_t positions, Dim filled)
      : graph_(graph), tensor_(tensor), state_(graph.states.size()) {
    const int axis = tensor.axis.value_or(0);
    Shape order = identity_order(tensor.shape.rank());
    // The positions go first, but for a batch of one.
    front_ = axis > 0 && tensor.shape[0] == 1 ? 1 : 0;
    if (tensor.axis) std::rotate(order.begin() + front_, order.begin() + axis, order.begin() + axis + 1);
    const Shape shape = tensor.axis ? permuted(with_dim(tensor.shape, axis, positions), order) : tensor.shape;
    rows_ = graph.state(fmt::format("past {}", tensor.input), {tensor.dtype, shape});
    if (filled == 0) {
      past = ops::full(graph, {tensor.dtype, tensor.axis ? with_dim(tensor.shape, axis, 0) : shape}, 0);
    } else {
      past = tensor.axis ? first_rows(rows_, filled) : rows_;
    }
  }

  // The node that joins the past and the new positions into `present`, if that is all that happens.
  Value join_behind(Value present) const {
    const Value join = under_cast(present);
    const bool appends = tensor_.axis && join.is(ops::concat_op) && join->inputs.size() == 2 &&
                         join.attrs<ConcatAttrs>().axis == *tensor_.axis && under_cast(join.input(0)) == past;
    return appends ? join : Value();
  }

  // Writes the new positions, and gives what stands for the join.
  Value append(Value join, Value places) {
    after_ = write(ops::cast(join.input(1), tensor_.dtype), places);
    return ops::cast(first_rows(after_, join.dims()[tensor_.axis.value_or(0)]), join.dtype());
  }

  // After the graph is rewritten. Unless it has been appended to, the buffer takes all of `present`.
  void commit(Value present, Dim positions) {
    const Dims expected =
        tensor_.axis ? with_dim(Dims(tensor_.shape), *tensor_.axis, positions) : tensor_.shape;
    if (present.dims() != expected) {
      fail(
          Code::unsupported,
          "after {} positions the model gives a cache of shape {}, not {}. Export it with a cache that grows "
          "with the text",
          positions, present.dims(), expected);
    }
    if (!after_) after_ = tensor_.axis ? write(present, ops::iota(graph_, DType::int64, positions)) : present;
    graph_.states[state_].after = after_;
  }

  Value past;

 private:
  Value first_rows(Value rows, Dim count) const {
    return ops::move_axis(ops::slice_axis(rows, front_, 0, count), front_, tensor_.axis.value_or(0));
  }

  Value write(Value fresh, Value places) {
    const Value rows = ops::move_axis(fresh, tensor_.axis.value_or(0), front_);
    return ops::scatter(rows_, places, rows, {.axis = front_});
  }

  Graph& graph_;
  const CacheTensor& tensor_;
  size_t state_;
  int front_ = 0;  // The axis of the positions in the buffer.
  Value rows_;
  Value after_;
};

// A tracer finds its arguments as the graph's inputs. The real ones must come back even if it stops early.
void trace_with(const Tracer& model, Graph& graph, std::vector<Value> arguments) {
  std::swap(graph.inputs, arguments);
  try {
    model(graph);
  } catch (...) {
    std::swap(graph.inputs, arguments);
    throw;
  }
  std::swap(graph.inputs, arguments);
}

void trace(const Tracer& model, const KeptCache& cache, Graph& graph) {
  const Dim filled = graph.inputs.back().dims()[0];
  std::vector<Value> arguments(graph.inputs.begin(), graph.inputs.end() - 1);
  std::vector<CacheBuffer> buffers;
  for (const CacheTensor& tensor : cache.tensors) {
    arguments.insert(arguments.begin() + static_cast<ptrdiff_t>(tensor.input),
                     buffers.emplace_back(graph, tensor, cache.positions, filled).past);
  }
  const Dim fresh = arguments[cache.tokens].dims()[1];
  trace_with(model, graph, std::move(arguments));

  graph.begin_layer("cache");
  const Value places =
      ops::binary(Binary::add, ops::iota(graph, DType::int64, fresh), ops::size(graph, filled));
  const auto present = [&](size_t i) { return graph.outputs[cache.tensors[i].output]; };
  std::map<const Node*, CacheBuffer*> joins;
  for (size_t i = 0; i < buffers.size(); ++i) {
    if (const Value join = buffers[i].join_behind(present(i))) joins[&*join] = &buffers[i];
  }
  passes::rewrite(graph, [&](Value node) {
    const auto found = joins.extract(&*node);
    return found ? found.mapped()->append(node, places) : Value();
  });
  for (size_t i = 0; i < buffers.size(); ++i) buffers[i].commit(present(i), filled + fresh);
  const Value logits = graph.outputs[cache.logits];
  graph.outputs = {buffers.empty() || fresh == 1 ? logits : ops::full(graph, {logits.dtype(), {0}}, 0)};
}

}  // namespace

Tracer with_kept_cache(Tracer model, KeptCache cache) {
  return [model = std::move(model), cache = std::move(cache)](Graph& graph) { trace(model, cache, graph); };
}

}  // namespace sprat::text
