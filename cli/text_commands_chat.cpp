// generate's interactive mode. Only answers go to standard output.
#include <atomic>
#include <csignal>
#include <cstdio>

#include "base/system.h"
#include "console.h"
#include "failure.h"
#include "text_commands.h"

namespace sprat::cli {
namespace {

// While it lasts, Ctrl-C ends the answer. Otherwise it ends the program.
class Interruptible {
 public:
  explicit Interruptible(text::Generator& generator) {
    answering_ = &generator;
    before_ = std::signal(SIGINT, cancel);
  }
  Interruptible(const Interruptible&) = delete;
  ~Interruptible() { std::signal(SIGINT, before_); }

 private:
  // Some systems forget a handler once it has run.
  static void cancel(int /*signal*/) {
    std::signal(SIGINT, cancel);
    answering_.load()->cancel();
  }

  static inline std::atomic<text::Generator*> answering_;
  void (*before_)(int);
};

// None at the end of the input.
std::optional<std::string> read_line() {
  std::string line;
  int letter = 0;
  while ((letter = std::getchar()) != EOF && letter != '\n') line += static_cast<char>(letter);
  if (letter == EOF && line.empty()) return std::nullopt;
  if (line.ends_with('\r')) line.pop_back();
  return line.substr(line.starts_with("\xef\xbb\xbf") ? 3 : 0);
}

// A line that ends with a backslash goes on in the next.
std::optional<std::string> read_message(bool prompts) {
  std::optional<std::string> message;
  do {
    if (message) message->back() = '\n';
    if (prompts) std::fputs(message ? ". " : "> ", stderr);
    const std::optional<std::string> line = read_line();
    if (!line) break;
    message = message.value_or("") + *line;
  } while (message->ends_with('\\'));
  return message;
}

class Chat {
 public:
  Chat(text::Generator& generator, const Options& options)
      : generator_(generator),
        options_(generate_options_of(options.text)),
        prints_json_(options.json),
        opening_(messages_of(options.text)),
        messages_(opening_) {}

  void start_again() {
    messages_ = opening_;
    dropped_ = 0;
  }

  // After a failure, the conversation is as it was.
  Result<void> answer(const std::string& question) {
    messages_.push_back({"user", question});
    const Interruptible interruptible(generator_);
    const Result<text::Generation> result =
        generator_.chat(messages_, options_, [&](text::Token, std::string_view piece) {
          if (!prints_json_) stream(piece);
          return std::ferror(stdout) == 0;
        });
    if (!result) {
      messages_.pop_back();
      return result.error();
    }
    messages_.push_back({"assistant", result->text});
    if (prints_json_) print_json(json_of(*result));
    stream(prints_json_ ? "" : "\n");
    if (std::exchange(dropped_, result->dropped_messages) < result->dropped_messages)
      print_note(fmt::format("the oldest {} messages are now left out, to make room", dropped_));
    if (result->stop == text::StopReason::context_full) {
      print_warning(
          fmt::format("the answer ends here because the model's context of {} tokens is full{}",
                      generator_.context_length(),
                      options_.drop_oldest ? "" : ". Type /new to start again, or use --drop-oldest"));
    }
    return {};
  }

 private:
  text::Generator& generator_;
  text::GenerateOptions options_;
  bool prints_json_;
  std::vector<text::Message> opening_;
  std::vector<text::Message> messages_;
  size_t dropped_ = 0;
};

}  // namespace

void converse(text::Generator& generator, const Options& options) {
  const bool has_person = is_terminal(stdin);
  Chat chat(generator, options);
  if (has_person)
    print_note("Type a message. /new starts again, Ctrl-C stops an answer, and /quit or Ctrl-D leaves.");
  while (const std::optional<std::string> message = read_message(has_person)) {
    if (*message == "/quit" || std::ferror(stdout) != 0) return;
    if (*message == "/new") {
      chat.start_again();
    } else if (!message->empty()) {
      const Result<void> answered = chat.answer(*message);
      if (!has_person) unwrap(answered);
      if (!answered) print_error(answered.error());
    }
  }
  if (has_person) print_note("");
}

}  // namespace sprat::cli
