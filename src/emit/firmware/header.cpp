// The C header: sizes, scales, helpers and entry points.
#include <cmath>

#include "emit/firmware/c_text.h"
#include "emit/firmware/files.h"
#include "emit/firmware/plan/placement.h"

namespace sprat::emit {
namespace {

using fmt::arg;

// Half-precision numbers are given as their bits.
std::string c_type(DType dtype) {
  if (dtype == DType::float32) return "float";
  if (dtype == DType::float64) return "double";
  if (is_float(dtype)) return "uint16_t";
  if (dtype == DType::boolean || dtype == DType::uint4) return "uint8_t";
  return fmt::format("{}_t", dtype);
}

constexpr const char* tensor_text = R"(
/* {title}: {dtype}, {shape}, in row-major order. */
typedef {type} {name}_{role}_t;
#define {MACRO}_RANK {rank}
#define {MACRO}_SHAPE {{{dims}}}
#define {MACRO}_ELEMENTS {elements}
#define {MACRO}_BYTES {bytes}
)";

constexpr const char* place_text = R"(#define {MACRO}_OFFSET {offset}
static inline {const}{type}* {name}_{role}({const}void* arena) {{
  return ({const}{type}*)({const}void*)(({const}char*)arena + {MACRO}_OFFSET);
}}
)";

// The rounding is spelled out, so that it needs no libm and no compiler flag changes it.
constexpr const char* quantization_text = R"(/* real = (code - ZERO_POINT) * SCALE */
#define {MACRO}_SCALE {scale}
#define {MACRO}_ZERO_POINT ({zero_point})
#define {MACRO}_QUANT_MIN ({min})
#define {MACRO}_QUANT_MAX ({max})
/* The nearest code, with halves to even. It saturates, and NaN gives the lowest. */
static inline {type} {name}_quantize_{role}(float real) {{
  const float steps = real * {reciprocal};
  {wide} whole;
  float rest;
  if (!(steps > {min_steps})) return {MACRO}_QUANT_MIN;
  if (steps >= {max_steps}) return {MACRO}_QUANT_MAX;
  whole = ({wide})steps;
  rest = steps - (float)whole;
  if (rest > 0.5f || (rest >= 0.5f && whole % 2 != 0)) ++whole;
  if (rest < -0.5f || (rest <= -0.5f && whole % 2 != 0)) --whole;
  return ({type})(whole + {MACRO}_ZERO_POINT);
}}
static inline float {name}_dequantize_{role}({type} code) {{
  return (float)(({wide})code - {MACRO}_ZERO_POINT) * {MACRO}_SCALE;
}}
)";

constexpr const char* run_text = R"(
/* All the RAM that a run needs, but for its stack. Inputs and outputs lie inside it and share space with
 * the rest: fill every input before each run, and read the outputs before you do. */
#define {NAME}_ARENA_BYTES {arena}
#define {NAME}_ARENA_ALIGNMENT {alignment}
#define {NAME}_CONSTANT_BYTES {constants}
/* While this is 0, the arena is free for other uses between runs. */
#define {NAME}_STATE_BYTES {state}

/* An arena of the right size and alignment. Any other such memory serves as well. */
typedef struct {{
  uint64_t words[{NAME}_ARENA_BYTES / 8];
}} {name}_arena_t;

/* Gives the model's state its first value. Call it before the first run, if there is state. */
void {name}_reset(void* arena);
/* Returns 0, or 1 if the arena is null or misaligned, or 2 if a kernel failed. */
int {name}_run(void* arena);
)";

constexpr const char* header_text = R"(/* {mark} */
#ifndef SPRAT_{NAME}_H
#define SPRAT_{NAME}_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

#define {NAME}_INPUTS {inputs}
#define {NAME}_OUTPUTS {outputs}
{body}
#ifdef __cplusplus
}}
#endif

#endif
)";

std::string quantization_section(const std::string& name, const std::string& role, const TensorInfo& tensor) {
  const auto [scale, zero_point, min, max] = *tensor.quantization;
  require(scale > 0 && std::isfinite(scale) && std::isfinite(1 / scale), "{} has the scale {}", role, scale);
  const auto steps = [origin = zero_point](int64_t code) {
    return float_literal(static_cast<float>(code - origin));
  };
  const bool is_small = bit_width(tensor.dtype) <= 16 && std::abs(int64_t{zero_point}) <= UINT16_MAX;
  return fmt::format(quantization_text, arg("name", name), arg("role", role),
                     arg("MACRO", upper_case(name + "_" + role)), arg("type", c_type(tensor.dtype)),
                     arg("wide", is_small ? "int32_t" : "int64_t"), arg("scale", float_literal(scale)),
                     arg("reciprocal", float_literal(1 / scale)), arg("zero_point", zero_point),
                     arg("min", min), arg("max", max), arg("min_steps", steps(min)),
                     arg("max_steps", steps(max)));
}

std::string tensor_section(const std::string& name, const std::string& role, const FirmwareTensor& tensor,
                           bool placed) {
  const std::string macro = upper_case(name + "_" + role);
  const std::string type = c_type(tensor.dtype);
  const int64_t elements = checked_elements(tensor.shape);
  std::string dims;
  for (const int64_t dim : tensor.shape) dims += fmt::format("{}{}", dims.empty() ? "" : ", ", dim);
  const std::string title =
      tensor.name == role ? role : fmt::format("{}, \"{}\"", role, comment_text(tensor.name));
  std::string text =
      fmt::format(tensor_text, arg("title", title), arg("dtype", tensor.dtype), arg("shape", tensor.shape),
                  arg("type", type), arg("name", name), arg("role", role), arg("MACRO", macro),
                  arg("rank", tensor.shape.rank()), arg("dims", dims.empty() ? "1" : dims),
                  arg("elements", elements), arg("bytes", byte_size(tensor.dtype, elements)));
  if (placed) {
    text += fmt::format(place_text, arg("MACRO", macro), arg("offset", tensor.offset), arg("type", type),
                        arg("const", role.starts_with("output") ? "const " : ""), arg("name", name),
                        arg("role", role));
  }
  return tensor.quantization ? text + quantization_section(name, role, tensor) : text;
}

}  // namespace

SourceFile header_file(const Firmware& firmware, const firmware::Plan* plan) {
  const std::string& name = firmware.name;
  std::string body;
  if (plan != nullptr) {
    size_t state_bytes = 0;
    for (const auto& state : plan->states) state_bytes += state.bytes;
    body = fmt::format(run_text, arg("name", name), arg("NAME", upper_case(name)),
                       arg("arena", plan->arena_bytes), arg("alignment", firmware::alignment),
                       arg("constants", plan->constants.size()), arg("state", state_bytes));
  }
  for (size_t i = 0; i < firmware.inputs.size(); ++i)
    body += tensor_section(name, fmt::format("input{}", i), firmware.inputs[i], plan != nullptr);
  for (size_t i = 0; i < firmware.outputs.size(); ++i)
    body += tensor_section(name, fmt::format("output{}", i), firmware.outputs[i], plan != nullptr);
  return {stem_of(firmware) + ".h",
          fmt::format(header_text, arg("mark", generated_mark), arg("NAME", upper_case(name)),
                      arg("inputs", firmware.inputs.size()), arg("outputs", firmware.outputs.size()),
                      arg("body", body))};
}

}  // namespace sprat::emit
