#include "fit_input.h"

#include <algorithm>

#include "console.h"
#include "failure.h"
#include "parse.h"

namespace sprat::cli {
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
  if (shape.elements() == 1 && input.shape.rank() == 0) return {};
  stop(Code::invalid_input, "input '{}' needs shape {}{}, and this has shape {}{}", input.name,
       input.dynamic ? "up to " : "", to_string(input.shape), to_string(shape), layout_advice(input, shape));
}

// Converts whole numbers, and refuses those that the type cannot hold.
Tensor convert_exactly(const Tensor& tensor, const TensorInfo& input) {
  Tensor converted = take(tensor.to(input.dtype));
  const Tensor before = take(tensor.to(DType::float64)), after = take(converted.to(DType::float64));
  const std::span<const double> given = before.values<double>();
  const auto differing = std::mismatch(given.begin(), given.end(), after.values<double>().begin()).first;
  if (differing != given.end()) {
    stop(Code::invalid_input, "input '{}' is {}, which cannot hold {}", input.name, name_of(input.dtype),
         *differing);
  }
  return converted;
}

Tensor fit_dtype(const Tensor& array, const TensorInfo& input) {
  if (array.dtype() == input.dtype) return array;
  const bool reals = is_float(array.dtype());
  if (reals && input.quantization) {
    return take(quantize(take(array.to(DType::float32)), input.dtype, *input.quantization));
  }
  if (reals && is_float(input.dtype)) return take(array.to(input.dtype));
  if (!reals && !is_float(input.dtype) && !input.quantization) return convert_exactly(array, input);

  std::string advice = fmt::format(
      "Save it with .astype(np.{}) if these are the values that the model expects", name_of(input.dtype));
  if (input.quantization)
    advice = fmt::format("Give real values as float32, or codes as {}", name_of(input.dtype));
  if (!input.quantization && !input.quantization_note.empty()) advice = "Note: " + input.quantization_note;
  stop(Code::invalid_input, "input '{}' needs type {}, and this is {}. {}", input.name, name_of(input.dtype),
       name_of(array.dtype()), advice);
}

template <class T>
Tensor spread(const std::vector<T>& numbers, const Shape& shape) {
  Tensor tensor = take(Tensor::zeros(dtype_of<T>(), shape));
  size_t next = 0;
  for (T& value : tensor.values<T>()) value = numbers[next++ % numbers.size()];
  return tensor;
}

}  // namespace

Tensor fit_array(const Tensor& array, const TensorInfo& input) {
  // NumPy's default is float64, and PyTorch's float32.
  if (input.undeclared()) return array.dtype() == DType::float64 ? take(array.to(DType::float32)) : array;
  const Shape shape = fit_shape(array.shape(), input);
  const auto typed = std::make_shared<Tensor>(fit_dtype(array, input));
  return Tensor::borrow(typed->dtype(), shape, typed->data(), typed);
}

Tensor literal_input(std::string_view numbers, const TensorInfo& input, Shape shape) {
  const std::vector<double> reals = parse_reals(numbers).value();
  const auto count = std::ssize(reals);
  if (input.dynamic && shape.rank() > 0 && count > 1 && count != shape.elements()) {
    std::fill(shape.begin(), shape.end(), 1);
    shape[shape.rank() - 1] = count;
  }
  if (std::count(shape.begin(), shape.end(), -1) > 0) {
    stop(Code::invalid_input, "input '{0}' has the open shape {1}; add --shape {0}=...", input.name,
         to_string(shape));
  }
  if (count != 1 && count != shape.elements()) {
    stop(Code::invalid_input, "input '{}' has shape {}, so it needs one number or {}, and these are {}",
         input.name, to_string(shape), shape.elements(), count);
  }
  if (is_float(input.dtype) || input.quantization) return fit_array(spread(reals, shape), input);

  // Taking 1.0 for the code 1 is how 1 + 1 comes to print 1.
  const bool scale_lost = !input.quantization_note.empty();
  const auto integers = parse_integers(numbers);
  if (!integers)
    return fit_array(scale_lost ? spread(reals, shape) : convert_exactly(spread(reals, shape), input), input);
  if (scale_lost)
    print_warning(fmt::format("'{}' takes these as stored codes: {}", input.name, input.quantization_note));
  return fit_array(spread(*integers, shape), input);
}

}  // namespace sprat::cli
