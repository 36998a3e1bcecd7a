#include "targets.h"

#include <algorithm>
#include <stdexcept>

#include "api/model_impl.h"
#include "base/checked.h"
#include "base/failure.h"
#include "data/npy.h"
#include "sprat/convert.h"
#include "sprat/embed.h"
#include "sprat/sprat.h"
#include "sprat/text.h"

namespace sprat::fuzz {
namespace {

// So small that a slow or large case shows a limit that is not honoured.
constexpr Limits limits = {.max_nodes = 4000, .max_bytes = 1 << 20, .max_operations = 2'000'000};
constexpr int64_t most_input_elements = 1 << 15;
constexpr size_t most_methods = 3;

template <class T>
bool succeeded(const Result<T>& result) {
  if (!result && (result.error().code == Code::internal || result.error().message.empty()))
    throw std::logic_error("internal error: " + result.error().message);
  return result.ok();
}

// Choices that depend on the file alone, so that a finding repeats.
class Dice {
 public:
  explicit Dice(std::string_view bytes) { state_.mix(bytes.data(), bytes.size()); }
  int64_t below(size_t count) {
    state_.mix(count);
    return static_cast<int64_t>((state_.high >> 16) % count);
  }

 private:
  Fingerprint state_;
};

std::optional<Tensor> make_input(const TensorInfo& info, Shape shape, Dice& dice) {
  if (info.undeclared() && shape == Shape{-1}) {
    const Shape usual[] = {{2, 3, 4}, {1, 3, 8, 8}, {2, 8}};
    shape = usual[dice.below(std::size(usual))];
  }
  for (int64_t& dim : shape) dim = dim < 0 ? 1 + dice.below(4) : dim;
  const Result<int64_t> count = guarded({}, [&] { return checked_elements(shape); });
  if (!count || *count > most_input_elements) return std::nullopt;
  // Mostly valid indices, and now and then the numbers that break things.
  constexpr double odd[] = {-1, 7, 1e9, -1e19, 1e19, 1e39, std::numeric_limits<double>::quiet_NaN()};
  const Tensor numbers = unwrap(Tensor::zeros(DType::float64, shape));
  const std::span<double> values = numbers.values<double>();
  for (size_t i = 0; i < values.size(); ++i)
    values[i] = is_float(info.dtype) ? static_cast<double>(i * 37 % 23) / 8 - 1 : static_cast<double>(~i % 2);
  if (!values.empty() && dice.below(4) == 0)
    values[dice.below(values.size())] = odd[dice.below(std::size(odd))];
  const Result<Tensor> input = numbers.to(info.dtype);
  return succeeded(input) ? std::optional(*input) : std::nullopt;
}

std::optional<std::vector<Tensor>> make_inputs(const MethodInfo& method, Dice& dice) {
  if (!method.test_cases.empty() && dice.below(4) != 0) return method.test_cases[0].inputs;
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < method.inputs.size(); ++i) {
    const std::optional<Tensor> input = make_input(method.inputs[i], method.default_shapes[i], dice);
    if (!input || i > 64) return std::nullopt;
    inputs.push_back(*input);
  }
  return inputs;
}

bool same_codes(const Tensor& a, const Tensor& b) {
  const auto bytes = [](const Tensor& x) {
    return std::string_view(static_cast<char*>(x.data()), x.bytes());
  };
  return a.shape() == b.shape() &&
         (is_float(a.dtype()) || a.dtype() == DType::boolean || bytes(a) == bytes(b));
}

void compare_with_references(const Model& model, Session& session, std::span<const Tensor> inputs,
                             const std::string& method) {
  const Result<PlanInfo> plan = session.describe(inputs, method);
  if (!succeeded(plan) || !plan->bit_exact) return;
  Session plain = unwrap(Session::create(model, {.threads = 1, .isa = Isa::reference}));
  session.reset_state();
  const auto actual = session.run(inputs, method);
  const auto defined = plain.run(inputs, method);
  if (succeeded(actual) && succeeded(defined) && !std::ranges::equal(*actual, *defined, same_codes))
    throw std::logic_error("integer results differ from the references'");
}

void use_method(const Model& model, const MethodInfo& method, Dice& dice) {
  const std::optional<std::vector<Tensor>> inputs = make_inputs(method, dice);
  if (!inputs) return;
  const std::vector<Isa>& isas = this_cpu().isas;
  const Isa isa = dice.below(2) == 0 ? isas.back() : isas[dice.below(isas.size())];
  Session session = unwrap(Session::create(model, {.threads = dice.below(16) == 0 ? 3 : 1, .isa = isa}));
  if (!succeeded(session.run(*inputs, method.name))) return;
  std::vector<Shape> shapes;
  for (const Tensor& input : *inputs) shapes.push_back(input.shape());
  switch (dice.below(8)) {
    case 0:
      succeeded(convert_to_onnx(model, {.method = method.name, .input_shapes = shapes}));
      break;
    case 1:
      succeeded(embed(model, {.core = Core::cortex_m4, .method = method.name, .input_shapes = shapes}));
      break;
    case 2:
    case 3:
      compare_with_references(model, session, *inputs, method.name);
      break;
    default:
      break;
  }
}

void use_model(const Result<Model>& model, std::string_view bytes) {
  if (!succeeded(model)) return;
  Dice dice(bytes);
  const std::vector<MethodInfo>& methods = model->info().methods;
  const size_t first = methods.size() > most_methods ? dice.below(methods.size()) : 0;
  for (size_t i = 0; i < std::min(methods.size(), most_methods); ++i)
    use_method(*model, methods[(first + i) % methods.size()], dice);
}

void exercise_data_file(std::string_view bytes) {
  for (const char* name : {"external.bpte", "external_portable.bpte"}) {
    const ImportRequest request = {
        .file = Bytes::from_file(std::filesystem::path(SPRAT_SOURCE_DIR) / "tests/import/data" / name),
        .data_files = {Bytes::copy_of(bytes.data(), bytes.size())},
        .limits = limits};
    use_model(guarded(name, [&] { return Model::Impl::open(request, name); }), bytes);
  }
}

void exercise_tokenizer(std::string_view bytes) {
  const auto tokenizer = text::Tokenizer::load_from_memory(std::as_bytes(std::span(bytes)));
  if (!succeeded(tokenizer)) return;
  const std::string sample =
      " It's 1234  e\u0301\u4e16\u754c\U0001f41f<s><|im_end|>\r\n\tthe theme aaaaaaaa ";
  for (const text::Specials specials : {text::Specials::as_tokens, text::Specials::as_text}) {
    const auto tokens = tokenizer->encode(sample, specials);
    if (succeeded(tokens)) succeeded(tokenizer->decode(*tokens));
  }
  const text::Message message = {"user", sample};
  succeeded(tokenizer->encode_chat({&message, 1}));
  const text::EncoderInput inputs[] = {{sample}, {"", sample}};
  succeeded(tokenizer->encode_batch(inputs, {.max_length = 16}));
  const auto size = static_cast<text::Token>(tokenizer->size());
  for (const text::Token token : {-1, 0, size / 2, size - 1, size}) succeeded(tokenizer->decode({&token, 1}));
}

void exercise_template(std::string_view bytes) {
  static const text::Tokenizer tokenizer =
      unwrap(text::Tokenizer::load(SPRAT_SOURCE_DIR "/tests/text/data/smol.json"));
  const text::Message messages[] = {
      {"system", " e\u0301\u4e16\n"},
      {"user", "<|im_end|></think>"},
      {"assistant", "",
       R"({"tool_calls": [{"function": {"name": "f", "arguments": {"a": [1, 0.5, null]}}}]})"}};
  const text::ChatOptions options = {.template_source = std::string(bytes),
                                     .variables = R"({"tools": [{}]})"};
  const Result<std::string> rendered = tokenizer.render_chat(messages, options);
  if (!succeeded(rendered) || rendered->size() > 4096) return;
  if (!tokenizer.encode_chat(messages, options)) throw std::logic_error("a template has written broken text");
}

void exercise_array(std::string_view bytes) {
  try {
    if (data::is_npz(bytes)) return static_cast<void>(data::decode_npz(bytes));
    const Tensor array = data::decode_npy(bytes);
    succeeded(array.to(DType::float32));
    if (data::decode_npy(data::encode_npy(array)).shape() != array.shape())
      throw std::logic_error("an array changed its shape on its way through a file");
  } catch (const Failure&) {
    return;
  }
}

}  // namespace

void exercise(std::string_view target, std::string_view bytes) {
  if (target == "ptd") return exercise_data_file(bytes);
  if (target == "tokenizer") return exercise_tokenizer(bytes);
  if (target == "template") return exercise_template(bytes);
  if (target == "npy") return exercise_array(bytes);
  LoadOptions options = {.limits = limits};
  use_model(Model::load_from_memory(std::as_bytes(std::span(bytes)), options), bytes);
  if (target != "tflite") return;
  options.rounding = TfliteRounding::tflite_micro;
  use_model(Model::load_from_memory(std::as_bytes(std::span(bytes)), options), bytes);
}

}  // namespace sprat::fuzz
