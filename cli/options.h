// What the command line asks for.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "sprat/data.h"
#include "sprat/embed.h"
#include "sprat/measure/bench.h"
#include "sprat/quantize.h"
#include "sprat/text/generator.h"

namespace sprat::cli {

struct TextOptions {
  std::string tokenizer;
  std::optional<int64_t> context_length;
  std::optional<std::string> prompt;
  std::optional<int64_t> prompt_tokens;
  bool begin_token = false;
  bool no_begin_token = false;
  bool chat = false;
  bool interactive = false;
  std::string messages;       // A file.
  std::string chat_template;  // A name or a file.
  std::string system;
  text::GenerateOptions generate;
  bool decode = false;
  bool batch = false;
  bool render = false;
  bool for_encoder = false;
  std::optional<size_t> max_length;
};

struct Options {
  int (*command)(const Options&) = nullptr;
  std::string model;
  std::string other_model;
  data::Source::Bytes other_content;  // As `subject.content` is for the first.
  measure::SubjectOptions subject;
  data::Dataset inputs;
  data::ImageOptions image;
  bool json = false;
  std::string html;

  // run
  std::string output_folder;
  std::string labels;
  int top = 5;
  std::vector<data::Source> expect;
  std::optional<double> tolerance;
  bool raw = false;

  // inspect
  std::vector<std::string> encode;
  std::vector<std::string> decode;

  // bench, compare and profile
  measure::Budget budget;
  double pace_ms = 0;
  std::string minibench;
  std::string trace;

  // generate, tokenize and bench
  TextOptions text;

  // embed
  EmbedOptions embed;

  // convert and quantize
  std::string output_file;
  bool keep_open = false;
  data::Dataset calibration;
  data::Dataset validation;
  QuantizeOptions quantize;
};

// Returns nothing if it has printed the help or the version.
std::optional<Options> parse_command_line(int argc, const char* const* argv);

// Each returns the exit status.
int run_command(const Options& options);
int inspect_command(const Options& options);
int bench_command(const Options& options);
int compare_command(const Options& options);
int profile_command(const Options& options);
int generate_command(const Options& options);
int tokenize_command(const Options& options);
int bench_text_command(const Options& options);
int embed_command(const Options& options);
int convert_command(const Options& options);
int quantize_command(const Options& options);

}  // namespace sprat::cli
