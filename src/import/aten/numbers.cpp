// Python's arithmetic on sizes and on numbers taken from tensors. Each is spelled once, as graph nodes. Where
// the operands are known, so is the result, and the nodes are left unused.
#include "import/aten/compose.h"
#include "ops/control.h"

namespace sprat::aten {

Item number_of(Value scalar) {
  if (!scalar.graph().inline_bodies || !ops::is_flag_of_found_sizes(scalar)) scalar = ops::fold_sizes(scalar);
  const Item number = Symbol{scalar};
  if (scalar.is(ops::sizes_op)) return number.size();
  return scalar.is_constant() ? number.resolved() : number;
}

namespace {

// A boolean counts as an integer.
DType common_kind(const Item& a, const Item& b) {
  return is_float(a.dtype()) || is_float(b.dtype()) ? DType::float64 : DType::int64;
}

Item number_argument(const Arguments& args, size_t index) {
  require(args[index].is_number(), "argument {} is not a number", index);
  return args[index];
}

template <Binary Kind>
Item on_numbers(Arguments& args) {
  const Item a = number_argument(args, 0);
  const Item b = number_argument(args, 1);
  const DType dtype = Kind == Binary::divide ? DType::float64 : common_kind(a, b);
  const Value left = a.as_tensor(args.graph, dtype);
  return number_of(ops::binary(Kind, left, b.as_tensor(args.graph, dtype)));
}

// Keeps a position and a known distance from it apart.
template <Binary Kind>
Item shift(Arguments& args) {
  Item a = number_argument(args, 0);
  Item b = number_argument(args, 1);
  if (Kind == Binary::add && a.symbol() == nullptr) std::swap(a, b);
  if (a.symbol() == nullptr || a.dtype() != DType::int64 || b.dtype() != DType::int64)
    return on_numbers<Kind>(args);
  const Symbol position = *a.symbol();
  const auto moved = [&](int64_t distance) {
    return checked_add(position.offset, checked_mul(distance, Kind == Binary::add ? 1 : -1));
  };
  if (b.is_open()) return on_numbers<Kind>(args);
  if (b.symbol() == nullptr) return Symbol{position.value, moved(b.integer())};
  if (Kind == Binary::subtract && b.symbol()->value == position.value) return moved(b.symbol()->offset);
  return on_numbers<Kind>(args);
}

template <DType Result>
Item convert(Arguments& args) {
  return number_of(number_argument(args, 0).as_tensor(args.graph, Result));
}

template <Unary Kind>
Item function(Arguments& args) {
  const Item a = number_argument(args, 0);
  const Value result = ops::unary(Kind, a.as_tensor(args.graph, common_kind(a, a)));
  const bool rounds = Kind == Unary::ceil || Kind == Unary::round;
  return number_of(rounds ? ops::cast(result, DType::int64) : result);
}

Item choose(Arguments& args) {
  const Item condition = number_argument(args, 0);
  const Item if_true = number_argument(args, 1);
  const Item if_false = number_argument(args, 2);
  if (condition.symbol() == nullptr) return condition.integer() != 0 ? if_true : if_false;
  const DType dtype = promote(if_true.dtype(), if_false.dtype());
  const Value holds = condition.as_tensor(args.graph, DType::boolean);
  const Value first = if_true.as_tensor(args.graph, dtype);
  return Symbol{ops::where(holds, first, if_false.as_tensor(args.graph, dtype))};
}

Item item(Arguments& args) {
  const Value x = args.tensor(0);
  const DType kind = is_float(x.dtype())           ? DType::float64
                     : x.dtype() == DType::boolean ? x.dtype()
                                                   : DType::int64;
  return number_of(ops::cast(ops::reshape(ops::slice_axis(flattened(x), 0, 0, 1), {}), kind));
}

Item size(Arguments& args) {
  const Value x = args.tensor(0);
  return x.dims()[args.axis(1, x)];
}

Item element_count(Arguments& args) { return args.tensor(0).elements(); }

constexpr Returns directly = Returns::directly;

constexpr Operator number_table[] = {
    {"aten::_local_scalar_dense", "", item, directly},
    {"aten::sym_numel", "", element_count, directly},
    {"aten::sym_size", "int", size, directly},
    {"executorch_prim::add", "Scalar", shift<Binary::add>, directly},
    {"executorch_prim::ceil", "Scalar", function<Unary::ceil>, directly},
    {"executorch_prim::eq", "Scalar", on_numbers<Binary::equal>, directly},
    {"executorch_prim::floordiv", "Scalar int", on_numbers<Binary::floor_divide>, directly},
    {"executorch_prim::ge", "Scalar", on_numbers<Binary::greater_equal>, directly},
    {"executorch_prim::gt", "Scalar", on_numbers<Binary::greater>, directly},
    {"executorch_prim::le", "Scalar", on_numbers<Binary::less_equal>, directly},
    {"executorch_prim::lt", "Scalar", on_numbers<Binary::less>, directly},
    {"executorch_prim::mod", "Scalar int", on_numbers<Binary::remainder>, directly},
    {"executorch_prim::mul", "Scalar", on_numbers<Binary::multiply>, directly},
    {"executorch_prim::neg", "Scalar", function<Unary::neg>, directly},
    {"executorch_prim::round", "Scalar", function<Unary::round>, directly},
    {"executorch_prim::sub", "Scalar", shift<Binary::subtract>, directly},
    {"executorch_prim::sym_float", "Scalar", convert<DType::float64>, directly},
    {"executorch_prim::sym_int", "Scalar", convert<DType::int64>, directly},
    {"executorch_prim::sym_ite", "Scalar", choose, directly},
    {"executorch_prim::sym_max", "Scalar", on_numbers<Binary::maximum>, directly},
    {"executorch_prim::sym_min", "Scalar", on_numbers<Binary::minimum>, directly},
    {"executorch_prim::sym_not", "Scalar", function<Unary::logical_not>, directly},
    {"executorch_prim::truediv", "Scalar", on_numbers<Binary::divide>, directly},
    {"executorch_prim::trunc", "Scalar", convert<DType::int64>, directly},
};

}  // namespace

std::span<const Operator> number_operators() { return number_table; }

}  // namespace sprat::aten
