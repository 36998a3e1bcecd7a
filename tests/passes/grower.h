// Seeded graphs of most operators.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>

#include "base/failure.h"
#include "ops/attention.h"
#include "ops/graph_tools.h"

namespace sprat::testing {

enum class Mix {
  floats,  // No codes, and results that stay close when sums are reordered.
  exact,   // Operators whose bits no pass may change, those of a delegated int8 file among them.
  all,     // Both, on larger tensors, with the layers that passes turn into integer ones.
};

// Grows a graph from recent values, so that it has long chains, branches and values with several readers.
class Grower {
 public:
  Grower(Graph& graph, uint32_t seed, Mix mix) : graph_(graph), random_(seed), mix_(mix) {
    const int64_t most_elements = mix == Mix::all ? 9000 : 2000;
    Shape shape = {random_.integer(1, 2), dim(), dim(), dim()};
    while (shape.elements() > most_elements) shape[random_.integer(1, 3)] = dim();
    const DType codes = random_.pick<DType>({DType::int8, DType::uint8});
    values_.push_back(mix != Mix::floats && random_.chance(0.5)
                          ? ops::retag(graph.input({codes, shape}), random_.quant(codes))
                          : graph.input({DType::float32, shape}));
    for (int64_t steps = random_.integer(3, 24); steps > 0; --steps) {
      graph.begin_layer("step", true);
      const Value next = random_.chance(mix == Mix::all ? 0.3 : 0.5) ? move(recent()) : compute(recent());
      if (next && next.rank() > 0 && next.type().elements() <= most_elements) values_.push_back(next);
    }
    graph.outputs = {ops::retag(values_.back(), {})};
    if (random_.chance(0.3)) graph.outputs.push_back(random_.pick(values_));
    if (random_.chance(0.2)) graph.outputs.push_back(from_nothing(recent()));
  }

 private:
  int64_t dim() {
    return mix_ == Mix::all && random_.chance(0.6)
               ? random_.pick<int64_t>({5, 7, 8, 12, 16, 17, 24, 32, 40, 64})
               : random_.pick<int64_t>({1, 2, 3, 4, 4, 6});
  }
  bool exact() const { return mix_ == Mix::exact; }
  Value floats(const Shape& shape, double limit = 1) {
    return random_.constant(graph_, {DType::float32, shape}, limit);
  }
  int64_t axis_of(Value x) { return random_.integer(0, x.rank() - 1); }
  Value recent() { return random_.chance(0.85) ? values_.back() : random_.pick(values_); }
  Bounds bounds() { return random_.chance(0.6) ? Bounds{} : Bounds{random_.real(-1, 0), random_.real(0, 2)}; }
  Window window(int64_t size) {
    const int64_t dilation = random_.chance(0.1) ? 2 : 1;
    const int64_t reach = (size - 1) * dilation;
    return {size, random_.pick<int64_t>({1, 1, 2}), dilation, reach / 2,
            (reach + 1) / 2 + (random_.chance(0.2) ? 1 : 0)};
  }

  // Whether a pass or a kernel may change its last bits. Nothing that rounds or compares may read such a
  // value.
  bool is_rough(Value x) {
    if (x.is_constant() || x->inputs.empty() || x.quant()) return false;
    if (const auto known = rough_.find(x->id); known != rough_.end()) return known->second;
    bool rough = std::ranges::any_of(x->inputs, [&](Value operand) { return is_rough(operand); });
    if (x.is(ops::unary_op)) rough |= x.attrs<UnaryAttrs>().kind >= Unary::sigmoid;
    if (x.is(ops::reduce_op)) rough |= x.attrs<ReduceAttrs>().kind <= Reduce::prod;
    for (const Op* op :
         {&ops::conv_op, &ops::linear_op, &ops::dynamic_linear_op, &ops::matmul_op, &ops::softmax_op,
          &ops::layer_norm_op, &ops::attention_op, &ops::rotary_op, &ops::avg_pool_op, &ops::resize_op}) {
      rough |= x.is(*op) && !x.input(0).quant();
    }
    return rough_[x->id] = rough;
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
    switch (random_.integer(0, 11)) {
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
      case 7:
        return ops::scatter(x, graph_.constant<int32_t>({1}, {-1}), ops::slice_axis(x, axis, 0, 1),
                            {axis, 1});
      case 8:
        return x.rank() == 4 ? as_image(x, [&](Value image) { return resize(image); }) : Value();
      default:
        return ops::transpose(x, random_.order(x.rank()));
    }
  }

  // As importers do it, or for an image that is channels-last already.
  template <class Work>
  Value as_image(Value x, Work work) {
    if (mix_ == Mix::all && random_.chance(0.6)) return work(x);
    return ops::transpose(work(ops::transpose(x, {0, 2, 3, 1})), {0, 3, 1, 2});
  }

  Value resize(Value image) {
    const bool blends = !exact() && !image.quant() && random_.chance(0.5);
    return ops::resize(image, dim(), dim(),
                       {blends ? Interpolation::bilinear : Interpolation::nearest,
                        static_cast<Coordinates>(random_.integer(0, 2))});
  }

