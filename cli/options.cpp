// The only file that includes CLI11, which is slow to compile.
#include "options.h"

#include <CLI/CLI.hpp>
#include <cmath>
#include <limits>

#include "data/source.h"
#include "failure.h"
#include "parse.h"
#include "spelling.h"

namespace sprat::cli {
namespace {

using Handler = std::function<void(const std::string&)>;

// Options take one value each time they are given, so that `-i x.npy model.pte` leaves the model alone.
CLI::Option* add(CLI::App& app, const std::string& name, const std::string& value, const std::string& help,
                 const Handler& handle) {
  const auto each = [handle](const CLI::results_t& texts) {
    for (const std::string& text : texts) handle(text);
    return true;
  };
  return app.add_option(name, each, help)
      ->type_name(value)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeAll);
}

Handler into(std::string& target) {
  return [&target](const std::string& text) { target = text; };
}

Handler into(std::vector<std::string>& target) {
  return [&target](const std::string& text) { target.push_back(text); };
}

Handler into(std::vector<data::Source>& target) {
  return [&target](const std::string& text) { target.push_back(data::parse_source(text)); };
}

Handler into(data::Dataset& target) { return into(target.sources); }

template <class Target>
void add_count(CLI::App& app, const std::string& name, const std::string& help, int least, Target& target) {
  add(app, name, "N", help, [name, least, &target](const std::string& text) {
    const auto numbers = parse_integers(text);
    if (!numbers || numbers->size() != 1 || numbers->at(0) < least || numbers->at(0) > INT32_MAX) {
      fail_for_usage("{} needs a whole number from {} to {}, not '{}'", name, least, INT32_MAX, text);
    }
    target = static_cast<int>(numbers->at(0));
  });
}

template <class Target>
void add_amount(CLI::App& app, const std::string& name, const std::string& value, const std::string& help,
                Target& target) {
  add(app, name, value, help, [name, &target](const std::string& text) {
    const auto numbers = parse_reals(text);
    if (!numbers || numbers->size() != 1 || !std::isfinite(numbers->at(0)) || numbers->at(0) < 0) {
      fail_for_usage("{} needs a number that is not negative, not '{}'", name, text);
    }
    if (numbers->at(0) > std::numeric_limits<float>::max())
      fail_for_usage("{} cannot be as large as {}", name, text);
    target = numbers->at(0);
  });
}

template <class Target>
void add_size(CLI::App& app, const std::string& name, const std::string& help, Target& target) {
  add(app, name, "BYTES", help, [name, &target](const std::string& text) {
    const std::optional<size_t> bytes = parse_bytes(text);
    if (!bytes) fail_for_usage("{} needs a size such as 65536, 512K or 2G, not '{}'", name, text);
    target = *bytes;
  });
}

void add_limit_options(CLI::App& app, Limits& limits) {
  const Limits usual;
  const auto help = [](const char* what, auto value) { return fmt::format("{}; default: {}", what, value); };
  add_count(app, "--max-nodes", help("Nodes in a graph", usual.max_nodes), 1, limits.max_nodes);
  add_size(app, "--max-bytes",
           fmt::format("Of a tensor, the working memory or the packed weights; default: {}G",
                       usual.max_bytes >> 30),
           limits.max_bytes);
  add(app, "--max-operations", "N",
      fmt::format("Multiply-adds and elements in one run; default: {:g}",
                  static_cast<double>(usual.max_operations)),
      [&](const std::string& text) {
        const auto numbers = parse_reals(text);
        if (!numbers || numbers->size() != 1 || !(numbers->at(0) >= 1 && numbers->at(0) < 0x1p64))
          fail_for_usage("--max-operations needs a number from 1 to 1e19, not '{}'", text);
        limits.max_operations = static_cast<uint64_t>(numbers->at(0));
      });
  add_count(app, "--max-nesting", help("Depth of subgraphs, calls and blocks", usual.max_nesting), 1,
            limits.max_nesting);
  add_count(app, "--max-cached-plans", help("Plans kept for other shapes", usual.max_cached_plans), 1,
            limits.max_cached_plans);
  for (const char* name :
       {"--max-nodes", "--max-bytes", "--max-operations", "--max-nesting", "--max-cached-plans"})
    app.get_option(name)->group("Limits");
}

void add_model_options(CLI::App& app, Options& options) {
  static constexpr const char* isas =
      "reference, scalar, avx2, avxvnni, avx512, avx512vnni, neon, dotprod or i8mm";
  measure::SubjectOptions& subject = options.subject;
  add_count(app, "--threads", "Default: one for each core", 1, subject.session.threads);
  add(app, "--isa", "NAME", fmt::format("{}; default: the best here", isas), [&](const std::string& text) {
    subject.session.isa = parse_isa(text);
    if (!subject.session.isa) fail_for_usage("--isa needs {}, not '{}'", isas, text);
  });
  app.add_flag("--fp16", subject.session.fp16, "Use an Arm core's fp16 arithmetic; in compare, for B alone");
  add(app, "--method", "NAME", "Default: forward", into(subject.method));
  add(app, "--data", "FILE", "A file with the model's weights, such as a .ptd",
      [&](const std::string& text) { subject.load.data_files.emplace_back(text); });
  add(app, "--rounding", "NAME",
      "Whose bits a .tflite file's integers give: litert (default) or tflite-micro",
      [&](const std::string& text) {
        const std::optional<TfliteRounding> rounding = parse_rounding(text);
        if (!rounding) fail_for_usage("--rounding needs litert or tflite-micro, not '{}'", text);
        subject.load.rounding = *rounding;
      });
  add_count(app, "--list-length", "Items of a TorchScript parameter that is a list; default: the fewest", 1,
            subject.load.list_length);
  add(app, "--shape", "[NAME=]SHAPE", "For an input that the file leaves open", [&](const std::string& text) {
    const Assignment choice = parse_assignment(text);
    const std::optional<measure::ShapeChoice> shape = parse_shape_choice(choice.value);
    // Only the commands that time many runs can go through a range.
    const bool takes_ranges = app.get_option_no_throw("--runs") != nullptr;
    if (!shape) {
      fail_for_usage("--shape needs a shape such as 1x3x224x224{}, not '{}'",
                     takes_ranges ? ", or a range such as 1x8..128 or 1x8..128:8" : "", choice.value);
    }
    if (!shape->ranges.empty() && !takes_ranges) {
      fail_for_usage("{} takes one shape, such as {}. A range is for bench, compare and profile",
                     app.get_name(), to_string(shape->shape));
    }
    subject.shapes.emplace_back(*shape).input = choice.name;
  });
  app.add_flag("--json", options.json, "Print one JSON document");
  add_limit_options(app, subject.load.limits);
}

void add_image_options(CLI::App& app, data::ImageOptions& image) {
  const auto add_sides = [&](const std::string& name, const std::string& help, Shape& target) {
    add(app, name, "N|HxW", help, [name, &target](const std::string& text) {
      if (target.rank() > 0) fail_for_usage("give {} once, as in 256 or 240x320", name);
      target = parse_shape(text).value_or(Shape{});
      const auto usable = [](int64_t side) { return side > 0 && side <= data::largest_image_side; };
      if (target.rank() < 1 || target.rank() > 2 || !std::all_of(target.begin(), target.end(), usable)) {
        fail_for_usage("{} needs a size such as 256 or 240x320, not '{}'", name, text);
      }
    })->group("Images");
  };
  const auto add_channels = [&](const std::string& name, const std::string& help,
                                std::vector<double>& target) {
    add(app, name, "R,G,B", help, [name, &target](const std::string& text) {
      if (!target.empty()) fail_for_usage("give {} once, with commas between its numbers", name);
      target = parse_reals(text).value_or(std::vector<double>());
      const auto usable = [&](double value) {
        return std::isfinite(value) && (value > 0 || name == "--mean");
      };
      if ((target.size() != 1 && target.size() != 3) || !std::all_of(target.begin(), target.end(), usable)) {
        fail_for_usage("{} needs one number or three, such as 0.5,0.5,0.5, not '{}'", name, text);
      }
    })->group("Images");
  };
  add_sides("--resize", "The shorter side, or both; default: the crop times 256/224", image.resize);
  add_sides("--crop", "Cut from the centre; default: the input's size", image.crop);
  add(app, "--normalize", "NAME",
      "imagenet, unit (0 to 1), signed (-1 to 1) or none (0 to 255); default: the file's, else by a "
      "quantized "
      "input's range, else imagenet for RGB",
      [&](const std::string& text) {
        image.levels.normalization = data::parse_normalization(text);
        if (!image.levels.normalization)
          fail_for_usage("--normalize needs imagenet, unit, signed or none, not '{}'", text);
      })
      ->group("Images");
  add_channels("--mean", "Subtracted from values of 0 to 1", image.levels.mean);
  add_channels("--std", "Then divides them", image.levels.deviation);
  app.add_flag("--bgr", image.bgr, "Give the model blue first")->group("Images");
}

void add_share(CLI::App& app, const std::string& name, const std::string& help,
               std::optional<double>& target) {
  add(app, name, "P", help, [name, &target](const std::string& text) {
    const bool percent = text.ends_with('%');
    const auto numbers = parse_reals(text.substr(0, text.size() - (percent ? 1 : 0)));
    if (!numbers || numbers->size() != 1 || !(numbers->at(0) >= 0 && numbers->at(0) <= 100))
      fail_for_usage("{} needs a share such as 0.99 or 99%, not '{}'", name, text);
    target = numbers->at(0) / (percent || numbers->at(0) > 1 ? 100 : 1);
  });
}

void add_true_classes(CLI::App& app, Options& options) {
  add(app, "--labels", "FILE", "The samples' true classes, or the classes' names; default: their folders",
      into(options.labels));
}

void add_input_options(CLI::App& app, Options& options, const std::string& help) {
  add(app, "-i,--input", "[NAME=]FILE", help, into(options.inputs));
  add_image_options(app, options.image);
}

void add_timing_options(CLI::App& app, Options& options) {
  add_input_options(app, options, "As for run, or a folder of samples; default: seeded inputs");
  app.get_option("--shape")->description("For an input that the file leaves open; may hold ranges: 1x8..128");
  add_count(app, "--runs", "Stop after this many timed runs", 1, options.budget.runs);
  add_amount(app, "--seconds", "S", "Stop after this long", options.budget.seconds);
  add_count(app, "--warmup", "Untimed runs; default: until the time is steady", 0, options.budget.warmup);
  add(app, "--html", "FILE", "Write the report as one page", into(options.html));
}

CLI::Option* add_tokenizer(CLI::App& app, TextOptions& text) {
  return add(app, "--tokenizer", "FILE",
             "tokenizer.json, tiktoken, SentencePiece or llama2.c's tokenizer.bin", into(text.tokenizer));
}

void add_generation_options(CLI::App& app, TextOptions& text) {
  text::Sampling& sampling = text.generate.sampling;
  add(app, "--prompt", "TEXT", "The text to continue, or - for standard input",
      [&](const std::string& given) { text.prompt = given; });
  add_count(app, "--context", "The most tokens to hold; default: the model's own", 1, text.context_length);
  add_count(app, "--max-tokens", "Stop after this many new tokens", 0, text.generate.max_tokens);
  add_amount(app, "--temperature", "T", "0 is greedy; default: 0.8", sampling.temperature);
  add_count(app, "--top-k", "Draw from the N likeliest tokens; default: all", 0, sampling.top_k);
  add_amount(app, "--top-p", "P", "Draw from the likeliest that add up to P; default: 0.9", sampling.top_p);
  add_amount(app, "--min-p", "P", "Then from those at least P times as likely as the best; default: 0",
             sampling.min_p);
  add_amount(app, "--repetition-penalty", "R", "Above 1 discourages the tokens so far; default: 1",
             sampling.repetition_penalty);
  add_count(app, "--seed", "Makes the draws repeat", 0, sampling.seed);
  app.add_flag("--bos", text.begin_token,
               "Put the beginning token first even if the tokenizer does not ask for it");
  app.add_flag("--no-bos", text.no_begin_token, "Leave out the beginning token that the tokenizer asks for")
      ->excludes("--bos");
}

void add_conversation_options(CLI::App& app, TextOptions& text) {
  text::ChatOptions& chat = text.generate.chat;
  add(app, "--messages", "FILE", R"(A conversation, as JSON: [{"role": "user", "content": "Hi"}])",
      into(text.messages));
  add(app, "--system", "TEXT", "The system message; default: the template's", into(text.system));
  add(app, "--chat-template", "NAME|FILE", "Another of the model's templates, or a .jinja file",
      into(text.chat_template));
  add(app, "--chat-format", "NAME", "chatml or llama3, in place of the model's template",
      [&](const std::string& name) {
        if (name != "chatml" && name != "llama3")
          fail_for_usage("--chat-format needs chatml or llama3, not '{}'", name);
        chat.format = name == "chatml" ? text::ChatFormat::chatml : text::ChatFormat::llama3;
      })
      ->excludes("--chat-template");
  add(app, "--template-variables", "JSON", R"(For the template, as in {"enable_thinking": false})",
      into(chat.variables));
}

void add_generate_options(CLI::App& app, TextOptions& text) {
  app.remove_option(app.get_option("--shape"));
  add_tokenizer(app, text)->description("Default: tokenizer.json beside the model");
  add_generation_options(app, text);
  add(app, "--stop-token", "ID", "Also stop at this token", [&](const std::string& given) {
    const auto ids = parse_integers(given);
    if (!ids || std::any_of(ids->begin(), ids->end(), [](int64_t id) { return id < 0 || id > INT32_MAX; }))
      fail_for_usage("--stop-token needs a token's id, not '{}'. `sprat tokenize` finds it", given);
    for (const int64_t id : *ids) text.generate.stop_tokens.push_back(static_cast<text::Token>(id));
  });
  app.add_flag("--ignore-end", text.generate.ignore_end, "Go on past the tokens that end a text");
  app.add_flag("--chat", text.chat, "Ask the prompt as a user, in the model's chat template");
  app.add_flag("--interactive", text.interactive,
               "Answer each line; the default on a terminal with no prompt")
      ->excludes("--prompt");
  add_conversation_options(app, text);
  app.add_flag("--drop-oldest", text.generate.drop_oldest,
               "Leave out the oldest turns once the context is full");
  for (const char* name : {"--chat", "--interactive", "--messages"})
    app.get_option(name)->excludes("--bos", "--no-bos");
}

void add_tokenize_command(CLI::App& app, Options& options) {
  CLI::App& added = *app.add_subcommand("tokenize", "Turn standard input into token ids");
  added.callback([&options] { options.command = tokenize_command; });
  added.footer(
      "Examples:\n  printf 'Hello' | sprat tokenize --tokenizer tokenizer.json\n"
      "  sprat tokenize --tokenizer tokenizer.json --messages chat.json");
  add_tokenizer(added, options.text)->required();
  added.add_flag("--decode", options.text.decode, "Turn a JSON list of ids into text instead");
  added.add_flag("--batch", options.text.batch,
                 "Take a JSON list of texts, or of lists, and give one of results");
  added
      .add_flag("--encoder", options.text.for_encoder,
                "Give an encoder's inputs: with its tokens, cut and padded")
      ->excludes("--decode");
  add_count(added, "--max-length", "Cut those to N tokens, or 0 for no limit; default: the file's", 0,
            options.text.max_length);
  added.get_option("--max-length")->needs("--encoder");
  add_conversation_options(added, options.text);
  added.get_option("--messages")->excludes("--decode", "--batch", "--encoder");
  added.add_flag("--render", options.text.render, "Print the template's text, and not its ids");
  added.add_flag("!--no-generation-prompt", options.text.generate.chat.add_generation_prompt,
                 "End with the last message, and not where the assistant speaks");
  for (const char* name : {"--system", "--chat-template", "--chat-format", "--template-variables", "--render",
                           "--no-generation-prompt"})
    added.get_option(name)->needs("--messages");
  added.add_flag("--json", options.json, "Print one JSON document");
}

void add_embed_options(CLI::App& app, Options& options) {
  static constexpr const char* cores = "cortex-m55, cortex-m4 or generic";
  EmbedOptions& embed = options.embed;
  // These describe the host.
  app.remove_option(app.get_option("--threads"));
  app.remove_option(app.get_option("--isa"));
  app.remove_option(app.get_option("--fp16"));
  add(app, "-o,--output", "DIR", "The folder to write", into(options.output_folder))->required();
  add(app, "--target", "CORE", fmt::format("{}; default: generic", cores), [&](const std::string& text) {
    const std::optional<Core> core = parse_core(text);
    if (!core) fail_for_usage("--target needs {}, not '{}'", cores, text);
    embed.core = *core;
  });
  add(app, "--name", "NAME", "Starts every C name; default: from the file's name", into(embed.name));
  add_size(app, "--max-ram", "Tile layers to fit this, such as 65536 or 512K", embed.max_ram);
  app.add_flag("--int8-io", embed.int8_io, "Take and give int8 codes in place of a quantized model's floats");
  app.add_flag("--header-only", embed.header_only, "Only shapes, scales and helpers, as for an NPU's file")
      ->excludes("--max-ram", "--int8-io", "--shape");
}

void add_writing_options(CLI::App& app, Options& options) {
  app.remove_option(app.get_option("--fp16"));
  add(app, "-o,--output", "FILE", "The file to write: .onnx, .pte or .tflite", into(options.output_file))
      ->required();
  app.add_flag("--keep-open", options.keep_open, "Take --shape only as an example, and keep dimensions open");
}

void add_quantize_options(CLI::App& app, Options& options) {
  QuantizeOptions& quantize = options.quantize;
  add_writing_options(app, options);
  add(app, "--calibration", "[NAME=]PATH", "A folder of photos, or an .npy with samples along its first axis",
      into(options.calibration));
  add(app, "--validation", "[NAME=]PATH", "Samples to measure accuracy on; default: a quarter of the others",
      into(options.validation));
  add_true_classes(app, options);
  add_share(app, "--min-agreement", "The share of inputs that keep a classifier's top class; default: 95%",
            quantize.min_agreement);
  add_share(app, "--min-cosine", "Of embeddings; default: 0.99", quantize.min_likeness.cosine);
  add_share(app, "--min-overlap", "Of masks, as intersection over union; default: 0.9",
            quantize.min_likeness.overlap);
  add_share(app, "--min-matched-boxes", "The share of a detector's boxes that stay; default: 0.9",
            quantize.min_likeness.matched_boxes);
  add_amount(app, "--min-snr", "DB",
             "The least signal-to-noise ratio of every output; default: 20, for all but the above",
             quantize.min_snr_db);
  app.add_flag("--no-budget", quantize.no_budget, "Quantize every layer that gains speed, at any loss")
      ->excludes("--min-agreement", "--min-snr", "--min-cosine", "--min-overlap", "--min-matched-boxes");
  add(app, "--keep-float", "NAME", "Leave out this layer; * stands for any text",
      [&](const std::string& name) { quantize.keep_float.push_back(name); });
  app.add_flag("--weights-only", quantize.weights_only, "Store large weights as int8, and compute in floats");
  add_count(app, "--weight-bits", "8, or 4 for the linear layers of transformers", 1, quantize.weight_bits);
  add_count(app, "--group-size", "How many 4-bit weights share a scale; default: 32", 1, quantize.group_size);
  app.add_flag("--int8-io", quantize.int8_io, "Take and give int8 codes in place of floats");
  app.add_flag("--dynamic", quantize.dynamic, "For transformers: find ranges when running, with no samples")
      ->excludes("--int8-io");
  add_image_options(app, options.image);
}

void add_commands(CLI::App& app, Options& options) {
  const auto command = [&](const char* name, int (*function)(const Options&), const char* model,
                           const char* help, const char* examples) -> CLI::App& {
    CLI::App& added = *app.add_subcommand(name, help);
    added.callback([&options, function] { options.command = function; });
    added.footer(fmt::format("Examples:\n{}", examples));
    added.add_option(model, options.model, "A model file")->required()->type_name("");
    add_model_options(added, options);
    return added;
  };

  CLI::App& run = command("run", run_command, "MODEL", "Run a model once",
                          "  sprat run model.pte -i photo.jpg --labels labels.txt\n"
                          "  sprat run model.pte -i x.npy --expect y.npy\n"
                          "  sprat run add.pte -i 1.0 -i 1.0 --raw");
  add_input_options(run, options, ".npy, .npz, JPEG, PNG, or numbers such as 1.0 or 1,2,3");
  add(run, "-o,--output", "DIR", "Write DIR/output0.npy, output1.npy, ...", into(options.output_folder));
  add(run, "--labels", "FILE", "Print the top classes; one label a line. Default: the file's own",
      into(options.labels));
  add_count(run, "--top", "How many classes; default: 5", 1, options.top);
  add(run, "--expect", "[NAME=]FILE", "Fail unless the output matches this .npy or .npz",
      into(options.expect));
  add_amount(run, "--tolerance", "T", "Default: 1 step if quantized, else 1e-4 of the values' magnitude",
             options.tolerance);
  run.add_flag("--raw", options.raw, "Give quantized outputs as stored, not as real values");

  CLI::App& inspect = command("inspect", inspect_command, "MODEL", "Show what a model file holds",
                              "  sprat inspect model.pte --html graph.html\n"
                              "  sprat inspect add.pte --encode input0=1.0 --decode output0=-5");
  add(inspect, "--html", "FILE", "Draw the graph on one page", into(options.html));
  add(inspect, "--encode", "NAME=REAL", "Print the code that stands for a value", into(options.encode));
  add(inspect, "--decode", "NAME=CODE", "Print the value that a code stands for", into(options.decode));

  CLI::App& bench = command("bench", bench_command, "MODEL_OR_DIR", "Measure latency, load time and memory",
                            "  sprat bench model.pte --threads 1\n"
                            "  sprat bench encoder.onnx --shape 1x8..128\n"
                            "  sprat bench model.pte --pace 33 --seconds 10\n"
                            "  sprat bench models/ --minibench benchmark_results.json");
  bench.get_option("MODEL_OR_DIR")->description("A model file, or a folder of them");
  add_timing_options(bench, options);
  add_amount(bench, "--pace", "MS", "Start a run this often, and sleep in between", options.pace_ms);
  add(bench, "--minibench", "FILE", "Write the results as ExecuTorch's Minibench does",
      into(options.minibench));

  add_tokenizer(bench, options.text)->excludes("--pace", "--html", "--input");
  add_generation_options(bench, options.text);
  add_count(bench, "--prompt-tokens", "Repeat or cut the prompt to this length", 1,
            options.text.prompt_tokens);
  for (const char* name :
       {"--prompt", "--prompt-tokens", "--max-tokens", "--temperature", "--top-k", "--top-p", "--min-p",
        "--repetition-penalty", "--context", "--seed", "--bos", "--no-bos"})
    bench.get_option(name)->needs("--tokenizer")->group("Language models");

  CLI::App& compare = command("compare", compare_command, "A", "Find which of two models is faster, and why",
                              "  sprat compare fp32.pte int8.pte\n"
                              "  sprat compare fp32.pte int8.pte -i photos/ --html report.html");
  compare.add_option("B", options.other_model, "Another")->required()->type_name("");
  add_timing_options(compare, options);
  add_true_classes(compare, options);

  CLI::App& profile = command("profile", profile_command, "MODEL", "Show the time by layer and kernel",
                              "  sprat profile model.pte --html profile.html --trace trace.json");
  add_timing_options(profile, options);
  add(profile, "--trace", "FILE", "Write a trace for Perfetto", into(options.trace));

  add_quantize_options(
      command("quantize", quantize_command, "MODEL", "Turn a float model into an int8 .onnx, .pte or .tflite",
              "  sprat quantize model.pte --calibration photos/ -o int8.onnx\n"
              "  sprat quantize model.onnx --calibration samples.npy --min-agreement 0.99 -o int8.onnx\n"
              "  sprat quantize bert.onnx --dynamic -o int8.onnx"),
      options);

  add_writing_options(command("convert", convert_command, "MODEL", "Write a model as .onnx, .pte or .tflite",
                              "  sprat convert int8.pte -o int8.onnx\n"
                              "  sprat convert model.onnx -o model.tflite\n"
                              "  sprat convert traced.pt --shape 1x3x224x224 -o model.onnx"),
                      options);

  add_generate_options(
      command("generate", generate_command, "MODEL", "Generate text from a language model",
              "  sprat generate llama.pte --tokenizer tokenizer.json --prompt 'Once upon a time'\n"
              "  sprat generate llama.pte --tokenizer tokenizer.json --chat --prompt 'Why is the sky blue?'\n"
              "  sprat generate smollm2/model.onnx --interactive"),
      options.text);
  add_tokenize_command(app, options);

  add_embed_options(command("embed", embed_command, "MODEL", "Write a model as sources for firmware",
                            "  sprat embed kws.pte --target cortex-m55 -o firmware/kws\n"
                            "  sprat embed net.pte --target cortex-m4 --int8-io --max-ram 256K -o net\n"
                            "  sprat embed kws.tflite --rounding tflite-micro -o firmware/kws\n"
                            "  sprat embed ethos_u.pte --header-only -o include"),
                    options);
}

std::string help_hint(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  return fmt::format("See sprat {}--help", chosen.empty() ? "" : chosen[0]->get_name() + " ");
}

// Complains of the first word that was not understood, and suggests the nearest that would have been.
void refuse_leftovers(const CLI::App& app) {
  const std::vector<CLI::App*> chosen = app.get_subcommands();
  const CLI::App& command = chosen.empty() ? app : *chosen[0];
  const std::vector<std::string> leftovers = app.remaining(true);
  if (leftovers.empty()) return;
  const auto dashed = std::find_if(leftovers.begin(), leftovers.end(),
                                   [](const std::string& word) { return word.starts_with("-"); });
  const bool option = dashed != leftovers.end() && (!chosen.empty() || dashed == leftovers.begin());
  const std::string word = option ? dashed->substr(0, dashed->find('=')) : leftovers[0];
  if (!option && !chosen.empty())
    fail_for_usage("unexpected argument '{}'. Each input needs its own -i", word);

  std::vector<std::string> known;
  for (const CLI::App* each : command.get_subcommands({})) known.push_back(each->get_name());
  for (const CLI::Option* each : command.get_options()) {
    for (const std::string& name : each->get_lnames()) known.push_back("--" + name);
  }
  const std::optional<std::string> meant = likeliest_meaning(word, known);
  if (meant == word) fail_for_usage("{} goes after the command, {}", word, command.get_name());
  fail_for_usage("unknown {} '{}'. {}", option ? "option" : "command", word,
                 meant ? fmt::format("Did you mean {}?", *meant) : help_hint(app));
}

}  // namespace

std::optional<Options> parse_command_line(int argc, const char* const* argv) {
  Options options;
  CLI::App app("Runs, measures and explains .pte, ONNX, .tflite and TorchScript models.", "sprat");
  app.allow_windows_style_options(false);  // Or a path that starts with a slash would be a flag there.
  app.set_version_flag("--version", std::string("sprat ") + version());
  app.require_subcommand(0, 1);
  app.allow_extras();
  app.footer(
      "Examples:\n"
      "  sprat run model.pte -i photo.jpg --labels labels.txt\n"
      "  sprat compare fp32.pte int8.pte -i photos/\n\n"
      "Run `sprat COMMAND --help` for a command's options and examples.");
  add_commands(app, options);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return {};
  } catch (const CLI::ParseError& error) {
    refuse_leftovers(app);
    fail_for_usage("{}. {}", error.what(), help_hint(app));
  }
  refuse_leftovers(app);
  if (!options.command) fail_for_usage("a command is needed\n\n{}", app.help());
  return options;
}

}  // namespace sprat::cli
