// generate, tokenize, and bench with a tokenizer.

#include <algorithm>
#include <chrono>
#include <cstdio>
#include <nlohmann/json.hpp>

#include "base/system.h"
#include "console.h"
#include "failure.h"
#include "options.h"
#include "output.h"
#include "sprat/measure/generation.h"
#include "sprat/text.h"

namespace sprat::cli {
namespace {

using Json = nlohmann::ordered_json;
using Clock = std::chrono::steady_clock;
using Tokens = std::vector<text::Token>;

double ms_since(Clock::time_point start) {
  return std::chrono::duration<double, std::milli>(Clock::now() - start).count();
}

void print_json(const Json& json) { print(json.dump(-1, ' ', true, Json::error_handler_t::replace) + "\n"); }

// A terminal is spared a model's control characters. Anything else gets the text exactly.
void stream(std::string_view piece) {
  static const bool terminal = is_terminal(stdout);
  if (terminal) {
    print(piece);
  } else {
    std::fwrite(piece.data(), 1, piece.size(), stdout);
  }
  std::fflush(stdout);
}

Tokens prompt_of(const text::Tokenizer& tokenizer, const TextOptions& options) {
  const std::string prompt = options.prompt == "-" ? standard_input() : options.prompt;
  if (options.chat) {
    std::vector<text::Message> messages = {{"user", prompt}};
    if (!options.system.empty()) messages.insert(messages.begin(), {"system", options.system});
    return take(tokenizer.encode_chat(messages, options.chat_format));
  }
  if (options.begin_token && !tokenizer.begin_token())
    stop(Code::invalid_option, "--bos: {} has no token that begins a text", options.tokenizer);
  if (!options.begin_token && !options.no_begin_token) return take(tokenizer.encode_prompt(prompt));
  return take(tokenizer.encode_prompt(prompt, options.begin_token ? 1 : 0));
}

struct Loaded {
  Tokens prompt;
  text::Generator generator;
  double ms;
};

Loaded load(const Options& options) {
  const Clock::time_point start = Clock::now();
  const text::Tokenizer tokenizer = take(text::Tokenizer::load(options.text.tokenizer));
  const Model model = take(measure::load_model(options.model, options.subject));
  text::Generator generator =
      take(text::Generator::create(model, tokenizer, options.subject.session, options.subject.method));
  const double ms = ms_since(start);
  return {prompt_of(tokenizer, options.text), std::move(generator), ms};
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
  Tokens prompt = loaded.prompt;
  if (options.text.prompt_tokens && !prompt.empty()) {
    prompt.resize(std::min<int64_t>(*options.text.prompt_tokens, loaded.generator.context_length() + 1));
    for (size_t i = 0; i < prompt.size(); ++i) prompt[i] = loaded.prompt[i % loaded.prompt.size()];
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
  const auto run = [&] { return take(loaded.generator.generate(prompt, generate, goes_on)); };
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

int generate_command(const Options& options) {
  Loaded loaded = load(options);
  start_progress();
  const text::Generation result = take(loaded.generator.generate(
      loaded.prompt, options.text.generate, [&](text::Token, std::string_view piece) {
        if (!options.json) stream(piece);
        return !interrupted() && std::ferror(stdout) == 0;
      }));
  if (options.json) {
    print_json({{"text", result.text},
                {"tokens", result.tokens},
                {"stop", name_of(result.stop)},
                {"prompt_tokens", result.prompt_tokens},
                {"load_ms", loaded.ms},
                {"first_token_ms", result.prefill_ms},
                {"prefill_tokens_per_s", result.prefill_tokens_per_s()},
                {"decode_tokens_per_s", result.decode_tokens_per_s()}});
  } else {
    stream("\n");
    print_note(fmt::format("{} prompt tokens in {:.0f} ms, then {} new at {:.1f} a second",
                           result.prompt_tokens, result.prefill_ms, result.tokens.size(),
                           result.decode_tokens_per_s()));
  }
  if (result.stop == text::StopReason::context_full) {
    print_warning(fmt::format("the text ends here because the model's context of {} tokens is full",
                              loaded.generator.context_length()));
  }
  return 0;
}

int tokenize_command(const Options& options) {
  const text::Tokenizer tokenizer = take(text::Tokenizer::load(options.text.tokenizer));
  const std::string input = standard_input();
  if (!options.text.batch && !options.text.decode) {
    print_json(take(tokenizer.encode(input)));
    return 0;
  }
  const auto convert = [&](const Json& item) {
    const auto is_id = [](const Json& id) { return id.is_number_unsigned() && id <= INT32_MAX; };
    if (options.text.decode && item.is_array() && std::all_of(item.begin(), item.end(), is_id))
      return Json(take(tokenizer.decode(item.get<Tokens>())));
    if (!options.text.decode && item.is_string())
      return Json(take(tokenizer.encode(item.get<std::string>())));
    stop(Code::invalid_input, "standard input must be a JSON list of {}{}",
         options.text.decode && options.text.batch ? "lists of " : "",
         options.text.decode ? "ids" : "strings");
  };
  const Json given = Json::parse(input, nullptr, false);
  Json result = Json::array();
  if (options.text.batch) {
    if (!given.is_array()) convert(Json());
    for (const Json& item : given) result.push_back(convert(item));
  } else {
    result = convert(given);
  }
  if (result.is_string() && !options.json) {
    stream(result.get<std::string>());
  } else {
    print_json(result);
  }
  return 0;
}

int bench_text_command(const Options& options) {
  TextBenchmark benchmark;
  try {
    benchmark = bench_text(options);
  } catch (const Stop&) {
    if (!options.minibench.empty()) write_minibench(options, nullptr);
    throw;
  }
  const std::vector<text::Generation>& runs = benchmark.runs;
  const double prefill = median_of(runs, &text::Generation::prefill_tokens_per_s);
  const double decode = median_of(runs, &text::Generation::decode_tokens_per_s);
  const size_t peak = measure::peak_resident_bytes();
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