  // `apply(x, layer)` adds the layer. Its results are about as large as its inputs.
  template <class Apply>
  Value weigh(Value x, const Shape& shape, Apply apply) {
    const double spread = 1.5 / std::sqrt(static_cast<double>(shape.product(1, shape.rank()) + 1));
    if (!x.quant() && random_.chance(0.7)) return apply(x, Layer{floats(shape, spread), floats({shape[0]})});
    const Value codes = random_.constant(graph_, {DType::int8, shape});
    const Value scales = ops::binary(Binary::add, floats({shape[0]}, spread / 400), spread / 128);
    const Shape each_output = with_dim(filled_shape(shape.rank(), 1), 0, shape[0]);
    const Value weights = ops::dequantize_axis(codes, ops::reshape(scales, each_output), {});
    if (!x.quant()) return apply(x, Layer{weights});
    const DType result = random_.pick<DType>({x.dtype(), x.dtype(), DType::int8, DType::float32});
    if (mix_ == Mix::all && result != DType::float32 && random_.chance(0.5))
      return ops::quantize(apply(ops::dequantize(x), Layer{weights, floats({shape[0]})}), result,
                           random_.quant(result));
    return apply(x, Layer{codes, {}, scales, result, random_.quant(result)});
  }

  Value conv(Value image) {
    const int64_t channels = image.shape().back();
    const int64_t groups =
        random_.pick<int64_t>({1, 1, std::max<int64_t>(channels, 1), channels % 2 == 0 ? 2 : 1});
    const int64_t outputs = groups > 1 || random_.chance(0.5) ? channels : dim();
    const int64_t height = random_.pick<int64_t>({1, 1, 2, 3, 3});
    const int64_t width = random_.chance(0.8) ? height : random_.integer(1, 5);
    return weigh(image, {outputs, height, width, channels / groups}, [&](Value x, const Layer& layer) {
      return ops::conv(x, layer, {window(height), window(width), groups, bounds()});
    });
  }

  Value layer(Value x) {
    if (x.rank() == 4 && x.shape()[1] <= 64 && x.shape()[3] <= 64 && random_.chance(0.8))
      return as_image(x, [&](Value image) { return conv(image); });
    const Shape shape = {random_.chance(0.5) && x.shape().back() <= 64 ? x.shape().back() : dim(),
                         x.shape().back()};
    return weigh(x, shape, [&](Value input, const Layer& layer) {
      if (x.quant() || x.rank() == 1 || random_.chance(0.5)) return ops::linear(input, layer, bounds());
      return ops::matmul(input, ops::transpose(layer.weights, {1, 0}));
    });
  }

  // Two layers that read the same rows, which a pass may join.
  Value dynamic_layers(Value x) {
    const int64_t depth = x.shape().back();
    const DType dtype = depth % 2 == 0 && random_.chance(0.6) ? DType::uint4 : DType::int8;
    const double limit = (dtype == DType::uint4 ? 0.3 : 0.02) / std::sqrt(static_cast<double>(depth + 1));
    std::vector<Value> results(2);
    for (Value& result : results) {
      const int64_t outputs = dim();
      const Value weights = random_.constant(graph_, {dtype, {outputs, depth}});
      const Value scales = floats({outputs, depth % 64 == 0 ? 2 : 1}, limit);
      result = ops::dynamic_linear(x, weights, scales, floats({outputs}));
    }
    return ops::concat(results, x.rank() - 1);
  }

  Value pool(Value x) {
    if (x.rank() != 4) return {};
    PoolAttrs attrs{{2, random_.integer(1, 2), 1, 1, 0},
                    {random_.integer(2, 3), 1, 1, 1, 1},
                    random_.integer(0, 1),
                    random_.integer(0, 1),
                    0,
                    bounds()};
    if (x.quant() && random_.chance(0.3)) attrs.rounding = Rounding::q31;
    const bool averages = (x.quant() || !exact()) && random_.chance(0.5);
    return as_image(
        x, [&](Value image) { return averages ? ops::avg_pool(image, attrs) : ops::max_pool(image, attrs); });
  }

  // Spelled out in the ways that exporters have.
  Value attention(Value x) {
    const Shape shape = x.shape();
    const Value bounded = ops::clamp(x, {-1, 1});
    const auto cache = [&](int way, Value source) {
      const Value first = ops::slice(source, {0, 0, 0, 0}, {way == 0 ? 1 : shape[0], 1, shape[2], shape[3]});
      if (way < 2) return ops::broadcast_to(first, shape);
      return way == 2 ? source
                      : ops::transpose(ops::reshape(source, permuted(shape, {0, 2, 1, 3})), {0, 2, 1, 3});
    };
    const auto way = static_cast<int>(random_.integer(0, 3));
    const Value keys = cache(way, bounded);
    const Value values = cache(random_.chance(0.7) ? way : 3, ops::unary(Unary::neg, bounded));
    Value scores =
        ops::binary(Binary::divide, ops::matmul(bounded, keys, true), static_cast<double>(shape[3]));
    for (int64_t masks = random_.integer(0, 2); masks > 0; --masks) {
      Shape sizes = scores.shape();
      for (int64_t& size : sizes) size = random_.chance(0.5) ? 1 : size;
      const Value terms = floats(sizes);
      scores = random_.chance(0.6)
                   ? ops::binary(Binary::add, scores, terms)
                   : ops::where(ops::binary(Binary::less, terms, 0.0), x.graph().scalar(-3e38F), scores);
    }
    Value weights = ops::softmax(scores, 3);
    if (random_.chance(0.3))
      weights = ops::where(ops::unary(Unary::is_nan, weights), x.graph().scalar(0.0F), weights);
    return ops::matmul(weights, values);
  }

