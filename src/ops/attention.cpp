#include "ops/attention.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "ops/elements.h"
#include "ops/layout.h"
#include "ops/portable_math.h"

namespace sprat {
namespace {

// The keys or the values that one head of one sequence reads.
class CachedHead {
 public:
  CachedHead(const Call& call, size_t which, int64_t sequence, int64_t head)
      : call_(call), which_(which), sequence_(sequence), head_(head), shape_(call.in[1 + which].shape) {}

  int64_t size() const { return shape_[3]; }

  // Calls use(i, element) for `count` elements of a position, from `first` on.
  template <class Use>
  void read(int64_t position, int64_t first, int64_t count, Use use) const {
    const bool heads_first = call_.attrs<AttentionAttrs>().heads_first != 0;
    const int64_t places = call_.in.size() > 8 ? call_.in[8 + 2 * which_].elements() : 0;
    for (int64_t i = places; i-- > 0;) {
      const auto place = load_one<int64_t>(call_.in[8 + 2 * which_], i);
      if (place != position && place != position - shape_[heads_first ? 2 : 1]) continue;
      const int64_t row = (sequence_ * places + i) * shape_[heads_first ? 1 : 2] + head_;
      return for_each_element<double>(call_.in[9 + 2 * which_], row * size() + first, 1, count, use);
    }
    const int64_t row = heads_first ? (sequence_ * shape_[1] + head_) * shape_[2] + position
                                    : (sequence_ * shape_[1] + position) * shape_[2] + head_;
    const bool coded = call_.in.size() > 4;
    const float scale = coded ? call_.in[4 + 2 * which_].as<float>()[row] : 1;
    const double zero = coded ? call_.in[5 + 2 * which_].as<int8_t>()[row] : 0;
    for_each_element<double>(call_.in[1 + which_], row * size() + first, 1, count,
                             [&](int64_t i, double x) { use(i, static_cast<float>(x - zero) * scale); });
  }

