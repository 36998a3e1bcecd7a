#include "data/fit_input.h"

#include <algorithm>
#include <cmath>

#include "base/failure.h"
#include "data/numbers.h"

namespace sprat::data {
namespace {

bool accepts(const TensorInfo& input, const Shape& shape) {
  return std::equal(shape.begin(), shape.end(), input.shape.begin(), input.shape.end(),
                    [&](int64_t given, int64_t wanted) {
                      return input.dynamic ? wanted == -1 || given <= wanted : given == wanted;
                    });
}

Shape with_batch(const Shape& shape) {
  Shape batched{1};
  for (const int64_t dim : shape) batched.push_back(dim);
  return batched;
}

std::string layout_advice(const TensorInfo& input, const Shape& given) {
  const Shape shape = given.rank() == 3 ? with_batch(given) : given;
  if (shape.rank() != 4) return {};
  const bool batched = given.rank() == 4;
  if (accepts(input, {shape[0], shape[3], shape[1], shape[2]})) {
    return fmt::format(
        ". The array is channels-last (NHWC) and the model channels-first (NCHW): save "
        "array.transpose({})",
        batched ? "0, 3, 1, 2" : "2, 0, 1");
  }
  if (accepts(input, {shape[0], shape[2], shape[3], shape[1]})) {
    return fmt::format(
        ". The array is channels-first (NCHW) and the model channels-last (NHWC): save "
        "array.transpose({})",
        batched ? "0, 2, 3, 1" : "1, 2, 0");
  }
  return {};
}

Shape fit_shape(const Shape& shape, const TensorInfo& input) {
  if (accepts(input, shape)) return shape;
  if (shape.rank() + 1 == input.shape.rank() && accepts(input, with_batch(shape))) return with_batch(shape);
  if (shape.elements() == 1 && std::ranges::count(input.shape, 1) == input.shape.rank()) return input.shape;
  fail(Code::invalid_input, "input '{}' needs shape {}{}, and this has shape {}{}", input.name,
       input.dynamic ? "up to " : "", to_string(input.shape), to_string(shape), layout_advice(input, shape));
}

[[noreturn]] void refuse_number(Exact number, DType dtype, const TensorInfo& input) {
  fail(Code::invalid_input, "input '{}' is {}, which cannot hold {}", input.name, name_of(dtype),
       number_text(number));
}

// Floats may be rounded, but none becomes infinite. Whole numbers stay as they are.
Tensor converted_to(DType dtype, const Tensor& tensor, const TensorInfo& input) {
  Tensor converted = unwrap(tensor.to(dtype));
  const ExactValues before(tensor), after(converted);
  for (size_t i = 0; i < before.size(); ++i) {
    const bool is_kept = is_float(dtype) ? std::isinf(after[i].nearest) == std::isinf(before[i].nearest)
                                         : after[i] == before[i];
    if (!is_kept) refuse_number(before[i], dtype, input);
  }
  return converted;
}

Tensor encoded(const Tensor& array, const TensorInfo& input, const Log& log) {
  const Quantization& codes = *input.quantization;
  const Tensor reals = converted_to(DType::float32, array, input);
  if (std::ranges::any_of(reals.values<float>(), [](float value) { return std::isnan(value); }))
    refuse_number({NAN}, input.dtype, input);
  const auto real = [&](double code) { return (code - codes.zero_point) * codes.scale; };
  const RealRange range = {real(codes.quant_min), real(codes.quant_max)};
  if (const int64_t clipped = check_range(reals, input, range); clipped > 0) {
    log.warn_once(
        "clipping " + input.name,
        fmt::format("input '{}' is quantized to values from {:.3g} to {:.3g}, which clips {} of these {}",
                    input.name, range.min, range.max, clipped, reals.elements()));
  }
  return unwrap(quantize(reals, input.dtype, codes));
}

Tensor fit_dtype(const Tensor& array, const TensorInfo& input, const Log& log) {
  if (array.dtype() == input.dtype) return array;
  const bool reals = is_float(array.dtype());
  if (reals && input.quantization) return encoded(array, input, log);
  if (reals == is_float(input.dtype) && !input.quantization) return converted_to(input.dtype, array, input);

  std::string advice = fmt::format(
      "Save it with .astype(np.{}) if these are the values that the model expects", name_of(input.dtype));
  if (input.quantization)
    advice = fmt::format("Give real values as float32, or codes as {}", name_of(input.dtype));
  if (!input.quantization && !input.quantization_note.empty()) advice = "Note: " + input.quantization_note;
  fail(Code::invalid_input, "input '{}' needs type {}, and this is {}. {}", input.name, name_of(input.dtype),
       name_of(array.dtype()), advice);
}

template <class T>
Tensor spread(const std::vector<Exact>& numbers, const Shape& shape) {
  Tensor tensor = unwrap(Tensor::zeros(dtype_of<T>(), shape));
  size_t next = 0;
  for (T& value : tensor.values<T>()) value = numbers[next++ % numbers.size()].as<T>();
  return tensor;
}

Tensor as_reals(const std::vector<Exact>& numbers, const Shape& shape, const TensorInfo& input) {
  for (const Exact number : numbers) {
    if (std::isinf(number.rest)) refuse_number(number, input.dtype, input);
  }
  return spread<double>(numbers, shape);
}

Tensor as_integers(const std::vector<Exact>& numbers, const Shape& shape, const TensorInfo& input) {
  const bool is_unsigned = input.dtype == DType::uint64;
  for (const Exact number : numbers) {
    if (!is_integer(number) || (is_unsigned ? number < Exact{0} : number >= Exact{0x1p63}))
      refuse_number(number, input.dtype, input);
  }
  return converted_to(
      input.dtype, is_unsigned ? spread<uint64_t>(numbers, shape) : spread<int64_t>(numbers, shape), input);
}

}  // namespace

int64_t check_range(const Tensor& reals, const TensorInfo& input, const RealRange& range) {
  // Calibration cuts a little off both ends on purpose.
  const double margin = (range.max - range.min) / 10;
  const int64_t clipped = std::ranges::count_if(reals.values<float>(), [&](float value) {
    return value < range.min - margin || value > range.max + margin;
  });
  if (2 * clipped > reals.elements()) {
    const auto [least, most] = std::ranges::minmax(reals.values<float>());
    fail(Code::invalid_input,
         "input '{}' is quantized to values from {:.3g} to {:.3g}, which would clip most of these, from "
         "{:.3g} "
         "to {:.3g}. Scale them as the model's samples were, or quantize it again on such values",
         input.name, range.min, range.max, least, most);
  }
  return clipped;
}

Tensor fit_array(const Tensor& array, const TensorInfo& input, const Log& log) {
  if (input.undeclared()) {
    // NumPy's default is float64, and PyTorch's float32.
    if (array.dtype() != DType::float64) return array;
    return converted_to(is_float(input.dtype) ? input.dtype : DType::float32, array, input);
  }
  const Shape shape = fit_shape(array.shape(), input);
  const auto typed = std::make_shared<Tensor>(fit_dtype(array, input, log));
  return Tensor::borrow(typed->dtype(), shape, typed->data(), typed);
}

Tensor literal_input(std::string_view numbers, const TensorInfo& input, Shape shape, const Log& log) {
  const std::vector<Exact> given = parse_exactly(numbers).value_or(std::vector<Exact>());
  if (given.empty()) fail(Code::invalid_input, "this is not a list of numbers, such as 1,2,3");
  const auto count = std::ssize(given);
  if (input.dynamic && shape.rank() > 0 && count > 1 && count != shape.elements()) {
    std::fill(shape.begin(), shape.end(), 1);
    shape[shape.rank() - 1] = count;
  }
  if (std::count(shape.begin(), shape.end(), -1) > 0) {
    fail(Code::invalid_input, "input '{0}' has the open shape {1}; add --shape {0}=...", input.name,
         to_string(shape));
  }
  if (count != 1 && count != shape.elements()) {
    fail(Code::invalid_input, "input '{}' has shape {}, so it needs one number or {}, and these are {}",
         input.name, to_string(shape), shape.elements(), count);
  }
  // Taking 1.0 for the code 1 is how 1 + 1 comes to print 1.
  const bool scale_lost = !input.quantization && !input.quantization_note.empty();
  if (is_float(input.dtype) || input.quantization || (scale_lost && !parse_integers(numbers)))
    return fit_array(as_reals(given, shape, input), input, log);
  if (scale_lost)
    log.warn(fmt::format("'{}' takes these as stored codes: {}", input.name, input.quantization_note));
  return fit_array(as_integers(given, shape, input), input, log);
}

}  // namespace sprat::data
