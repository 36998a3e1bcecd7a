// Seeded graphs of every operator that a pass knows, before and after `optimize`.
#include <gtest/gtest.h>

#include <cstdlib>

#include "ops/graph_tools.h"
#include "passes/optimize.h"

namespace sprat::testing {
namespace {

// Grows a graph from recent values, so that it has long chains, branches and values with several readers.
class Grower {
 public:
  // `exact` keeps to operators whose bits no pass may change, those of a delegated int8 file among them.
  Grower(Graph& graph, uint32_t seed, bool exact) : graph_(graph), random_(seed), exact_(exact) {
    const Shape shape = {random_.integer(1, 2), dim(), dim(), dim()};
    const DType codes = random_.pick<DType>({DType::int8, DType::uint8});
    values_.push_back(exact && random_.chance(0.5)
                          ? ops::retag(graph.input({codes, shape}), random_.quant(codes))
                          : graph.input({DType::float32, shape}));
    for (int64_t steps = random_.integer(3, 24); steps > 0; --steps) {
      graph.begin_layer("step", true);
      const Value next = random_.chance(0.5) ? move(recent()) : compute(recent());
      if (next && next.rank() > 0 && next.type().elements() <= 2000) values_.push_back(next);
    }
    graph.outputs = {ops::retag(values_.back(), {})};
    if (random_.chance(0.3)) graph.outputs.push_back(random_.pick(values_));
  }

 private:
  int64_t dim() { return random_.pick<int64_t>({1, 2, 3, 4, 4, 6}); }
  int64_t axis_of(Value x) { return random_.integer(0, x.rank() - 1); }
  Value recent() { return random_.chance(0.85) ? values_.back() : random_.pick(values_); }
  Bounds bounds() { return random_.chance(0.6) ? Bounds{} : Bounds{random_.real(-1, 0), random_.real(0, 2)}; }
  Window window() {
    return {random_.integer(1, 2), random_.integer(1, 2), 1, random_.integer(0, 1), random_.integer(1, 1)};
  }

  // An earlier value that broadcasts with x, or a constant that does.
  Value partner(Value x) {
    for (int tries = 0; tries < 4; ++tries) {
      const Value other = random_.pick(values_);
      bool fits = other.dtype() == x.dtype() && other.rank() == x.rank();
      for (int axis = 0; fits && axis < x.rank(); ++axis) {
        fits = other.shape()[axis] == x.shape()[axis] || other.shape()[axis] == 1;
      }
      if (fits) return random_.chance(0.2) ? ops::broadcast_to(other, x.shape()) : other;
    }
    Shape shape = x.shape();
    for (int64_t& size : shape) size = random_.chance(0.3) ? size : 1;
    return random_.constant(graph_, x.type().with_shape(shape));
  }

  Value reshape(Value x) {
    Shape shape = filled_shape(static_cast<int>(random_.integer(2, 5)), 1);
    int64_t axis = 0;
    for (int64_t size : x.shape()) {
      for (const int64_t factor : {2, 2, 2, 3, 0}) {
        if (size == 1 || (factor != 0 && size % factor != 0)) continue;
        shape[axis] *= factor == 0 ? size : factor;
        size /= factor == 0 ? size : factor;
        if (random_.chance(0.5)) axis = std::min<int64_t>(axis + 1, shape.rank() - 1);
      }
    }
    return ops::reshape(x, shape);
  }

  Value move(Value x) {
    const int64_t axis = axis_of(x);
    const int64_t size = x.shape()[axis];
    const Shape none = filled_shape(x.rank(), 0);
    switch (random_.integer(0, 9)) {
      case 0:
      case 1:
        return reshape(x);
      case 2:
        return ops::slice_axis(x, axis, random_.integer(0, size / 2), (size + 1) / 2);
      case 3:
        return random_.chance(0.5) ? ops::slice_axis(x, axis, size - 1, size, -1)
                                   : ops::slice_axis(x, axis, 0, (size + 1) / 2, 2);
      case 4:
        return ops::pad(x, with_dim(none, axis, 1), with_dim(none, axis_of(x), 1),
                        random_.pick<double>({0, 0, 0.5}));
      case 5: {
        const Value other = partner(x);
        return ops::concat({other.quant() == x.quant() ? ops::broadcast_to(other, x.shape()) : x, x}, axis);
      }
      case 6:
        return ops::gather(
            x, random_.chance(0.5) ? graph_.scalar<int64_t>(-1) : graph_.constant<int64_t>({2}, {-1, 0}),
            {axis, 1});
      default:
        return ops::transpose(x, random_.order(x.rank()));
    }
  }

