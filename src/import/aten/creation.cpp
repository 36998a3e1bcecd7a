// New tensors, copies and casts. A graph's values never change and have no memory format, so a copy is its
// source.
#include <cmath>

#include "import/aten/compose.h"

namespace sprat::aten {
namespace {

Item same(Arguments& args) { return args.tensor(0); }

Item convert(Arguments& args) {
  const Value x = args.tensor(0);
  return ops::cast(x, args.result_dtype.value_or(x.dtype()));
}

// `copy` and `fill`: the second argument, in the first's dtype and shape.
Item overwrite(Arguments& args) {
  const Value like = args.tensor(0);
  return ops::broadcast_to(args[1].as_tensor(args.graph, args.result_dtype.value_or(like.dtype())),
                           like.dims());
}

Value filled(Arguments& args, const Dims& shape, const Item& number) {
  return ops::broadcast_to(number.as_tensor(args.graph, args.result_dtype.value_or(result_type({number}))),
                           shape);
}

Item full(Arguments& args) { return filled(args, args.dims(0), args[1]); }
Item zeros(Arguments& args) { return filled(args, args.dims(0), 0.0); }
Item ones(Arguments& args) { return filled(args, args.dims(0), 1.0); }
Item scalar_tensor(Arguments& args) { return filled(args, {}, args[0]); }

// In double, as PyTorch counts, unless the bounds and the result are int64.
int64_t range_length(const Item& first, const Item& last, const Item& step, DType dtype) {
  double count = std::ceil((last.real() - first.real()) / step.real());
  if (dtype == DType::int64 && result_type({first, last, step}) == dtype && !step.equals(0)) {
    const bool rises = step.integer() > 0;
    const int64_t low = (rises ? first : last).integer();
    const int64_t high = (rises ? last : first).integer();
    const uint64_t distance = static_cast<uint64_t>(high) - static_cast<uint64_t>(low);
    const auto stride = static_cast<uint64_t>(step.integer());
    const uint64_t whole = distance == 0 ? 0 : (distance - 1) / (rises ? stride : 0 - stride) + 1;
    count = high < low ? -1 : static_cast<double>(whole);
  }
  require(count >= 0 && count <= max_elements, "no range leads from {} to {} in steps of {}", first.real(),
          last.real(), step.real());
  return static_cast<int64_t>(count);
}

Value numbers(Arguments& args, const Item& start, const Item& end, const Item& step) {
  const DType dtype = args.result_dtype.value_or(result_type({start, end, step}));
  if ((start.is_open() || end.is_open()) && result_type({start, end, step}) == DType::int64 &&
      step.integer() > 0 && start.symbol() == nullptr && start.size() >= 0 && start.size() <= end.size()) {
    const Dim count = ceil_div(end.size() - start.size(), step.integer());
    const Value range = ops::iota(args.graph, DType::int64, count, 0, step.integer());
    return ops::cast(start.equals(0) ? range : range + size_like(range, start.size()), dtype);
  }
  // From a position that comes from data to a fixed distance beyond it.
  const bool relative =
      start.symbol() != nullptr && end.symbol() != nullptr && start.symbol()->value == end.symbol()->value;
  const Item first = relative ? Item(start.symbol()->offset) : start.resolved();
  const Item last = relative ? Item(end.symbol()->offset) : end.resolved();
  const Item stride = step.resolved();
  const int64_t count = range_length(first, last, stride, dtype);
  // An integer range drops the fractions of its start and its step.
  const auto term = [&](const Item& number) {
    return is_float(dtype) || !is_float(number.dtype()) ? number.scalar() : Scalar(std::trunc(number.real()));
  };
  const Value range = ops::iota(args.graph, dtype, count, term(first), term(stride));
  return relative ? range + ops::cast(start.symbol()->value, dtype) : range;
}

Item arange(Arguments& args) { return numbers(args, int64_t{0}, args[0], int64_t{1}); }
Item arange_from(Arguments& args) {
  return numbers(args, args[0], args[1], args.has(2) ? args[2] : Item(int64_t{1}));
}

template <Distribution Kind>
Item random(Arguments& args) {
  return ops::draw(args.graph, Kind, args.result_dtype.value_or(DType::float32), args.dims(0));
}

constexpr Operator creation_table[] = {
    {"aten::_conj_physical", "out", same},
    {"aten::_to_copy", "out", convert},
    {"aten::alias_copy", "out", same},
    {"aten::arange", "out", arange},
    {"aten::arange", "start_out", arange_from},
    {"aten::clone", "out", same},
    {"aten::copy", "out", overwrite},
    {"aten::copy_", "", overwrite, Returns::in_place},
    {"aten::detach_copy", "out", same},
    {"aten::empty", "out", zeros},
    {"aten::fill", "Scalar_out Tensor_out", overwrite},
    {"aten::full", "out", full},
    {"aten::full_like", "out", overwrite},
    {"aten::lift_fresh_copy", "out", same},
    {"aten::ones", "out", ones},
    {"aten::rand", "out", random<Distribution::uniform>},
    {"aten::randn", "out", random<Distribution::normal>},
    {"aten::scalar_tensor", "out", scalar_tensor},
    {"aten::zeros", "out", zeros},
    {"dim_order_ops::_clone_dim_order", "out", same},
    {"dim_order_ops::_empty_dim_order", "out", zeros},
    {"dim_order_ops::_to_dim_order_copy", "out", convert},
    {"et_copy::_d2h_copy", "out", same},
    {"et_copy::_h2d_copy", "out", same},
};

}  // namespace

std::span<const Operator> creation_operators() { return creation_table; }

}  // namespace sprat::aten
