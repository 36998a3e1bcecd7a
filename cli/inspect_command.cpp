#include <cmath>

#include "console.h"
#include "data/inputs.h"
#include "failure.h"
#include "json.h"
#include "options.h"
#include "output.h"
#include "parse.h"
#include "sprat/measure/report.h"

namespace sprat::cli {
namespace {

const TensorInfo& quantized_tensor(const MethodInfo& method, const std::string& name) {
  const std::optional<size_t> input = data::position_of(name, method.inputs, "input");
  const std::optional<size_t> output = data::position_of(name, method.outputs, "output");
  if (!input && !output) {
    fail(Code::not_found, "no input or output is named '{}'; `sprat inspect` lists them", name);
  }
  const TensorInfo& info = input ? method.inputs[*input] : method.outputs[*output];
  if (info.quantization) return info;
  if (info.quantization_note.empty())
    fail(Code::invalid_input, "'{}' is {}, and not quantized", name, name_of(info.dtype));
  fail(Code::invalid_input, "'{}' cannot be converted: {}", name, info.quantization_note);
}

Conversion decode(const TensorInfo& info, int64_t code) {
  const Quantization& quantization = *info.quantization;
  if (code < quantization.quant_min || code > quantization.quant_max) {
    fail(Code::invalid_input, "'{}' holds codes from {} to {}, not {}", info.name, quantization.quant_min,
         quantization.quant_max, code);
  }
  return {info.name, code, static_cast<float>(code - quantization.zero_point) * quantization.scale};
}

Conversion encode(const TensorInfo& info, float real) {
  const Tensor code = unwrap(quantize(Tensor::borrow(Shape{}, &real), info.dtype, *info.quantization));
  Conversion conversion = decode(info, unwrap(code.to(DType::int64)).values<int64_t>()[0]);
  if (!(std::abs(conversion.real - real) <= info.quantization->scale)) {
    print_warning(fmt::format("{} is outside the range of '{}', and is clamped", real, info.name));
  }
  return conversion;
}

void print_conversions(const MethodInfo& method, const Options& options) {
  std::vector<Conversion> conversions;
  std::string text;
  for (const std::string& argument : options.encode) {
    const Assignment asked = parse_assignment(argument);
    const auto reals = parse_reals(asked.value);
    if (asked.name.empty() || !reals)
      fail_for_usage("--encode needs NAME=REAL, as in input0=1.0, not '{}'", argument);
    for (const double real : *reals) {
      const Conversion& done =
          conversions.emplace_back(encode(quantized_tensor(method, asked.name), static_cast<float>(real)));
      text += fmt::format("{}: {} is stored as {}, which means {:.5g}\n", done.tensor, real, done.code,
                          done.real);
    }
  }
  for (const std::string& argument : options.decode) {
    const Assignment asked = parse_assignment(argument);
    const auto codes = parse_integers(asked.value);
    if (asked.name.empty() || !codes)
      fail_for_usage("--decode needs NAME=CODE, as in output0=-5, not '{}'", argument);
    for (const int64_t code : *codes) {
      const Conversion& done = conversions.emplace_back(decode(quantized_tensor(method, asked.name), code));
      text += fmt::format("{}: the code {} means {:.5g}\n", done.tensor, done.code, done.real);
    }
  }
  print(options.json ? to_json(conversions) : text);
}

}  // namespace

int inspect_command(const Options& options) {
  measure::Subject subject = unwrap(measure::Subject::load(options.model, options.subject));
  const bool converting = !options.encode.empty() || !options.decode.empty();
  const bool draws = !options.html.empty() || console().shows_pages();
  if (!converting || draws) {
    const measure::Inspection inspection = unwrap(measure::inspect(subject));
    const std::string page = draws ? measure::to_html(inspection) : "";
    console().write(Console::Kind::page, page);
    if (!options.html.empty()) write_file(options.html, page);
    if (!converting) print(options.json ? measure::to_json(inspection) : measure::to_text(inspection));
  }
  if (converting) print_conversions(subject.method(), options);
  return 0;
}

}  // namespace sprat::cli