 private:
  const Call& call_;
  size_t which_;
  int64_t sequence_;
  int64_t head_;
  const Shape& shape_;
};

// One row of one head.
struct Query {
  const float* query;
  CachedHead keys;
  CachedHead values;
  int64_t count;
  const float* mask;  // May be null.
};

void attend(const Query& q, const AttentionAttrs& attrs, float* result) {
  const auto score = [&](int64_t position) {
    const double mask = q.mask == nullptr ? 0 : q.mask[position];
    if (mask <= hidden_by_mask) return mask;
    double sum = 0;
    q.keys.read(position, 0, q.keys.size(), [&](int64_t i, double key) { sum += q.query[i] * key; });
    return sum * attrs.scale + mask;
  };
  double highest = -HUGE_VAL;
  for (int64_t position = 0; position < q.count; ++position) highest = std::max(highest, score(position));
  if (highest == -HUGE_VAL && attrs.zero_masked_rows != 0) highest = 0;
  for (int64_t first = 0; first < q.values.size(); first += block_size) {
    const int64_t size = std::min(block_size, q.values.size() - first);
    double sums[block_size] = {};
    double total = 0;
    for (int64_t position = 0; position < q.count; ++position) {
      const double weight = portable::exp(score(position) - highest);
      total += weight;
      q.values.read(position, first, size, [&](int64_t i, double value) { sums[i] += weight * value; });
    }
    const bool is_zero = total == 0 || (attrs.zero_nan_rows != 0 && std::isnan(total));
    for (int64_t i = 0; i < size; ++i) result[first + i] = is_zero ? 0 : static_cast<float>(sums[i] / total);
  }
}

bool places_are_inside(const Call& call, int64_t positions) {
  const int64_t lowest = call.attrs<AttentionAttrs>().wrap_negative != 0 ? -positions : 0;
  for (size_t operand = 8; operand < call.in.size(); operand += 2) {
    for (int64_t i = 0; i < call.in[operand].elements(); ++i) {
      if (const auto place = load_one<int64_t>(call.in[operand], i); place < lowest || place >= positions)
        return false;
    }
  }
  return true;
}

const float* mask_row(const TensorView& mask, int64_t sequence, int64_t head, int64_t row) {
  const Shape& shape = mask.shape;
  if (mask.dtype != DType::float32 || shape.rank() == 0) return nullptr;
  const int64_t matrix = shape.rank() == 2 ? 0 : sequence % shape[0] * shape[1] + head % shape[1];
  const int64_t rows = shape[shape.rank() - 2];
  return mask.as<float>() + (matrix * rows + row % rows) * shape.back();
}

Status run_attention(const Call& call) {
  const auto& attrs = call.attrs<AttentionAttrs>();
  const Shape& shape = call.out.shape;
  const int64_t positions = call.in[1].shape[attrs.heads_first != 0 ? 2 : 1];
  const int64_t group = shape[2] / call.in[1].shape[attrs.heads_first != 0 ? 1 : 2];
  const TensorView& visible = call.in[3];
  if (!places_are_inside(call, positions)) return Status::index_out_of_range;
  for (int64_t number = 0; number < shape.product(0, 3); ++number) {
    const int64_t sequence = number / shape[2] / shape[1];
    const int64_t row = number / shape[2] % shape[1];
    const int64_t head = number % shape[2];
    const int64_t count = visible.dtype == DType::int64 ? visible.as<int64_t>()[row] : positions;
    if (count < 1 || count > positions) return Status::index_out_of_range;
    attend({call.in[0].as<float>() + number * call.in[0].shape[3],
            {call, 0, sequence, head / group},
            {call, 1, sequence, head / group},
            count,
            mask_row(visible, sequence, head, row)},
           attrs, call.out.as<float>() + number * shape[3]);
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

int64_t positions_of(const Node& node) {
  return node.inputs[1].shape()[node.attrs<AttentionAttrs>().heads_first != 0 ? 2 : 1];
}

// How much of a buffer is filled is not known ahead, so there only the rows' own positions count.
int64_t attention_macs(const Node& node) {
  const int64_t elements = node.inputs[0].type().elements() + node.type.elements();
  return ops::attends_to_buffer(node) ? elements * (node.type.shape[1] + 1) / 2
                                      : elements * positions_of(node);
}

double attention_visits(const Node& node) {
  // The reference scores the keys again for each block of a head, and looks through the places each time.
  const int64_t passes = 2 + node.type.shape[3] / block_size;
  const int64_t places = node.inputs.size() > 8 ? node.inputs[8].shape()[0] + node.inputs[10].shape()[0] : 0;
  const int64_t each = node.inputs[0].shape()[3] + node.type.shape[3] + places;
  return static_cast<double>(node.type.shape.product(0, 3) * positions_of(node)) *
         static_cast<double>(passes * each);
}

bool is_visibility(Value visible, const Dims& queries, Dim positions) {
  if (visible.dtype() == DType::int64) return visible.dims() == Dims{queries[1]};
  const int rank = visible.rank();
  const auto fits = [&](int axis, Dim size) {
    return visible.dims()[axis] == 1 || visible.dims()[axis] == size;
  };
  return visible.dtype() == DType::float32 &&
         (rank == 2 || (rank == 4 && fits(0, queries[0]) && fits(1, queries[2]))) &&
         fits(rank - 2, queries[1]) && visible.dims().back() == positions;
}

bool is_floats(Value x, int rank) { return x.dtype() == DType::float32 && x.rank() == rank; }

Value add_attention(std::vector<Value> operands, const AttentionAttrs& attrs) {
  const Value queries = operands[0];
  const Value keys = operands[1];
  const Value values = operands[2];
  const Dims& shape = queries.dims();
  const Dim positions = keys.dims()[attrs.heads_first != 0 ? 2 : 1];
  const Dim key_heads = keys.dims()[attrs.heads_first != 0 ? 1 : 2];
  require(is_floats(queries, 4) && keys.rank() == 4 && values.rank() == 4 && values.dtype() == keys.dtype() &&
              with_dim(values.dims(), 3, shape[3]) == keys.dims() && !keys.is_empty() && !values.is_empty() &&
              keys.dims()[0] == shape[0] && shape[2] % key_heads == 0,
          "attention cannot join {} queries {} with {} keys {} and {} values {}", queries.dtype(), shape,
          keys.dtype(), keys.dims(), values.dtype(), values.dims());
  if (const Value visible = operands[3]) {
    require(is_visibility(visible, shape, positions),
            "a {} mask of shape {} does not fit {} queries and {} keys", visible.dtype(), visible.dims(),
            shape[1], positions);
  } else {
    operands[3] = queries.graph().scalar(0.0F);
  }
  return queries.graph().add(ops::attention_op, std::move(operands),
                             {DType::float32, with_dim(shape, 3, values.dims()[3])}, attrs);
}

void require_cache(const CodedCache& cache, bool heads_first) {
  const Dims& shape = cache.codes.dims();
  const Dims heads = {shape[0], shape[1], shape[2], 1};
  require(cache.codes.dtype() == DType::int8 && shape.rank() == 4 &&
              cache.scales.open_type() == OpenType{DType::float32, heads} &&
              cache.zero_points.open_type() == OpenType{DType::int8, heads},
          "scales {} and zero points {} do not fit a {} cache {}", cache.scales.dims(),
          cache.zero_points.dims(), cache.codes.dtype(), shape);
  const Value places = cache.places;
  if (!places) return;
  const Dims rows = {shape[0], places.dims()[0], shape[heads_first ? 1 : 2], shape[3]};
  require((places.dtype() == DType::int32 || places.dtype() == DType::int64) && places.rank() == 1 &&
              cache.fresh.open_type() == OpenType{DType::float32, rows},
          "places {} do not put rows {} in a cache {}", places.dims(), cache.fresh.dims(), shape);
}

}  // namespace

namespace ops {

constinit const Op attention_op{
    .name = "attention", .reference = run_attention, .macs = attention_macs, .visits = attention_visits};
constinit const Op rotary_op{.name = "rotary", .reference = run_rotary};

Value attention(Value queries, Value keys, Value values, Value visible, const AttentionAttrs& attrs) {
  require(keys.dtype() == DType::float32 || keys.dtype() == DType::float16, "attention cannot read {} keys",
          keys.dtype());
  return add_attention({queries, keys, values, visible}, attrs);
}

Value attention(Value queries, const CodedCache& keys, const CodedCache& values, Value visible,
                const AttentionAttrs& attrs) {
  require_cache(keys, attrs.heads_first != 0);
  require_cache(values, attrs.heads_first != 0);
  require(!keys.places == !values.places, "only one of keys and values has fresh rows");
  std::vector<Value> operands = {queries,     keys.codes,       values.codes,  visible,
                                 keys.scales, keys.zero_points, values.scales, values.zero_points};
  if (keys.places) operands.insert(operands.end(), {keys.places, keys.fresh, values.places, values.fresh});
  return add_attention(std::move(operands), attrs);
}

bool attends_to_buffer(const Node& node) {
  Value keys = node.inputs[1];
  while (keys.is(view_op)) keys = keys.input(0);
  return node.inputs[3].dtype() == DType::int64 || keys.is(state_op) || keys.is(scatter_op);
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
