// A graph that is bound to new sizes gives what the references give for a graph of those sizes alone.
#include <gtest/gtest.h>

#include <algorithm>
#include <cstdlib>

#include "runtime/bench.h"

namespace sprat::testing {
namespace {

// Grows a network on an image [1, rows, columns, channels]. Its choices do not depend on the sizes, though
// its course may. With `codes`, each step rounds to 8 bits, and all arithmetic is then in integers.
class Grower {
 public:
  Grower(Graph& graph, uint32_t seed, bool codes) : graph_(graph), random_(seed), codes_(codes) {}

  void grow() {
    Value x = rounded(graph_.inputs[0]);
    for (int64_t steps = random_.integer(2, 7); steps > 0; --steps) {
      x = rounded(random_.chance(0.5) ? computed(x) : moved(x));
      if (random_.chance(0.2)) graph_.outputs.push_back(x);
    }
    graph_.outputs.push_back(x);
  }

 private:
  Value rounded(Value x) { return codes_ ? ops::dequantize(ops::quantize(x, DType::int8, {0.02F, 3})) : x; }

  Value weights(const Shape& shape) {
    if (!codes_) return random_.constant(graph_, {DType::float32, shape}, 0.2);
    return ops::dequantize(random_.constant(graph_, {DType::int8, shape, {0.001F, 0}}));
  }

  Value computed(Value x) {
    const int64_t channels = x.dims()[3].pinned();
    const int64_t size = random_.pick<int64_t>({1, 3, 3});
    const Window window = {size, random_.pick<int64_t>({1, 1, 2}), 1, size / 2, size / 2};
    switch (random_.integer(0, codes_ ? 4 : 6)) {
      case 0:
        return ops::conv(x, {weights({random_.pick<int64_t>({3, 8, 32}), size, size, channels})},
                         {window, window});
      case 1:
        return ops::conv(x, {weights({channels, size, size, 1})}, {window, window, channels, {.min = 0}});
      case 2:
        return ops::max_pool(x, {window, window, random_.integer(0, 1)});
      case 3:
        return ops::binary(Binary::add, x, rounded(ops::reduce(Reduce::mean, x, 1, 3)));
      case 4:
        return ops::conv_transpose(x, {weights({8, 3, 2, channels})}, {{.stride = 2}, {.stride = 1}});
      case 5:
        return attention(x);
      default:
        return ops::softmax(x, random_.integer(1, 3));
    }
  }

  // Along the columns, with a causal mask.
  Value attention(Value x) {
    const Value keys = ops::iota(graph_, DType::int64, x.dims()[2]);
    const Value hidden = ops::binary(Binary::greater, keys, ops::reshape(keys, {x.dims()[2], 1}));
    const Value mask = ops::where(hidden, graph_.scalar(-1e30F), graph_.scalar(0.0F));
    const Value shared = ops::broadcast_to(ops::slice_axis(x, 1, 0, 1), x.dims());
    return ops::matmul(ops::softmax(ops::binary(Binary::add, ops::matmul(x, shared, true), mask), 3), shared);
  }

  Value moved(Value x) {
    const int64_t axis = random_.integer(1, 2);
    const Dims& dims = x.dims();
    const Dims none = filled_shape(4, 0);
    switch (random_.integer(0, 7)) {
      case 0:
        return ops::transpose(x, {0, 2, 1, 3});
      case 1:
        return ops::reshape(x, {1, dims[2], dims[1], dims[3]});
      case 2:
        return ops::slice_axis(x, axis, dims[axis] / 2, std::min<Dim>(dims[axis] - dims[axis] / 2, 5));
      case 3:
        return ops::slice_axis(x, axis, dims[axis] - 1, (dims[axis] + 1) / 2, -2);
      case 4:
        return ops::pad(x, with_dim(none, axis, dims[axis] % 3), with_dim(none, 3 - axis, 1));
      case 5:
        return ops::concat({x, ops::slice_axis(x, axis, 0, dims[axis] - 1)}, axis);
      case 6:
        return dims[1] == dims[2] ? ops::transpose(x, {0, 2, 1, 3}) : x;
      default:
        return kept_by_data(x, axis);
    }
  }

