#include "import/aten/arguments.h"

#include <cmath>

#include "base/failure.h"
#include "ops/elementwise.h"
#include "ops/sizes.h"

namespace sprat::aten {
namespace {

// Boolean, integer, float.
int kind_of(DType dtype) { return is_float(dtype) ? 2 : dtype == DType::boolean ? 0 : 1; }

}  // namespace

void Item::fail_to_be(const char* wanted) const {
  constexpr const char* kinds[] = {"None",     "a boolean", "an integer", "a float",
                                   "a number", "a string",  "a tensor",   "a list"};
  fail(Code::invalid_model, "an argument is {}, where {} is needed", kinds[held_.index()], wanted);
}

bool Item::equals(double number) const {
  if (!is_open()) return is_number() && symbol() == nullptr && real() == number;
  return number == std::trunc(number) && size() == static_cast<int64_t>(number);
}

DType Item::dtype() const {
  if (std::holds_alternative<bool>(held_)) return DType::boolean;
  if (std::holds_alternative<Dim>(held_)) return DType::int64;
  if (std::holds_alternative<double>(held_)) return DType::float64;
  return symbol() != nullptr ? symbol()->value.dtype() : tensor().dtype();
}

Value Item::tensor() const {
  if (!is_tensor()) fail_to_be("a tensor");
  return std::get<Value>(held_);
}

const Item::List& Item::list() const {
  if (!is_list()) fail_to_be("a list");
  return std::get<List>(held_);
}

const std::string& Item::text() const {
  if (!std::holds_alternative<std::string>(held_)) fail_to_be("a string");
  return std::get<std::string>(held_);
}

Value Item::as_tensor(Graph& graph, DType dtype) const {
  if (const Symbol* number = symbol()) {
    const Value sum = number->offset == 0
                          ? number->value
                          : ops::binary(Binary::add, number->value, graph.scalar(number->offset));
    return ops::cast(sum, dtype);
  }
  if (!is_number()) return ops::cast(tensor(), dtype);
  if (is_open()) return ops::cast(ops::size(graph, size()), dtype);
  const bool is_real = std::holds_alternative<double>(held_);
  if (dtype == DType::float32)
    return graph.scalar(is_real ? static_cast<float>(real()) : static_cast<float>(integer()));
  return ops::cast(is_real ? graph.scalar(real()) : graph.scalar(integer()), dtype);
}

Item Item::resolved() const {
  if (symbol() == nullptr) return *this;
  // Folding a flag takes a guard, where reading it would pin its sizes.
  const Bytes bytes = symbol()->value.graph().read(ops::fold_sizes(symbol()->value));
  if (dtype() == DType::boolean) return bytes.read<uint8_t>(0, "a number") != 0;
  if (dtype() == DType::int64)  // The sum wraps, as it does in a tensor.
    return static_cast<int64_t>(bytes.read<uint64_t>(0, "a number") +
                                static_cast<uint64_t>(symbol()->offset));
  return bytes.read<double>(0, "a number");
}

int64_t Item::integer() const { return (symbol() != nullptr ? resolved() : *this).size().pinned(); }

Dim Item::size() const {
  if (symbol() != nullptr)
    return dtype() == DType::int64 ? ops::read_sizes(symbol()->value)[0] + symbol()->offset
                                   : resolved().size();
  if (const auto* flag = std::get_if<bool>(&held_)) return *flag ? 1 : 0;
  if (!std::holds_alternative<Dim>(held_)) fail_to_be("an integer");
  return std::get<Dim>(held_);
}

double Item::real() const {
  if (symbol() != nullptr) return resolved().real();
  if (!is_number()) fail_to_be("a number");
  return std::holds_alternative<double>(held_) ? std::get<double>(held_) : static_cast<double>(integer());
}

Scalar Item::scalar() const { return is_float(dtype()) ? Scalar(real()) : Scalar(integer()); }

DType result_type(const Item::List& operands) {
  std::optional<DType> ranks[3];  // Numbers, tensors without dimensions, and tensors with.
  for (const Item& operand : operands) {
    if (operand.is_none()) continue;
    const bool is_real_number = operand.is_number() && is_float(operand.dtype());
    const DType dtype = is_real_number ? DType::float32 : operand.dtype();
    std::optional<DType>& rank = ranks[operand.is_number() ? 0 : operand.tensor().rank() == 0 ? 1 : 2];
    rank = promote(rank.value_or(dtype), dtype);
  }
  std::optional<DType> result;
  for (const std::optional<DType>& higher : ranks) {
    if (higher && (!result || kind_of(*higher) >= kind_of(*result))) result = higher;
  }
  require(result.has_value(), "the operator has no operands");
  return *result;
}

std::vector<int64_t> Arguments::integers(size_t index) const {
  const Item item = (*this)[index];
  if (item.is_none()) return {};
  if (!item.is_list()) return {item.integer()};
  std::vector<int64_t> values;
  for (const Item& element : item.list()) values.push_back(element.integer());
  return values;
}

std::vector<Dim> Arguments::sizes(size_t index) const {
  const Item item = (*this)[index];
  if (item.is_none()) return {};
  if (!item.is_list()) return {item.size()};
  std::vector<Dim> values;
  for (const Item& element : item.list()) values.push_back(element.size());
  return values;
}

Shape Arguments::shape(size_t index) const { return shape_from(integers(index)); }

Shape Arguments::per_axis(size_t index, int count, const std::optional<Shape>& absent) const {
  Shape values = shape(index);
  if (values.rank() == 0 && absent) values = *absent;
  require(values.rank() == 1 || values.rank() == count, "a list has {} numbers for {} axes", values.rank(),
          count);
  while (values.rank() < count) values.push_back(values[0]);
  return values;
}

DType Arguments::dtype(size_t index, DType absent) const {
  return has(index) ? checked_dtype(integer(index)) : result_dtype.value_or(absent);
}

}  // namespace sprat::aten
