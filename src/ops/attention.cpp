#include "ops/attention.h"

#include <algorithm>

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/portable_math.h"

namespace sprat {
namespace {

// One row of one head.
struct Query {
  const float* query;
  const float* keys;
  const float* values;
  int64_t stride;  // Between positions.
  int64_t size;
  int64_t count;
  const float* mask;  // May be null.
};

void attend(const Query& q, const AttentionAttrs& attrs, float* result) {
  const auto score = [&](int64_t position) {
    double sum = 0;
    for (int64_t i = 0; i < q.size; ++i) sum += double{q.query[i]} * q.keys[position * q.stride + i];
    return sum * attrs.scale + (q.mask == nullptr ? 0 : q.mask[position]);
  };
  double highest = -HUGE_VAL;
  for (int64_t position = 0; position < q.count; ++position) highest = std::max(highest, score(position));
  if (highest == -HUGE_VAL && attrs.zero_masked_rows != 0) highest = 0;
  for (int64_t first = 0; first < q.size; first += block_size) {
    const int64_t size = std::min(block_size, q.size - first);
    double sums[block_size] = {};
    double total = 0;
    for (int64_t position = 0; position < q.count; ++position) {
      const double weight = portable::exp(score(position) - highest);
      total += weight;
      for (int64_t i = 0; i < size; ++i) sums[i] += weight * q.values[position * q.stride + first + i];
    }
    for (int64_t i = 0; i < size; ++i)
      result[first + i] = total == 0 ? 0 : static_cast<float>(sums[i] / total);
  }
}

Status run_attention(const Call& call) {
  const auto& attrs = call.attrs<AttentionAttrs>();
  const Shape& shape = call.out.shape;
  const int64_t size = shape[3];
  const int64_t positions = call.in[1].shape[attrs.heads_first != 0 ? 2 : 1];
  const int64_t key_heads = call.in[1].shape[attrs.heads_first != 0 ? 1 : 2];
  const TensorView& visible = call.in[3];
  const bool masked = visible.dtype == DType::float32;
  for (int64_t number = 0; number < shape.product(0, 3); ++number) {
    const int64_t row = number / shape[2] % shape[1];
    const int64_t key_head = number % shape[2] / (shape[2] / key_heads);
    const int64_t first = number / shape[2] / shape[1] * positions * key_heads * size +
                          key_head * size * (attrs.heads_first != 0 ? positions : 1);
    const int64_t count = masked ? positions : visible.as<int64_t>()[row];
    if (count < 1 || count > positions) return Status::index_out_of_range;
    attend({call.in[0].as<float>() + number * size, call.in[1].as<float>() + first,
            call.in[2].as<float>() + first, size * (attrs.heads_first != 0 ? 1 : key_heads), size, count,
            masked ? visible.as<float>() + row * positions : nullptr},
           attrs, call.out.as<float>() + number * size);
  }
  return Status::ok;
}

Status run_read_cache(const Call& call) {
  const int64_t size = call.out.shape[3];
  auto* reals = call.out.as<float>();
  for (int64_t at = 0; at < call.out.elements(); ++at) {
    const int steps = call.in[0].as<int8_t>()[at] - call.in[2].as<int8_t>()[at / size];
    reals[at] = static_cast<float>(steps) * call.in[1].as<float>()[at / size];
  }
  const int64_t positions = call.out.shape[1];
  const int64_t slice = call.out.shape.product(2, 4);
  const int64_t count = call.in.size() > 4 ? call.in[4].elements() : 0;
  for (int64_t i = 0; i < call.out.shape[0] * count; ++i) {
    auto place = load_one<int64_t>(call.in[4], i % count);
    if (place < 0 && call.attrs<IndexAttrs>().wrap_negative != 0) place += positions;
    if (place < 0 || place >= positions) return Status::index_out_of_range;
    std::copy_n(call.in[5].as<float>() + i * slice, slice, reals + (i / count * positions + place) * slice);
  }
  return Status::ok;
}

Status run_rotary(const Call& call) {
  const Shape& shape = call.out.shape;
  const int64_t size = shape[3];
  const int64_t distance = call.attrs<RotaryAttrs>().adjacent != 0 ? 1 : size / 2;
  const auto* x = call.in[0].as<float>();
  for (int64_t at = 0; at < shape.elements(); ++at) {
    const int64_t entry = at / (size * shape[2]) % shape[1] * size + at % size;
    const double turned = at / distance % 2 == 0 ? -x[at + distance] : x[at - distance];
    call.out.as<float>()[at] = static_cast<float>(double{x[at]} * call.in[1].as<float>()[entry] +
                                                  turned * call.in[2].as<float>()[entry]);
  }
  return Status::ok;
}

// How much of a cache is filled is not known ahead, so only the rows' own positions count.
int64_t attention_macs(const Node& node) { return node.type.elements() * (node.type.shape[1] + 1); }

double attention_visits(const Node& node) {
  const Shape& keys = node.inputs[1].shape();
  const int64_t positions = keys[node.attrs<AttentionAttrs>().heads_first != 0 ? 2 : 1];
  // The reference scores the keys again for each block of a head.
  const int64_t passes = 2 + keys[3] / block_size;
  return static_cast<double>(node.type.elements() * positions) * static_cast<double>(passes);
}

void require_visibility(Value visible, Dim rows, Dim positions) {
  require((visible.open_type() == OpenType{DType::float32, {rows, positions}}) ||
              (visible.open_type() == OpenType{DType::int64, {rows}}),
          "a {} mask of shape {} does not fit {} queries and {} keys", visible.dtype(), visible.dims(), rows,
          positions);
}

bool is_floats(Value x, int rank) { return x.dtype() == DType::float32 && x.rank() == rank; }

}  // namespace

namespace ops {

constinit const Op attention_op{
    .name = "attention", .reference = run_attention, .macs = attention_macs, .visits = attention_visits};
constinit const Op read_cache_op{.name = "read_cache", .reference = run_read_cache};
constinit const Op rotary_op{.name = "rotary", .reference = run_rotary};

Value attention(Value queries, Value keys, Value values, Value visible, const AttentionAttrs& attrs) {
  const Dims& shape = queries.dims();
  const Dim positions = keys.dims()[attrs.heads_first != 0 ? 2 : 1];
  const Dim key_heads = keys.dims()[attrs.heads_first != 0 ? 1 : 2];
  require(is_floats(queries, 4) && is_floats(keys, 4) && values.open_type() == keys.open_type() &&
              keys.elements() > 0 && keys.dims()[0] == shape[0] && keys.dims()[3] == shape[3] &&
              shape[2] % key_heads == 0,
          "attention cannot join {} queries {} with {} keys {} and {} values {}", queries.dtype(), shape,
          keys.dtype(), keys.dims(), values.dtype(), values.dims());
  require_visibility(visible, shape[1], positions);
  return queries.graph().add(attention_op, {queries, keys, values, visible}, queries.open_type(), attrs);
}

Value read_cache(Value codes, Value scales, Value zero_points, Value visible, Value places, Value fresh,
                 bool wrap_negative) {
  const Dims& shape = codes.dims();
  const Dims heads = {shape[0], shape[1], shape[2], 1};
  require(codes.dtype() == DType::int8 && codes.rank() == 4 &&
              scales.open_type() == OpenType{DType::float32, heads} &&
              zero_points.open_type() == OpenType{DType::int8, heads},
          "scales {} and zero points {} do not fit a {} cache {}", scales.dims(), zero_points.dims(),
          codes.dtype(), shape);
  require_visibility(visible, visible.dims()[0], shape[1]);
  std::vector<Value> operands = {codes, scales, zero_points, visible};
  if (places) {
    require(
        (places.dtype() == DType::int32 || places.dtype() == DType::int64) && places.rank() == 1 &&
            fresh.open_type() == OpenType{DType::float32, {shape[0], places.dims()[0], shape[2], shape[3]}},
        "places {} do not put rows {} in a cache {}", places.dims(), fresh.dims(), shape);
    operands.insert(operands.end(), {places, fresh});
  }
  return codes.graph().add(read_cache_op, std::move(operands), {DType::float32, shape},
                           IndexAttrs{.axis = 1, .wrap_negative = wrap_negative ? 1 : 0});
}

Value rotary(Value x, Value cosines, Value sines, const RotaryAttrs& attrs) {
  const OpenType table = {DType::float32, {x.dims()[1], x.dims()[3]}};
  require(
      is_floats(x, 4) && x.dims()[3] % 2 == 0 && cosines.open_type() == table && sines.open_type() == table,
      "tables {} and {} cannot turn the pairs of shape {}", cosines.dims(), sines.dims(), x.dims());
  return x.graph().add(rotary_op, {x, cosines, sines}, x.open_type(), attrs);
}

}  // namespace ops
}  // namespace sprat