  // Floats that are rounded, compared or ordered.
  Value decide(Value x) {
    const Value other = partner(x);
    if (is_rough(x) || is_rough(other)) return {};
    const int64_t axis = axis_of(x);
    switch (random_.integer(0, 4)) {
      case 0:
        return ops::unary(random_.pick<Unary>({Unary::floor, Unary::ceil, Unary::round, Unary::sign}), x);
      case 1:
        return ops::where(
            ops::binary(random_.pick<Binary>({Binary::less, Binary::equal, Binary::greater_equal}), x, other),
            other, ops::unary(Unary::neg, x));
      case 2:
        return ops::gather_elements(
            x, ops::reduce(random_.pick<Reduce>({Reduce::argmin, Reduce::argmax}), x, axis, axis + 1),
            {axis});
      case 3:
        return ops::cast(ops::cast(x, DType::int32), DType::float32);
      default:
        return exact() ? Value() : dynamic_layers(x);
    }
  }

  // None of these magnifies an error much.
  Value approximate(Value x) {
    const int64_t axis = axis_of(x);
    const Shape& shape = x.shape();
    const bool has_heads = x.rank() == 4 && shape[2] <= 64;
    switch (random_.integer(0, 7)) {
      case 0:
        return ops::unary(random_.pick<Unary>({Unary::silu, Unary::gelu, Unary::gelu_tanh, Unary::hardsigmoid,
                                               Unary::erf, Unary::elu, Unary::leaky_relu, Unary::sin}),
                          x, 0.5, 1);
      case 1:
        return ops::unary(
            random_.pick<Unary>({Unary::sqrt, Unary::rsqrt, Unary::log, Unary::reciprocal, Unary::exp}),
            ops::clamp(x, {0.5, 1.5}));
      case 2:
        return ops::softmax(x, axis, {random_.integer(0, 1)});
      case 3:
        return ops::layer_norm(x, floats({shape.back()}), floats({shape.back()}),
                               {0.5, random_.integer(0, 1)});
      case 4:
        return has_heads ? attention(x) : Value();
      case 5:
        if (!has_heads || shape[3] % 2 != 0) return {};
        return ops::rotary(x, floats({shape[1], shape[3]}), floats({shape[1], shape[3]}),
                           {random_.integer(0, 1)});
      case 6:
        return ops::binary(Binary::multiply, x, ops::unary(Unary::sigmoid, x));
      default:
        return ops::binary(Binary::divide, ops::cumsum(x, axis), static_cast<double>(shape[axis]));
    }
  }

  // Work on a tensor without elements, as far as the operators allow it.
  Value from_nothing(Value x) {
    x = ops::slice_axis(x, axis_of(x), 0, 0);
    try {
      for (int step = 0; step < 4; ++step) {
        if (const Value next = compute(x)) x = next;
      }
    } catch (const Failure& failure) {
      if (failure.error().code != Code::invalid_model) throw;
    }
    return x;
  }

  Value compute_on_codes(Value x) {
    const int64_t axis = axis_of(x);
    switch (random_.integer(mix_ == Mix::all ? -3 : 0, 7)) {
      case -3:
      case -2:
      case -1:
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
    if (mix_ != Mix::floats && (exact() || !is_rough(x)) && random_.chance(0.4)) {
      const DType codes = random_.pick<DType>({DType::int8, DType::int8, DType::uint8});
      return ops::quantize(x, codes, random_.quant(codes), {.min = random_.pick<int64_t>({-128, -128, 3})});
    }
    if (random_.chance(0.15)) return decide(x);
    if (!exact() && random_.chance(0.25)) return approximate(x);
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
        return ops::reduce(exact() ? Reduce::max : random_.pick<Reduce>({Reduce::mean, Reduce::min}), x, axis,
                           random_.integer(axis + 1, x.rank()));
      case 4:
        return exact() ? ops::binary(Binary::divide, x, 6.0) : layer(x);
      case 5:
        return exact() ? Value() : layer(x);
      default: {
        const Binary kind = exact() ? random_.pick<Binary>({Binary::minimum, Binary::prelu})
                                    : random_.pick<Binary>({Binary::add, Binary::subtract, Binary::multiply});
        const Value other = partner(x);
        return random_.chance(0.8) ? ops::binary(kind, x, other, bounds()) : ops::binary(kind, other, x);
      }
    }
  }

  Graph& graph_;
  Random random_;
  Mix mix_;
  std::map<size_t, bool> rough_;
  std::vector<Value> values_;
};

}  // namespace sprat::testing
