#include "import/pte/io_quantization.h"

#include <cmath>
#include <set>

#include "base/failure.h"
#include "import/aten/types.h"
#include "import/pte/xnnpack.h"

namespace sprat::pte {
namespace {

constexpr const char* how_to_keep_them =
    "Export the model again with the QuantizeInputs and QuantizeOutputs passes, and save the program manager "
    "that their transform returns; or keep float inputs and outputs";

bool can_hold_codes(DType dtype) { return dtype >= DType::int8 && dtype <= DType::int32; }

// Nothing, unless the numbers make sense for the dtype.
std::optional<Quantization> checked(DType dtype, double scale, double zero_point, double min, double max) {
  const CodeRange range = code_range(dtype);
  const auto is_code = [&](double code) { return code >= range.min && code <= range.max; };
  const bool sound =
      scale > 0 && scale <= std::numeric_limits<float>::max() && std::isnormal(static_cast<float>(scale));
  if (!sound || !is_code(zero_point) || !is_code(min) || !is_code(max) || min > max) return {};
  return Quantization{static_cast<float>(scale), static_cast<int32_t>(zero_point), static_cast<int32_t>(min),
                      static_cast<int32_t>(max)};
}

std::optional<double> number_in(const Method& method, int32_t slot) {
  if (const auto* integer = method.get<int64_t>(slot)) return static_cast<double>(*integer);
  if (const auto* real = method.get<double>(slot)) return *real;
  return {};
}

}  // namespace

ConstantMethods::ConstantMethods(const Program& program) {
  std::set<std::string> prefixes;
  for (const Method& method : program.methods) {
    if (!method.inputs.empty() || !method.instructions.empty() || method.outputs.size() != 1) continue;
    if (const auto value = number_in(method, method.outputs[0])) numbers_[method.name] = *value;
    if (!method.name.ends_with("_quant_min")) continue;
    for (const char* side : {"_input", "_output"}) {
      if (const size_t at = method.name.rfind(side); at != std::string::npos)
        prefixes.insert(method.name.substr(0, at));
    }
  }
  for (const Method& method : program.methods) prefixes.erase(method.name);
  if (prefixes.size() == 1) free_prefix_ = *prefixes.begin() + "_";
}

std::optional<double> ConstantMethods::number(const std::string& name) const {
  const auto found = numbers_.find(name);
  return found == numbers_.end() ? std::nullopt : std::optional(found->second);
}

// ExecuTorch's passes describe `forward`, with no prefix or with any that the user chose.
std::vector<std::string> ConstantMethods::prefixes(const std::string& method) const {
  std::vector<std::string> prefixes = {method + "_"};
  if (method != "forward") return prefixes;
  prefixes.emplace_back();
  if (free_prefix_) prefixes.push_back(*free_prefix_);
  return prefixes;
}

IoQuantization::IoQuantization(const Method& method, const ConstantMethods& constants)
    : method_(method), constants_(constants) {
  for (const SlotList* side : {&method.inputs, &method.outputs}) {
    for (const int32_t slot : *side) {
      const TensorSlot* tensor = method.tensor(slot);
      if (tensor != nullptr && can_hold_codes(tensor->type.dtype)) evidence_.try_emplace(slot);
    }
  }
  if (evidence_.empty()) return;
  for (const Instruction& call : method.instructions) {
    if (call.kind == Instruction::Kind::kernel) examine_kernel(method.operators[call.target], call.slots);
    if (call.kind == Instruction::Kind::delegate) examine_delegate(method.delegates[call.target], call.slots);
  }
}

void IoQuantization::examine_kernel(const std::string& name, const SlotList& slots) {
  const bool cortex_m = name.starts_with("cortex_m::");
  if (!cortex_m && !name.starts_with("quantized_decomposed::")) return;
  // Scale, zero point, least and greatest code follow one another from argument `first`.
  const auto take = [&](int32_t slot, size_t first) {
    if (!evidence_.contains(slot) || slots.size() < first + 4) return;
    double numbers[4] = {};
    for (size_t i = 0; i < 4; ++i) numbers[i] = number_in(method_, slots[first + i]).value_or(NAN);
    const auto parameters =
        checked(method_.tensor(slot)->type.dtype, numbers[0], numbers[1], numbers[2], numbers[3]);
    if (parameters) record(slot, *parameters, "from the adjoining " + printable(name));
  };
  if (slots.empty()) return;
  if (name.ends_with("::dequantize_per_tensor.out")) return take(slots.front(), 1);
  if (name.ends_with("::quantize_per_tensor.out")) return take(slots.back(), 1);
  if (name == "quantized_decomposed::add.out" && slots.size() > 5) {
    take(slots[0], 1);
    take(slots[5], 6);
    return take(slots.back(), 10);
  }
  for (const int32_t slot : slots) {
    if (cortex_m && evidence_.contains(slot)) evidence_[slot].hidden_by = printable(name);
  }
}

void IoQuantization::examine_delegate(const Delegate& delegate, const SlotList& slots) {
  for (size_t position = 0; position < slots.size(); ++position) {
    const int32_t slot = slots[position];
    if (!evidence_.contains(slot)) continue;
    const DType dtype = method_.tensor(slot)->type.dtype;
    if (!delegate.xnnpack) {
      // An int32 tensor is far more often indices than codes.
      if (dtype != DType::int32) evidence_[slot].hidden_by = printable(delegate.backend);
    } else if (const std::optional<Quant> quant = delegate.xnnpack->quant_of_argument(position)) {
      const CodeRange range = code_range(dtype);
      const auto parameters = checked(dtype, quant->scale, quant->zero_point, range.min, range.max);
      if (parameters) record(slot, *parameters, "from the XNNPACK payload");
    }
  }
}

void IoQuantization::record(int32_t slot, const Quantization& parameters, const std::string& source) {
  Evidence& evidence = evidence_[slot];
  if (!evidence.found) {
    evidence.found = parameters;
    evidence.source = source;
  }
  evidence.conflicting |=
      evidence.found->scale != parameters.scale || evidence.found->zero_point != parameters.zero_point;
}

bool IoQuantization::from_constant_methods(TensorInfo& info) const {
  const CodeRange range = code_range(info.dtype);
  for (const std::string& prefix : constants_.prefixes(method_.name)) {
    const auto number = [&](const char* field) { return constants_.number(prefix + info.name + field); };
    const std::optional<double> scale = number("_scale");
    const std::optional<double> zero_point = number("_zp");
    if (!scale || !zero_point) continue;
    const std::optional<double> scalar_type = number("_dtype");
    if (scalar_type && (std::abs(*scalar_type) > INT8_MAX || std::isnan(*scalar_type) ||
                        aten::dtype_of_scalar_type(static_cast<int64_t>(*scalar_type)) != info.dtype)) {
      continue;
    }
    info.quantization = checked(info.dtype, *scale, *zero_point, number("_quant_min").value_or(range.min),
                                number("_quant_max").value_or(range.max));
    if (!info.quantization) continue;
    info.quantization_note =
        fmt::format("from the methods {0}_scale and {0}_zp", printable(prefix + info.name));
    return true;
  }
  return false;
}

void IoQuantization::describe(int32_t slot, TensorInfo& info) const {
  const auto found = evidence_.find(slot);
  if (found == evidence_.end() || from_constant_methods(info)) return;
  const Evidence& evidence = found->second;
  if (evidence.conflicting) {
    info.quantization_note = "the operators that read these codes disagree on their scale or zero point";
  } else if (evidence.found) {
    info.quantization = evidence.found;
    info.quantization_note = evidence.source;
  } else if (!evidence.hidden_by.empty()) {
    info.quantization_note = fmt::format(
        "the file has lost the scale and zero point: {} does not keep them, and there is no {}_scale method. "
        "{}",
        evidence.hidden_by, info.name, how_to_keep_them);
  }
}

}  // namespace sprat::pte
