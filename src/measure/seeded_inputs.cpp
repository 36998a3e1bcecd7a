#include <algorithm>
#include <random>

#include "base/failure.h"
#include "measure/graph_facts.h"
#include "sprat/measure/subject.h"

namespace sprat::measure {
namespace {

// The standard fixes this engine's sequence but not the distributions', so those are written out.
using Random = std::mt19937;

double uniform(Random& random) { return static_cast<double>(random()) / 4294967296.0; }

// Close to normal, with variance 1.
double bell(Random& random) {
  double sum = 0;
  for (int i = 0; i < 3; ++i) sum += uniform(random);
  return 2 * sum - 3;
}

template <class Draw>
Tensor filled(const Shape& shape, Draw draw) {
  Tensor tensor = unwrap(Tensor::zeros(DType::float32, shape));
  for (float& value : tensor.values<float>()) value = static_cast<float>(draw());
  return tensor;
}

Tensor whole_numbers(DType dtype, const Shape& shape, int64_t first, int64_t count, Random& random) {
  Tensor tensor = unwrap(Tensor::zeros(DType::int64, shape));
  for (int64_t& value : tensor.values<int64_t>()) value = first + static_cast<int64_t>(random()) % count;
  return unwrap(tensor.to(dtype));
}

bool may_hold_indices(const TensorInfo& info) {
  return !is_float(info.dtype) && !info.quantization && bit_width(info.dtype) > 8;
}

Tensor seeded_input(const TensorInfo& info, const Shape& shape, Random& random) {
  if (is_float(info.dtype) || info.quantization) {
    const Tensor reals = filled(shape, [&] { return bell(random); });
    if (info.quantization) return unwrap(quantize(reals, info.dtype, *info.quantization));
    return info.dtype == reals.dtype() ? reals : unwrap(reals.to(info.dtype));
  }
  if (info.dtype == DType::uint8) return whole_numbers(info.dtype, shape, 0, 256, random);
  if (info.dtype == DType::int8) return whole_numbers(info.dtype, shape, -128, 256, random);
  return whole_numbers(info.dtype, shape, 1, 1, random);
}

// For each node whose values pick rows of constant tables, the length of the shortest; otherwise 0.
std::vector<int64_t> table_lengths(const GraphInfo& graph) {
  std::vector<int64_t> lengths(graph.nodes.size());
  const auto limit = [&](int node, int64_t length) {
    if (length > 0 && (lengths[node] == 0 || length < lengths[node])) lengths[node] = length;
  };
  for (size_t id = graph.nodes.size(); id-- > 0;) {
    const NodeInfo& node = graph.nodes[id];
    if (node.op == "gather" && graph.nodes[node.inputs[0]].constant) {
      limit(node.inputs[1], graph.nodes[node.inputs[0]].shape[0]);
    } else if (moves_values(node) || node.op == "cast") {
      limit(node.inputs[0], lengths[id]);
    }
  }
  return lengths;
}

// Starts from ones, which suit masks and lengths, or from zeros if the model refuses those.
void choose_indices(Subject& subject, std::vector<Tensor>& inputs, Random& random) {
  const std::vector<TensorInfo>& infos = subject.method().inputs;
  if (const auto first = subject.run(inputs); !first) {
    for (size_t i = 0; i < inputs.size(); ++i) {
      if (may_hold_indices(infos[i])) inputs[i] = unwrap(Tensor::zeros(infos[i].dtype, inputs[i].shape()));
    }
    if (!subject.run(inputs)) {
      fail(first.error().code, "{}. These inputs were made up; give real ones with -i",
           first.error().message);
    }
  }
  const GraphInfo graph = unwrap(subject.describe(inputs)).imported;
  const std::vector<int64_t> lengths = table_lengths(graph);
  for (size_t i = 0; i < std::min(inputs.size(), graph.inputs.size()); ++i) {
    const int64_t length = lengths[graph.inputs[i]];
    if (!may_hold_indices(infos[i]) || length == 0) continue;
    const Tensor accepted = inputs[i];
    inputs[i] = whole_numbers(accepted.dtype(), accepted.shape(), 0, length, random);
    if (!subject.run(inputs)) inputs[i] = accepted;
  }
  subject.session().reset_state();
}

}  // namespace

Result<std::vector<Tensor>> seeded_inputs(Subject& subject) {
  return guarded({}, [&] {
    const MethodInfo& method = subject.method();
    if (!method.test_cases.empty() && subject.options().shapes.empty()) return method.test_cases[0].inputs;
    const std::vector<Shape> shapes = unwrap(input_shapes(subject));
    Random random(0);
    std::vector<Tensor> inputs;
    for (size_t i = 0; i < shapes.size(); ++i) {
      if (std::count(shapes[i].begin(), shapes[i].end(), -1) > 0) {
        fail(Code::invalid_input,
             "{0}: input '{1}' has the open shape {2}. Give an input, or --shape {1}=...",
             subject.path().string(), method.inputs[i].name, shapes[i]);
      }
      inputs.push_back(seeded_input(method.inputs[i], shapes[i], random));
    }
    if (std::any_of(method.inputs.begin(), method.inputs.end(), may_hold_indices)) {
      choose_indices(subject, inputs, random);
    }
    return inputs;
  });
}

}  // namespace sprat::measure
