// Tokenizers and generators, for sprat/_text.py. Options come as dictionaries with every key.
#include "sprat/text.h"

#include <nanobind/stl/optional.h>

#include "core.h"

namespace sprat::python {
namespace {

namespace lm = sprat::text;
using Tokens = std::vector<lm::Token>;

template <class T>
void read_option(const nb::dict& options, const char* key, T& target) {
  if (!nb::try_cast(options[key], target)) {
    raise_error({Code::invalid_option,
                 std::string(key) + " cannot be " + nb::repr(nb::object(options[key])).c_str()});
  }
}

lm::ChatOptions chat_options(const nb::dict& given) {
  lm::ChatOptions options;
  read_option(given, "template_name", options.template_name);
  read_option(given, "template", options.template_source);
  read_option(given, "variables", options.variables);
  read_option(given, "add_generation_prompt", options.add_generation_prompt);
  return options;
}

lm::GenerateOptions generate_options(const nb::dict& given) {
  lm::GenerateOptions options = {.chat = chat_options(given)};
  read_option(given, "max_tokens", options.max_tokens);
  read_option(given, "temperature", options.sampling.temperature);
  read_option(given, "top_k", options.sampling.top_k);
  read_option(given, "top_p", options.sampling.top_p);
  read_option(given, "min_p", options.sampling.min_p);
  read_option(given, "repetition_penalty", options.sampling.repetition_penalty);
  read_option(given, "seed", options.sampling.seed);
  read_option(given, "stop_tokens", options.stop_tokens);
  read_option(given, "ignore_end", options.ignore_end);
  read_option(given, "drop_oldest", options.drop_oldest);
  return options;
}

std::string_view view_of(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

std::vector<lm::Message> messages_of(const nb::bytes& json) {
  return without_gil([view = view_of(json)] { return lm::parse_messages(view); });
}

Tokens tokens_of(nb::handle given) {
  Tokens tokens;
  if (!nb::try_cast(given, tokens)) raise_error({Code::invalid_input, "tokens must be a list of ids"});
  return tokens;
}

// Its arrays as bytes, and their two sizes.
nb::tuple encode_batch(const lm::Tokenizer& tokenizer, const std::vector<nb::bytes>& texts,
                       const std::vector<nb::bytes>& pairs, std::optional<size_t> max_length,
                       std::optional<bool> pads_to_max_length) {
  std::vector<lm::EncoderInput> inputs;
  for (size_t i = 0; i < texts.size(); ++i) {
    inputs.push_back({view_of(texts[i])});
    if (i < pairs.size()) inputs.back().pair = view_of(pairs[i]);
  }
  lm::BatchOptions options = {max_length};
  if (pads_to_max_length)
    options.padding = *pads_to_max_length ? lm::Padding::max_length : lm::Padding::longest;
  const lm::Batch batch = without_gil([&] { return tokenizer.encode_batch(inputs, options); });
  const auto bytes = [](const std::vector<int64_t>& values) {
    return nb::bytes(static_cast<const void*>(values.data()), values.size() * sizeof(int64_t));
  };
  return nb::make_tuple(bytes(batch.input_ids), bytes(batch.token_type_ids), bytes(batch.attention_mask),
                        batch.rows, batch.length);
}

void bind_tokenizer(nb::module_& module) {
  using Path = std::filesystem::path;
  using lm::Tokenizer;
  nb::class_<Tokenizer>(module, "Tokenizer")
      .def_static("load", [](const Path& path) { return without_gil([&] { return Tokenizer::load(path); }); })
      .def_static(
          "find_beside",
          [](const Path& model) { return without_gil([&] { return Tokenizer::find_beside(model); }); })
      .def_static("from_bytes",
                  [](const nb::bytes& content) {
                    return without_gil([bytes = std::as_bytes(std::span(view_of(content)))] {
                      return Tokenizer::load_from_memory(bytes);
                    });
                  })
      .def("encode",
           [](const Tokenizer& self, const nb::bytes& words, bool specials) {
             return without_gil([&, view = view_of(words)] {
               return self.encode(view, specials ? lm::Specials::as_tokens : lm::Specials::as_text);
             });
           })
      .def("encode_prompt",
           [](const Tokenizer& self, const nb::bytes& words) {
             return without_gil([&, view = view_of(words)] { return self.encode_prompt(view); });
           })
      .def("encode_chat",
           [](const Tokenizer& self, const nb::bytes& json, const nb::dict& options) {
             return without_gil([&, messages = messages_of(json), chat = chat_options(options)] {
               return self.encode_chat(messages, chat);
             });
           })
      .def("render_chat",
           [](const Tokenizer& self, const nb::bytes& json, const nb::dict& options) {
             return without_gil([&, messages = messages_of(json), chat = chat_options(options)] {
               return self.render_chat(messages, chat);
             });
           })
      .def("encode_batch", encode_batch, nb::arg(), nb::arg(), nb::arg().none(), nb::arg().none())
      .def("decode",
           [](const Tokenizer& self, nb::handle ids) {
             return without_gil([&, tokens = tokens_of(ids)] { return self.decode(tokens); });
           })
      .def("format", &Tokenizer::format)
      .def("size", &Tokenizer::size)
      .def("begin_token", &Tokenizer::begin_token)
      .def("end_tokens",
           [](const Tokenizer& self) { return Tokens(self.end_tokens().begin(), self.end_tokens().end()); });
}

// The package lets one thread call it at a time.
class TextRunner {
 public:
  TextRunner(const Runner& runner, const lm::Tokenizer& tokenizer, std::string method,
             std::optional<int64_t> context_length)
      : create_([=, model = runner.model(), options = runner.options(), method = std::move(method)] {
          return lm::Generator::create(model, tokenizer, options, method, context_length);
        }) {
    generator();
  }
  TextRunner(const TextRunner&) = delete;
  ~TextRunner() { abandon_if_forked(); }

  lm::Generator& generator() {
    abandon_if_forked();
    if (!generator_) generator_ = std::make_unique<lm::Generator>(without_gil(create_));
    return *generator_;
  }

  // Token ids, or messages as JSON.
  void start(nb::handle prompt, const nb::dict& given) {
    const lm::GenerateOptions options = generate_options(given);
    const bool chats = nb::isinstance<nb::bytes>(prompt);
    const std::vector<lm::Message> messages =
        chats ? messages_of(nb::borrow<nb::bytes>(prompt)) : std::vector<lm::Message>();
    const Tokens tokens = chats ? Tokens() : tokens_of(prompt);
    without_gil([&, &own = generator()]() -> Result<bool> {
      const Result<void> started = chats ? own.start_chat(messages, options) : own.start(tokens, options);
      return started ? Result<bool>(true) : started.error();
    });
  }

  // The new text, which may be empty, or None at the end.
  nb::object step() {
    lm::Generator& own = generator();
    const size_t known = own.generation().text.size();
    if (!without_gil([&] { return own.step(); })) return nb::none();
    return text(std::string_view(own.generation().text).substr(known));
  }

  nb::tuple generation() {
    const lm::Generation& made = generator().generation();
    return nb::make_tuple(text(made.text), made.tokens, name_of(made.stop), made.prompt_tokens,
                          made.cached_tokens, made.dropped_messages, made.prefill_ms,
                          made.prefill_tokens_per_s(), made.decode_tokens_per_s());
  }

 private:
  // A forked child has none of the session's threads, so it can neither use the session nor destroy it.
  void abandon_if_forked() {
    if (std::exchange(born_, fork_count()) != fork_count()) static_cast<void>(generator_.release());
  }

  std::function<Result<lm::Generator>()> create_;
  std::unique_ptr<lm::Generator> generator_;
  int born_ = fork_count();
};

}  // namespace

void bind_text(nb::module_& module) {
  bind_tokenizer(module);
  nb::class_<TextRunner>(module, "Generator")
      .def(nb::init<const Runner&, const lm::Tokenizer&, std::string, std::optional<int64_t>>(), nb::arg(),
           nb::arg(), nb::arg(), nb::arg().none())
      .def("start", &TextRunner::start)
      .def("step", &TextRunner::step)
      .def("generation", &TextRunner::generation)
      .def("clear_cache", [](TextRunner& self) { self.generator().clear_cache(); })
      .def("context_length", [](TextRunner& self) { return self.generator().context_length(); });
}

}  // namespace sprat::python
