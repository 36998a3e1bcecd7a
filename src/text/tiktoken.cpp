// Lines of a token's bytes in base64, a space, and its rank. The file has neither the pattern that splits a
// text nor the special tokens. They are Llama 3's, as in ExecuTorch's runner.
#include <charconv>

#include "base/failure.h"
#include "text/added_tokens.h"
#include "text/formats.h"
#include "text/merge.h"
#include "text/pattern.h"

namespace sprat::text {
namespace {

constexpr std::string_view llama3_pattern =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+)"
    R"(|\s+(?!\S)|\s+)";

std::string llama3_special_token(int index) {
  constexpr const char* named[] = {"begin_of_text",
                                   "end_of_text",
                                   "reserved_special_token_0",
                                   "reserved_special_token_1",
                                   "finetune_right_pad_id",
                                   "step_id",
                                   "start_header_id",
                                   "end_header_id",
                                   "eom_id",
                                   "eot_id",
                                   "python_tag"};
  if (index < std::ssize(named)) return fmt::format("<|{}|>", named[index]);
  return fmt::format("<|reserved_special_token_{}|>", index - std::ssize(named) + 2);
}

struct Entry {
  std::string bytes;
  Token rank = 0;
};

std::string_view take_line(std::string_view& file) {
  std::string_view line = file.substr(0, file.find('\n'));
  file.remove_prefix(std::min(line.size() + 1, file.size()));
  if (line.ends_with('\r')) line.remove_suffix(1);
  return line;
}

std::optional<Entry> parse_entry(std::string_view line) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos) return std::nullopt;
  Entry entry = {from_base64(line.substr(0, space)).value_or("")};
  const char* end = line.data() + line.size();
  const auto [stop, error] = std::from_chars(line.data() + space + 1, end, entry.rank);
  if (entry.bytes.empty() || error != std::errc() || stop != end) return std::nullopt;
  return entry;
}

class Tiktoken final : public Tokenizer::Impl {
 public:
  explicit Tiktoken(std::string_view file) : Impl("tiktoken") {
    for (size_t number = 1; !file.empty(); ++number) {
      const std::string_view line = take_line(file);
      if (line.empty()) continue;
      const std::optional<Entry> entry = parse_entry(line);
      if (!entry) fail(Code::invalid_model, "line {} is not base64, a space and a rank", number);
      set_piece(entry->rank, entry->bytes);
      ranks_.add(entry->bytes, entry->rank);
    }
    for (int byte = 0; byte < 256; ++byte) {
      byte_tokens_[byte] = ranks_.find(std::string(1, static_cast<char>(byte))).value_or(-1);
      require(byte_tokens_[byte] >= 0, "byte {} has no token. The file may be cut off", byte);
    }
    for (int index = 0; index < 256; ++index) {
      const auto token = static_cast<Token>(pieces.size());
      set_piece(token, "");
      special_tokens[llama3_special_token(index)] = token;
      added_.add(llama3_special_token(index), {token});
    }
  }

  void encode(std::string_view text, Specials specials, std::vector<Token>& tokens) const override {
    added_.split(text, specials, tokens, [&](std::string_view plain) {
      words_.split(plain, [&](std::string_view word, bool) { encode_word(word, tokens); });
    });
  }

 private:
  void encode_word(std::string_view word, std::vector<Token>& tokens) const {
    if (const std::optional<Token> whole = ranks_.find(word)) return tokens.push_back(*whole);
    for (const unsigned char byte : word) tokens.push_back(byte_tokens_[byte]);
    merge_pairs(tokens, tokens.size() - word.size(), [&](Token left, Token right) {
      const std::optional<Token> joined = ranks_.find(pieces[left] + pieces[right]);
      return joined ? std::optional(Join{static_cast<double>(*joined), *joined}) : std::nullopt;
    });
  }

  Spellings ranks_;
  Token byte_tokens_[256] = {};
  AddedTokens added_;
  Pattern words_{llama3_pattern};
};

}  // namespace

std::unique_ptr<Tokenizer::Impl> load_tiktoken(std::string_view file) {
  std::string_view rest = file;
  return parse_entry(take_line(rest)) ? std::make_unique<Tiktoken>(file) : nullptr;
}

}  // namespace sprat::text
