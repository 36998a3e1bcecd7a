#include "measure/seeded_inputs.h"

#include <algorithm>
#include <utility>

#include "base/failure.h"
#include "measure/graph_facts.h"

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

}  // namespace

Seeder::Seeder(Subject& subject) : subject_(subject), integers_(subject.method().inputs.size()) {
  for (const Shape& shape : shapes()) first_.push_back(draw(first_.size(), shape));
  if (std::ranges::any_of(subject.method().inputs, may_hold_indices)) choose_indices();
}

std::vector<Shape> Seeder::shapes() const {
  const std::vector<Shape> shapes = unwrap(input_shapes(subject_));
  for (size_t i = 0; i < shapes.size(); ++i) {
    if (std::count(shapes[i].begin(), shapes[i].end(), -1) > 0) {
      fail(Code::invalid_input, "{0}: input '{1}' has the open shape {2}. Give an input, or --shape {1}=...",
           subject_.path().string(), subject_.method().inputs[i].name, shapes[i]);
    }
  }
  return shapes;
}

Tensor Seeder::draw(size_t input, const Shape& shape) {
  const TensorInfo& info = subject_.method().inputs[input];
  if (is_float(info.dtype) || info.quantization) {
    const Tensor reals = filled(shape, [&] { return bell(random_); });
    if (info.quantization) return unwrap(quantize(reals, info.dtype, *info.quantization));
    return info.dtype == reals.dtype() ? reals : unwrap(reals.to(info.dtype));
  }
  if (info.dtype == DType::uint8) return whole_numbers(info.dtype, shape, 0, 256, random_);
  if (info.dtype == DType::int8) return whole_numbers(info.dtype, shape, -128, 256, random_);
  return whole_numbers(info.dtype, shape, integers_[input].first, integers_[input].count, random_);
}

// Starts from ones, which suit masks and lengths, or from zeros if the model refuses those.
void Seeder::choose_indices() {
  const std::vector<TensorInfo>& infos = subject_.method().inputs;
  if (const auto ones = subject_.run(first_); !ones) {
    for (size_t i = 0; i < first_.size(); ++i) {
      if (!may_hold_indices(infos[i])) continue;
      integers_[i].first = 0;
      first_[i] = unwrap(Tensor::zeros(infos[i].dtype, first_[i].shape()));
    }
    if (!subject_.run(first_))
      fail(ones.error().code, "{}. These inputs were made up; give real ones with -i", ones.error().message);
  }
  const GraphInfo graph = unwrap(subject_.describe(first_)).imported;
  const std::vector<int64_t> lengths = table_lengths(graph);
  for (size_t i = 0; i < std::min(first_.size(), graph.inputs.size()); ++i) {
    const int64_t length = lengths[graph.inputs[i]];
    if (!may_hold_indices(infos[i]) || length == 0) continue;
    const Integers accepted = std::exchange(integers_[i], {0, length});
    const Tensor before = std::exchange(first_[i], draw(i, first_[i].shape()));
    if (subject_.run(first_)) continue;
    integers_[i] = accepted;
    first_[i] = before;
  }
  subject_.session().reset_state();
}

std::vector<Tensor> Seeder::next() {
  // An input of so few numbers holds settings, such as a threshold or a speed, which an app keeps.
  constexpr int64_t most_settings = 8;
  std::vector<Tensor> inputs;
  for (const Shape& shape : shapes()) {
    const Tensor& first = first_[inputs.size()];
    inputs.push_back(
        first.shape() == shape && first.elements() <= most_settings ? first : draw(inputs.size(), shape));
  }
  return inputs;
}

bool uses_bundled_inputs(const Subject& subject) {
  return !subject.method().test_cases.empty() && subject.options().shapes.empty();
}

Result<std::vector<Tensor>> seeded_inputs(Subject& subject) {
  return guarded({}, [&]() -> std::vector<Tensor> {
    if (uses_bundled_inputs(subject)) return subject.method().test_cases[0].inputs;
    return Seeder(subject).first();
  });
}

}  // namespace sprat::measure
