#include "ops/generate.h"

#include <numbers>

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/elementwise.h"
#include "ops/layout.h"

namespace sprat {
namespace {

Status run_iota(const Call& call) {
  const auto& attrs = call.attrs<IotaAttrs>();
  for (int64_t i = 0; i < call.out.shape[0]; ++i) {
    store_one(call.out, i, attrs.start + static_cast<double>(i) * attrs.step);
  }
  return Status::ok;
}

// SplitMix64's output function.
uint64_t scramble(uint64_t word) {
  word += 0x9e3779b97f4a7c15U;
  word = (word ^ word >> 30) * 0xbf58476d1ce4e5b9U;
  word = (word ^ word >> 27) * 0x94d049bb133111ebU;
  return word ^ word >> 31;
}

// In [0, 1), with so many bits.
double fraction(uint64_t word, int bits) {
  return static_cast<double>(static_cast<int64_t>(word >> (64 - bits))) /
         static_cast<double>(int64_t{1} << bits);
}

Status run_random(const Call& call) {
  const auto& attrs = call.attrs<RandomAttrs>();
  const uint64_t key =
      scramble(scramble(load_one<uint64_t>(call.in[0], 0)) + static_cast<uint64_t>(attrs.stream));
  // No more bits than the dtype has, or a number could round up to 1.
  constexpr int significand_bits[] = {24, 11, 8, 53};
  const int bits = significand_bits[static_cast<size_t>(call.out.dtype)];
  const int64_t count = call.out.elements();
  for (int64_t i = 0; i < count; ++i) {
    const uint64_t word = scramble(key + scramble(static_cast<uint64_t>(i)));
    if (attrs.distribution == Distribution::uniform) {
      store_one(call.out, i, fraction(word, bits));
    } else {
      const double radius = std::sqrt(-2 * std::log(1 - fraction(word, 53)));
      store_one(call.out, i, radius * std::cos(2 * std::numbers::pi * fraction(scramble(word), 53)));
    }
  }
  return Status::ok;
}

}  // namespace

namespace ops {

constinit const Op iota_op{.name = "iota", .reference = run_iota};
constinit const Op random_op{.name = "random", .reference = run_random};

Value full(Graph& graph, const OpenType& type, Scalar value) {
  const TensorType element = {type.dtype, filled_shape(type.shape.rank(), 1), type.quant};
  const Buffer bytes(element.bytes());
  value.store({element, bytes.data()});
  return broadcast_to(graph.constant(element, bytes), type.shape);
}

Value iota(Graph& graph, DType dtype, Dim count, Scalar start, Scalar step) {
  const double reach =
      std::fabs(start.real()) +
      std::fabs(step.real()) * static_cast<double>(count.is_open() ? INT32_MAX : count.hint());
  if (is_float(dtype) || !start.is_integer() || !step.is_integer() || reach < 0x1p53)
    return graph.add(iota_op, {}, {dtype, {count}}, IotaAttrs{start.real(), step.real()});
  const Value positions = graph.add(iota_op, {}, {dtype, {count}}, IotaAttrs{0, 1});
  return binary(Binary::add, binary(Binary::multiply, positions, step), start);
}

Value random(Value counter, DType dtype, const Dims& shape, const RandomAttrs& attrs) {
  require(is_float(dtype), "random numbers are floats, not {}", dtype);
  require(counter.dtype() == DType::int64 && counter.elements() == 1, "a random counter is one int64");
  return counter.graph().add(random_op, {counter}, {dtype, shape}, attrs);
}

// A generator is a state that counts its draws.
Value draw(Graph& graph, Distribution distribution, DType dtype, const Dims& shape,
           const std::optional<RandomSeed>& seed) {
  const std::string key = seed ? "random numbers of " + seed->owner : "random numbers";
  auto generator = std::ranges::find(graph.states, key, &State::key);
  if (generator == graph.states.end()) {
    graph.state(key, {DType::int64, {}});
    generator = graph.states.end() - 1;
    generator->starts_at_random = !seed;
  }
  const Value counter = generator->after ? generator->after : generator->before;
  generator->after = binary(Binary::add, counter, 1);
  return random(counter, dtype, shape, {distribution, seed ? seed->value : 0});
}

}  // namespace ops
}  // namespace sprat