  Value layer(Value x) {
    const bool is_conv = x.rank() == 4 && random_.chance(0.8);
    const Value input = is_conv ? ops::transpose(x, {0, 2, 3, 1}) : x;
    const int64_t outputs = random_.chance(0.5) ? input.shape().back() : dim();
    const Shape shape =
        is_conv ? Shape{outputs, 2, 2, input.shape().back()} : Shape{outputs, x.shape().back()};
    Layer layer{random_.constant(graph_, {x.quant() ? DType::int8 : DType::float32, shape}, 0.5)};
    if (x.quant()) {
      layer.scales = graph_.scalar(0.003F);
      layer.result_dtype = random_.pick<DType>({x.dtype(), x.dtype(), DType::int8, DType::float32});
      layer.result_quant = random_.quant(layer.result_dtype);
    } else if (!is_conv && x.rank() > 1 && random_.chance(0.5)) {
      return ops::matmul(x, ops::transpose(layer.weights, {1, 0}));
    }
    if (!is_conv) return ops::linear(x, layer, bounds());
    return ops::transpose(ops::conv(input, layer, {window(), window(), 1, bounds()}), {0, 3, 1, 2});
  }

  Value pool(Value x) {
    if (x.rank() != 4) return {};
    const Value image = ops::transpose(x, {0, 2, 3, 1});
    PoolAttrs attrs{{2, random_.integer(1, 2), 1, 1, 0}, {2, 1, 1, 0, 1}, 0, 0, 0, bounds()};
    if (x.quant() && random_.chance(0.5)) attrs.rounding = Rounding::q31;
    const bool averages = (x.quant() || !exact_) && random_.chance(0.5);
    return ops::transpose(averages ? ops::avg_pool(image, attrs) : ops::max_pool(image, attrs), {0, 3, 1, 2});
  }

  Value compute_on_codes(Value x) {
    const int64_t axis = axis_of(x);
    switch (random_.integer(0, 7)) {
      case 0:
        return layer(x);
      case 1:
        return pool(x);
      case 2:
        return ops::quantized_binary(x, partner(x), random_.quant(x.dtype()),
                                     {static_cast<Binary>(random_.integer(0, 2)), bounds()});
      case 3:
        return ops::quantized_mean(x, axis, random_.integer(axis + 1, x.rank()), random_.quant(x.dtype()));
      case 4:
        return random_.chance(0.5) ? ops::clamp_codes(x, bounds())
                                   : ops::requantize(x, random_.quant(x.dtype()));
      default:
        return ops::dequantize(x);
    }
  }

  Value compute(Value x) {
    if (x.quant()) return compute_on_codes(x);
    if (exact_ && random_.chance(0.4)) {
      const DType codes = random_.pick<DType>({DType::int8, DType::int8, DType::uint8});
      return ops::quantize(x, codes, random_.quant(codes), {.min = random_.pick<int64_t>({-128, -128, 3})});
    }
    const int64_t axis = axis_of(x);
    switch (random_.integer(0, 7)) {
      case 0:
        return ops::unary(random_.pick<Unary>({Unary::sigmoid, Unary::tanh, Unary::hardswish, Unary::abs}),
                          x);
      case 1:
        return ops::clamp(x, bounds());
      case 2:
        return pool(x);
      case 3:
        return ops::reduce(exact_ ? Reduce::max : random_.pick<Reduce>({Reduce::mean, Reduce::min}), x, axis,
                           random_.integer(axis + 1, x.rank()));
      case 4:
        return exact_ ? ops::binary(Binary::divide, x, 6.0) : layer(x);
      case 5:
        return exact_ ? Value() : random_.chance(0.3) ? ops::softmax(x, axis) : layer(x);
      default: {
        const Binary kind = exact_ ? random_.pick<Binary>({Binary::minimum, Binary::prelu})
                                   : random_.pick<Binary>({Binary::add, Binary::subtract, Binary::multiply});
        const Value other = partner(x);
        return random_.chance(0.8) ? ops::binary(kind, x, other, bounds()) : ops::binary(kind, other, x);
      }
    }
  }

  Graph& graph_;
  Random random_;
  bool exact_;
  std::vector<Value> values_;
};

void check_random_graphs(bool exact) {
  const char* more = std::getenv("SPRAT_TEST_SEEDS");
  const uint32_t seeds = more != nullptr ? std::stoul(more) : 1500;
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    Graph graph;
    const Grower grower(graph, seed, exact);
    const std::vector<Bytes> inputs = {Random(seed).bytes(graph.inputs[0].type(), 2)};
    const std::string before = operators_of(graph);
    const std::vector<Numbers> expected = run(graph, inputs);
    optimize(graph, {seed % 2 == 0 ? DType::uint8 : DType::int8});
    const std::vector<Numbers> actual = run(graph, inputs);
    for (size_t i = 0; i < expected.size(); ++i) {
      ASSERT_TRUE(are_close(expected[i], actual[i], exact ? 0 : 1e-5)) << "seed " << seed << "\n"
                                                                       << before << "\n"
                                                                       << operators_of(graph);
    }
  }
}

TEST(RandomGraphs, FloatResultsStayClose) { check_random_graphs(false); }

TEST(RandomGraphs, IntegerResultsKeepTheirBits) { check_random_graphs(true); }

}  // namespace
}  // namespace sprat::testing
