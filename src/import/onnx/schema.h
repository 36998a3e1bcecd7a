// The numbers of onnx.proto that sprat uses, for the reader and the writer.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "sprat/types.h"

namespace sprat::onnx {

// clang-format off
namespace model_field { enum : uint32_t { ir_version = 1, producer_name = 2, producer_version = 3, graph = 7, opset_import = 8, metadata = 14, function = 25 }; }
namespace opset_field { enum : uint32_t { domain = 1, version = 2 }; }
namespace graph_field { enum : uint32_t { node = 1, name = 2, initializer = 5, input = 11, output = 12, value_info = 13, sparse_initializer = 15 }; }
namespace node_field { enum : uint32_t { input = 1, output = 2, name = 3, op_type = 4, attribute = 5, domain = 7, overload = 8, metadata = 9 }; }
namespace function_field { enum : uint32_t { name = 1, input = 4, output = 5, node = 7, opset_import = 9, domain = 10, default_attribute = 11, overload = 13 }; }
namespace attribute_field { enum : uint32_t { name = 1, real = 2, integer = 3, text = 4, tensor = 5, graph = 6, reals = 7, integers = 8, texts = 9, type = 20, reference = 21 }; }
namespace tensor_field { enum : uint32_t { dims = 1, data_type = 2, float_data = 4, int32_data = 5, int64_data = 7, name = 8, raw_data = 9, double_data = 10, uint64_data = 11, external_data = 13, data_location = 14 }; }
namespace value_info_field { enum : uint32_t { name = 1, type = 2 }; }
namespace type_field { enum : uint32_t { tensor = 1 }; }
namespace tensor_type_field { enum : uint32_t { element_type = 1, shape = 2 }; }
namespace shape_field { enum : uint32_t { dim = 1 }; }
namespace dim_field { enum : uint32_t { value = 1, name = 2 }; }
// Of metadata and of external data.
namespace entry_field { enum : uint32_t { key = 1, value = 2 }; }

namespace attribute_type { enum : int32_t { real = 1, integer = 2, text = 3, tensor = 4, graph = 5, reals = 6, integers = 7, texts = 8 }; }
// clang-format on

// Metadata on a QuantizeLinear node that multiplies by one over the scale, as PyTorch does, where ONNX
// divides. Other runtimes ignore it, and are at most one step off.
inline constexpr const char* scaling_key = "sprat.scaling";
inline constexpr const char* reciprocal_scaling = "reciprocal";
// Metadata on a MatMul with 4-bit weights, which lets it round its input to 8 bits in each block. ONNX
// Runtime does so unasked.
inline constexpr const char* input_codes_key = "sprat.input_codes";
inline constexpr const char* int8_blocks = "int8_blocks";

// `TensorProto.DataType`.
inline constexpr std::pair<int32_t, DType> element_types[] = {
    {1, DType::float32},   {2, DType::uint8},    {3, DType::int8},    {4, DType::uint16},
    {5, DType::int16},     {6, DType::int32},    {7, DType::int64},   {9, DType::boolean},
    {10, DType::float16},  {11, DType::float64}, {12, DType::uint32}, {13, DType::uint64},
    {16, DType::bfloat16}, {21, DType::uint4}};
inline constexpr int32_t int4_element_type = 22;

constexpr std::optional<DType> dtype_of_element_type(int64_t element_type) {
  for (const auto& [number, dtype] : element_types) {
    if (number == element_type) return dtype;
  }
  return {};
}

constexpr int32_t element_type_of(DType wanted) {
  for (const auto& [number, dtype] : element_types) {
    if (dtype == wanted) return number;
  }
  return 0;
}

}  // namespace sprat::onnx
