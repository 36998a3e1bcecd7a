// generate, and bench with a tokenizer.
#include "text_commands.h"

#include <algorithm>
#include <chrono>
#include <cstdio>

#include "base/failure.h"
#include "base/system.h"
#include "console.h"
#include "data/files.h"
#include "failure.h"
#include "output.h"
#include "sprat/measure/generation.h"

namespace sprat::cli {
namespace {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;
using Tokens = std::vector<text::Token>;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

std::string prompt_text(const TextOptions& options) {
  if (options.prompt == "-" && options.messages == "-")
    fail_for_usage("standard input can hold the prompt or the messages, but not both");
  return options.prompt == "-" ? standard_input()
                               : options.prompt.value_or("The ultimate answer");  // Minibench's.
}

std::string content_of(const std::string& path) { return data::read_file(utf8_path(path)); }

Tokens prompt_of(const text::Tokenizer& tokenizer, const TextOptions& options) {
  const std::string prompt = prompt_text(options);
  if (options.begin_token && !tokenizer.begin_token())
    fail(Code::invalid_option, "--bos: the tokenizer has no token that begins a text");
  if (!options.begin_token && !options.no_begin_token) return unwrap(tokenizer.encode_prompt(prompt));
  return unwrap(tokenizer.encode_prompt(prompt, options.begin_token ? 1 : 0));
}

struct Loaded {
  text::Tokenizer tokenizer;
  text::Generator generator;
  double ms;
};

Loaded load(const Options& options) {
  const Clock::time_point start = Clock::now();
  const Model model = unwrap(measure::load_model(options.model, options.subject));
  const text::Tokenizer tokenizer = unwrap(text::Tokenizer::load(
      options.text.tokenizer.empty() ? unwrap(text::Tokenizer::find_beside(utf8_path(options.model)))
                                     : utf8_path(options.text.tokenizer)));
  text::Generator generator = unwrap(text::Generator::create(
      model, tokenizer, options.subject.session, options.subject.method, options.text.context_length));
  return {tokenizer, std::move(generator), ms_since(start)};
}

text::Generation generate_once(Loaded& loaded, const Options& options) {
  const TextOptions& given = options.text;
  const text::GenerateOptions generate = generate_options_of(given);
  const auto show = [&](text::Token, std::string_view piece) {
    if (!options.json) stream(piece);
    return !interrupted() && std::ferror(stdout) == 0;
  };
  if (!given.chat && given.messages.empty()) {
    const Tokens prompt = prompt_of(loaded.tokenizer, given);
    start_progress();
    return unwrap(loaded.generator.generate(prompt, generate, show));
  }
  const std::string question = given.prompt ? prompt_text(given) : "";
  std::vector<text::Message> messages = messages_of(given);
  if (given.prompt) messages.push_back({"user", question});
  start_progress();
  return unwrap(loaded.generator.chat(messages, generate, show));
}

bool goes_on(text::Token /*token*/, std::string_view /*piece*/) { return !interrupted(); }

template <class Figure>
double median_of(const std::vector<text::Generation>& runs, Figure figure) {
  std::vector<double> values;
  values.reserve(runs.size());
  for (const text::Generation& run : runs) values.push_back(std::invoke(figure, run));
  std::ranges::sort(values);
  return (values[values.size() / 2] + values[(values.size() - 1) / 2]) / 2;
}

struct TextBenchmark {
  double load_ms = 0;
  double first_token_ms = 0;  // Of the first run, which plans and packs.
  std::vector<text::Generation> runs;
  Isa isa = Isa::scalar;
  int threads = 0;
};

TextBenchmark bench_text(const Options& options) {
  constexpr int64_t minibench_length = 128;
  Loaded loaded = load(options);
  const Tokens given = prompt_of(loaded.tokenizer, options.text);
  Tokens prompt = given;
  if (options.text.prompt_tokens && !prompt.empty()) {
    prompt.resize(std::min<int64_t>(*options.text.prompt_tokens, loaded.generator.context_length() + 1));
    for (size_t i = 0; i < prompt.size(); ++i) prompt[i] = given[i % given.size()];
  }
  text::GenerateOptions generate = options.text.generate;
  generate.ignore_end = true;
  generate.sampling.seed = generate.sampling.seed.value_or(0);
  generate.max_tokens =
      generate.max_tokens.value_or(std::max<int64_t>(minibench_length - std::ssize(prompt), 32));

  const measure::Progress progress = start_progress();
  const measure::Budget& budget = options.budget;
  const Session& session = loaded.generator.session();
  TextBenchmark result = {.load_ms = loaded.ms, .isa = session.isa(), .threads = session.threads()};
  const auto run = [&] {
    loaded.generator.clear_cache();
    return unwrap(loaded.generator.generate(prompt, generate, goes_on));
  };
  result.runs = {run()};
  result.first_token_ms = result.runs[0].prefill_ms;
  for (int64_t i = 1; i < budget.warmup.value_or(1) && !interrupted(); ++i) run();
  const Clock::time_point start = Clock::now();
  for (double done = 0; done < 1 && progress("generating", done);) {
    result.runs.push_back(run());
    const auto runs = static_cast<double>(result.runs.size() - 1);
    done = budget.runs || !budget.seconds ? runs / static_cast<double>(budget.runs.value_or(5)) : 0;
    if (budget.seconds) done = std::max(done, ms_since(start) / 1000 / std::max(*budget.seconds, 1e-9));
  }
  if (interrupted() && result.runs.size() > 1) result.runs.pop_back();
  if (result.runs.size() > 1) result.runs.erase(result.runs.begin());
  return result;
}

double total_ms(const text::Generation& run) { return run.prefill_ms + run.decode_ms; }

// Minibench times `forward` as for any model, and then adds the figures of generating, or why it failed.
void write_minibench(const Options& options, const TextBenchmark* benchmark) {
  const measure::BenchEntry entry =
      measure::bench_file(options.model, options.subject, {}, {.budget = {.runs = 3, .warmup = 0}});
  std::optional<measure::GenerationTimes> times;
  if (benchmark != nullptr) {
    const std::vector<text::Generation>& runs = benchmark->runs;
    const double preparing_ms = benchmark->first_token_ms - median_of(runs, &text::Generation::prefill_ms);
    times =
        measure::GenerationTimes{benchmark->load_ms + std::max(preparing_ms, 0.0), median_of(runs, total_ms),
                                 median_of(runs, &text::Generation::decode_tokens_per_s)};
  }
  write_file(options.minibench, measure::to_minibench(entry, times));
}

}  // namespace

void print_json(const Json& json) { print(json.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n"); }

void stream(std::string_view piece) {
  static const bool terminal = is_terminal(stdout);
  if (terminal) {
    print(piece);
  } else {
    std::fwrite(piece.data(), 1, piece.size(), stdout);
  }
  std::fflush(stdout);
}

std::vector<text::Message> messages_of(const TextOptions& options) {
  std::vector<text::Message> messages;
  if (!options.messages.empty()) {
    const bool is_piped = options.messages == "-";
    const std::string json = is_piped ? standard_input() : content_of(options.messages);
    messages = at_place(is_piped ? "standard input" : options.messages,
                        [&] { return unwrap(text::parse_messages(json)); });
  }
  if (options.system.empty()) return messages;
  if (!messages.empty() && messages[0].role == "system")
    fail_for_usage("--system: the messages start with a system message already");
  messages.insert(messages.begin(), {"system", options.system});
  return messages;
}

text::GenerateOptions generate_options_of(const TextOptions& options) {
  text::GenerateOptions generate = options.generate;
  if (options.chat_template.find_first_of("./\\") == std::string::npos) {
    generate.chat.template_name = options.chat_template;
    return generate;
  }
  generate.chat.template_source = content_of(options.chat_template);
  if (generate.chat.template_source.empty()) fail(Code::invalid_option, "{} is empty", options.chat_template);
  return generate;
}

Json json_of(const text::Generation& result) {
  return {{"text", result.text},
          {"tokens", result.tokens},
          {"stop", name_of(result.stop)},
          {"prompt_tokens", result.prompt_tokens},
          {"cached_tokens", result.cached_tokens},
          {"dropped_messages", result.dropped_messages},
          {"first_token_ms", result.prefill_ms},
          {"prefill_tokens_per_s", result.prefill_tokens_per_s()},
          {"decode_tokens_per_s", result.decode_tokens_per_s()}};
}

int generate_command(const Options& options) {
  const TextOptions& given = options.text;
  const bool has_nothing_to_say = !given.prompt && given.messages.empty();
  const bool converses = given.interactive || (has_nothing_to_say && is_terminal(stdin));
  if (has_nothing_to_say && !converses)
    fail_for_usage("give --prompt or --messages, or --interactive to answer each line of standard input");
  if (converses && given.messages == "-") fail_for_usage("--interactive needs standard input for itself");
  const text::ChatOptions& chat = given.generate.chat;
  if (!converses && !given.chat && given.messages.empty() &&
      (!given.system.empty() || !given.chat_template.empty() || chat.format || !chat.variables.empty() ||
       given.generate.drop_oldest)) {
    fail_for_usage("--system, --drop-oldest and the options of chat templates need --chat or --messages");
  }
  Loaded loaded = load(options);
  if (converses) {
    converse(loaded.generator, options);
    return 0;
  }
  const text::Generation result = generate_once(loaded, options);
  if (options.json) {
    Json json = json_of(result);
    json["load_ms"] = loaded.ms;
    print_json(json);
  } else {
    stream("\n");
    print_note(fmt::format("{} prompt tokens in {:.0f} ms, then {} new at {:.1f} a second",
                           result.prompt_tokens, result.prefill_ms, result.tokens.size(),
                           result.decode_tokens_per_s()));
  }
  if (result.dropped_messages > 0)
    print_note(fmt::format("the oldest {} messages were left out, to make room", result.dropped_messages));
  if (result.stop == text::StopReason::context_full) {
    print_warning(fmt::format("the text ends here because the model's context of {} tokens is full",
                              loaded.generator.context_length()));
  }
  return 0;
}

int bench_text_command(const Options& options) {
  // A host program's memory is not the model's.
  if (options.subject.hosted) reset_peak_resident();
  const size_t before = options.subject.hosted ? resident_bytes() : 0;
  TextBenchmark benchmark;
  try {
    benchmark = bench_text(options);
  } catch (const Failure&) {
    if (!options.minibench.empty()) write_minibench(options, nullptr);
    throw;
  }
  const std::vector<text::Generation>& runs = benchmark.runs;
  const double prefill = median_of(runs, &text::Generation::prefill_tokens_per_s);
  const double decode = median_of(runs, &text::Generation::decode_tokens_per_s);
  const size_t peak = std::max(measure::peak_resident_bytes(), before) - before;
  if (!options.minibench.empty()) write_minibench(options, &benchmark);
  if (options.json) {
    print_json({{"model", options.model},
                {"cpu", this_cpu().name},
                {"isa", name_of(benchmark.isa)},
                {"threads", benchmark.threads},
                {"runs", runs.size()},
                {"prompt_tokens", runs[0].prompt_tokens},
                {"new_tokens", runs[0].tokens.size()},
                {"load_ms", benchmark.load_ms},
                {"first_token_ms", benchmark.first_token_ms},
                {"generate_ms", median_of(runs, total_ms)},
                {"prefill_tokens_per_s", prefill},
                {"decode_tokens_per_s", decode},
                {"peak_rss_bytes", peak}});
    return 0;
  }
  print(fmt::format("{}\n{}, {}, threads: {}; medians of {} runs\n\n", options.model, this_cpu().name,
                    name_of(benchmark.isa), benchmark.threads, runs.size()));
  print(fmt::format("Prefill      {:.1f} tokens a second, for {}\n", prefill, runs[0].prompt_tokens));
  print(fmt::format("Decode       {:.1f} tokens a second, for {}\n", decode, runs[0].tokens.size()));
  print(fmt::format("Load         {:.1f} ms, with the tokenizer\n", benchmark.load_ms));
  print(fmt::format("First token  {:.1f} ms later, with planning and packing\n", benchmark.first_token_ms));
  print(fmt::format("Memory       {:.1f} MiB at its peak\n", static_cast<double>(peak) / (1 << 20)));
  return 0;
}

}  // namespace sprat::cli
