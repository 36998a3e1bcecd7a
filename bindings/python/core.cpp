// `sprat._core`: the engine for the Python package, which makes every array dense and of the right dtype.
#include "core.h"

#include <algorithm>
#include <atomic>

namespace sprat::python {
namespace {

std::atomic<int> forks = 0;

nb::dlpack::dtype dlpack_type(DType dtype) {
  using Kind = nb::dlpack::dtype_code;
  const bool is_signed =
      dtype == DType::int8 || dtype == DType::int16 || dtype == DType::int32 || dtype == DType::int64;
  Kind kind = is_float(dtype) ? Kind::Float : is_signed ? Kind::Int : Kind::UInt;
  if (dtype == DType::bfloat16) kind = Kind::Bfloat;
  if (dtype == DType::boolean) kind = Kind::Bool;
  return {static_cast<uint8_t>(kind), static_cast<uint8_t>(bit_width(dtype)), 1};
}

}  // namespace

nb::object text(std::string_view bytes) {
  return nb::steal(PyUnicode_DecodeUTF8(bytes.data(), std::ssize(bytes), "backslashreplace"));
}

void raise_error(const Error& error) {
  const nb::object type = nb::module_::import_("sprat._types").attr("Error");
  PyErr_SetObject(type.ptr(), type(text(error.message), name_of(error.code)).ptr());
  throw nb::python_error();
}

Tensor borrow(nb::handle given, std::vector<Array>& held) {
  Array& array = held.emplace_back();
  if (!nb::try_cast(given, array, false))
    raise_error({Code::invalid_input, "an input is not an array of numbers on the CPU"});
  int64_t number = 0;
  while (number < static_cast<int64_t>(DType::uint4) && dlpack_type(DType{number}) != array.dtype()) ++number;
  if (DType{number} == DType::uint4 || array.ndim() > Shape::max_rank)
    raise_error(
        {Code::invalid_input, "sprat takes arrays of real numbers or booleans, with 8 dimensions at most"});
  return Tensor::borrow(DType{number}, Shape(std::span(array.shape_ptr(), array.ndim())),
                        const_cast<void*>(array.data()));
}

nb::object as_numpy(const Tensor& tensor) {
  size_t shape[Shape::max_rank] = {};
  std::ranges::copy(tensor.shape(), shape);
  const nb::capsule owner(new Tensor(tensor), [](void* kept) noexcept { delete static_cast<Tensor*>(kept); });
  return nb::cast(nb::ndarray<nb::numpy>(tensor.data(), tensor.shape().rank(), shape, owner, nullptr,
                                         dlpack_type(tensor.dtype())));
}

LoadOptions load_options(const Paths& data, const nb::dict& keywords) {
  LoadOptions options = {.data_files = data};
  const auto set = [&]<class Number>(const char* key, Number& limit) {
    if (keywords.contains(key) && !(nb::try_cast(keywords[key], limit) && limit >= 1))
      raise_error(
          {Code::invalid_option, std::string(key) + " must be a whole number from 1 on, and not too large"});
  };
  set("list_length", options.list_length);
  set("max_nodes", options.limits.max_nodes);
  set("max_bytes", options.limits.max_bytes);
  set("max_operations", options.limits.max_operations);
  set("max_nesting", options.limits.max_nesting);
  set("max_cached_plans", options.limits.max_cached_plans);
  if (std::string_view name; keywords.contains("rounding")) {
    if (!nb::try_cast(keywords["rounding"], name) || !parse_rounding(name))
      raise_error({Code::invalid_option, "rounding must be 'litert' or 'tflite-micro'"});
    options.rounding = *parse_rounding(name);
  }
  return options;
}

SessionOptions session_options(int threads, std::string_view isa, bool fp16) {
  if (!isa.empty() && !parse_isa(isa))
    raise_error({Code::invalid_option, "'" + std::string(isa) + "' is no instruction set"});
  return {.threads = threads, .isa = parse_isa(isa), .fp16 = fp16};
}

int fork_count() { return forks; }

}  // namespace sprat::python

NB_MODULE(_core, module) {
  using namespace sprat::python;
  module.attr("version") = sprat::version();
  module.def("count_fork", [] { ++forks; });
  bind_runner(module);
  bind_file_details(module);
  bind_commands(module);
  bind_text(module);
}