  // As many positions as the input's first pixel has positive channels, and one more.
  Value kept_by_data(Value x, int64_t axis) {
    const Value input = graph_.inputs[0];
    const Value pixel = ops::slice(input, {0, 0, 0, 0}, {1, 1, 1, input.dims()[3]});
    const Value count =
        ops::reduce(Reduce::sum, ops::cast(ops::binary(Binary::greater, pixel, 0), DType::int64), 3, 4);
    return ops::slice_axis(x, axis, 0, std::min(ops::read_sizes(count)[0] + 1, x.dims()[axis]));
  }

  Graph& graph_;
  Random random_;
  bool codes_;
};

TEST(OpenShapes, ABoundPlanGivesWhatAPlanForOneShapeGives) {
  const char* more = std::getenv("SPRAT_TEST_SEEDS");
  const bool quick = std::getenv("SPRAT_QUICK_SWEEPS") != nullptr;
  const uint32_t seeds = more != nullptr ? std::atoi(more) : quick ? 20 : 100;
  size_t calls = 0;
  size_t graphs = 0;
  for (uint32_t seed = 0; seed < seeds; ++seed) {
    const bool codes = seed % 2 == 0;
    const Tracer tracer = [=](Graph& graph) { Grower(graph, seed, codes).grow(); };
    const std::vector<Isa>& isas = this_cpu().isas;
    Bench open(tracer, {{1, -1, -1, 8}}, isas[isas.size() - 1 - seed / 2 % 2],
               static_cast<int>(1 + seed % 3));
    Random random(seed);
    for (int call = 0; call < 12; ++call, ++calls) {
      const Shape shape = {1, random.integer(1, 14), random.integer(1, 14), 8};
      const std::vector<Tensor> inputs = {any_tensor(random, shape)};
      const std::vector<Numbers> expected = Bench(tracer, {shape}, Isa::reference).call(inputs);
      const std::vector<Numbers> actual = open.call(inputs);
      for (size_t i = 0; i < expected.size(); ++i)
        ASSERT_TRUE(are_close(expected[i], actual[i], codes ? 0 : 1e-4))
            << "seed " << seed << ", " << to_string(shape);
    }
    graphs += open.graphs();
  }
  // Guards fail often here, but many calls must have been only bound.
  EXPECT_LT(graphs, calls * 3 / 4);
}

TEST(OpenShapes, OneGraphServesEveryLength) {
  const Tracer tracer = [](Graph& graph) {
    const Value x = graph.inputs[0];
    const Value positions = ops::slice_axis(ops::iota(graph, DType::float32, 1000), 0, 0, x.dims()[0]);
    graph.outputs = {ops::reduce(Reduce::sum, ops::binary(Binary::add, x, positions), 0, 1)};
  };
  Bench bench(tracer, {{-1}}, this_cpu().isas.back());
  for (int64_t length = 2; length < 300; ++length) {
    const Numbers sum = bench.call({*Tensor::zeros(DType::float32, {length})})[0];
    EXPECT_EQ(sum, Numbers{static_cast<double>(length * (length - 1)) / 2});
  }
  EXPECT_EQ(bench.graphs(), 1);
}

// Most counts are 0, 1 or 2 here, in ever new combinations.
TEST(OpenShapes, SizesFromDataDoNotRunTheNetworkAgain) {
  constexpr int64_t classes = 90;
  constexpr int64_t places = 9;
  const Tracer tracer = [](Graph& graph) {
    graph.begin_layer("conv");
    const Value scores =
        ops::conv(graph.inputs[0], {Random(1).constant(graph, {DType::float32, {classes, 1, 1, 4}})}, {});
    graph.begin_layer("select");
    for (int64_t i = 0; i < classes; ++i) {
      const Value mask =
          ops::reshape(ops::binary(Binary::greater, ops::slice_axis(scores, 3, i, 1), 0.5), {places});
      const Dim count = graph.observe_count(
          ops::reduce_axes(Reduce::sum, ops::cast(mask, DType::int64), {0}, false), places);
      const Value found = ops::argsort(mask, 0, count, true);
      const Value first_two = ops::slice_axis(found, 0, 0, smaller(count, 2));
      graph.outputs.insert(graph.outputs.end(),
                           {mask, ops::concat({found, ops::binary(Binary::add, first_two, 100)}, 0)});
    }
  };
  Bench bench(tracer, {{1, 3, 3, 4}});
  Random random(2);
  for (int call = 1; call <= 20; ++call) {
    const std::vector<Numbers> results = bench.call({any_tensor(random, {1, 3, 3, 4})});
    for (size_t i = 0; i < results.size(); i += 4) {
      Numbers expected;
      for (int at = 0; at < places; ++at) {
        if (results[i][at] != 0) expected.push_back(at);
      }
      for (size_t j = 0, count = expected.size(); j < std::min<size_t>(count, 2); ++j)
        expected.push_back(expected[j] + 100);
      EXPECT_EQ(results[i + 2], expected);
    }
    EXPECT_EQ(bench.convolutions, call);
  }
  EXPECT_EQ(bench.graphs(), 1);
}

// The same operators on so many rows as the data selects, and on a graph that is told their number.
TEST(OpenShapes, ACountGivesWhatAFixedSizeGives) {
  const auto work = [](Value rows, uint32_t seed) {
    Random random(seed);
    std::vector<Value> made = {rows};
    for (int step = 0; step < 6; ++step) {
      const Value x = made[random.integer(0, std::ssize(made) - 1)];
      const int64_t axis = random.integer(0, 1);
      const Value sums = ops::reduce_axes(Reduce::sum, x, {axis}, true);
      const std::function<Value()> choices[] = {
          [&] { return ops::transpose(x, {1, 0}); },
          [&] { return ops::concat({x, sums, x}, axis); },
          [&] { return ops::binary(Binary::multiply, x, sums); },
          [&] { return ops::broadcast_to(sums, x.dims()); },
          [&] { return ops::slice_axis(x, axis, 0, smaller(x.dims()[axis], 2)); },
          [&] { return ops::reshape(x, {x.elements(), 1}); },
          [&] { return ops::pad(x, {1, 0}, {0, 2}, 3); },
          [&] { return ops::cumsum(x, axis); },
          [&] { return ops::matmul(ops::transpose(x, {1, 0}), x); },
          [&] {
            return ops::gather_elements(x, ops::argsort(x, axis, x.dims()[axis], true), {.axis = axis});
          },
      };
      made.push_back(choices[random.integer(0, std::ssize(choices) - 1)]());
    }
    return made;
  };
  for (uint32_t seed = 0; seed < 60; ++seed) {
    Bench counting(
        [&](Graph& graph) {
          const Dim count = graph.observe_count(graph.inputs[1], 8);
          graph.outputs = work(ops::slice_axis(graph.inputs[0], 0, 0, count), seed);
        },
        {{8, 3}, {}});
    Random random(seed);
    for (int64_t count : {3, 0, 1, 8, 2, 0, 5}) {
      const std::vector<Tensor> inputs = {any_tensor(random, {8, 3}),
                                          Tensor::borrow(DType::int64, {}, &count)};
      const Tracer fixed = [&](Graph& graph) {
        graph.outputs = work(ops::slice_axis(graph.inputs[0], 0, 0, count), seed);
      };
      const std::vector<Numbers> expected = Bench(fixed, {{8, 3}, {}}, Isa::reference).call(inputs);
      const std::vector<Numbers> actual = counting.call(inputs);
      for (size_t i = 0; i < expected.size(); ++i)
        ASSERT_TRUE(are_close(expected[i], actual[i], 1e-4)) << "seed " << seed << ", count " << count;
    }
  }
}

}  // namespace
}  // namespace sprat::testing
