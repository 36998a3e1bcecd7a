// What every kind of tokenizer has, and the loader of each kind. Loaders throw Failure.
#pragma once

#include <map>
#include <unordered_map>

#include "sprat/text/tokenizer.h"
#include "text/chat_template.h"
#include "text/framing.h"
#include "text/spellings.h"
#include "text/unicode.h"

namespace sprat::text {

// Ids index tables, so a file cannot be allowed any.
inline constexpr size_t most_tokens = size_t{1} << 22;

class Tokenizer::Impl {
 public:
  explicit Impl(const char* format_name) : format(format_name) {}
  virtual ~Impl() = default;

  // Appends the tokens of sound UTF-8.
  virtual void encode(std::string_view text, Specials specials, std::vector<Token>& tokens) const = 0;
  // The same for a conversation. By default the special tokens are cut out, and the rest is plain text.
  virtual void encode_marked(const MarkedText& text, std::vector<Token>& tokens) const;
  // Fails if `token` is no possible id.
  void set_piece(int64_t token, std::string bytes);

  const char* format;
  std::vector<std::string> pieces;  // The bytes that each token adds to a text; none for a special one.
  bool drops_first_space = false;   // Encoding puts a space before a text, which decoding takes away.
  std::unordered_map<Token, std::string> opening_pieces;  // Those that differ at the start of a text.
  std::map<std::string, Token, std::less<>> special_tokens;
  std::optional<Token> begin;
  std::vector<Token> prefix;  // What the file says to put before every text.
  std::vector<Token> ends;
  std::optional<Framing> framing;  // Only a tokenizer.json has it.
  ChatSettings chat;
};

// Tokens to text, one at a time.
class TextStream {
 public:
  explicit TextStream(const Tokenizer::Impl& tokenizer) : tokenizer_(tokenizer) {}
  // A model may have more outputs than its tokenizer has tokens. Those add nothing.
  void add(Token token, std::string& text);
  void finish(std::string& text) { characters_.finish(text); }

 private:
  const Tokenizer::Impl& tokenizer_;
  Utf8Stream characters_;
  bool started_ = false;
};

// The byte that a piece such as `<0x0A>` stands for.
std::optional<char> byte_of_piece(std::string_view piece);
std::optional<std::string> from_base64(std::string_view text);
std::string replaced(std::string_view text, std::string_view from, std::string_view to);
// Fails if a text has grown far more than any real normalizer makes it: a file could fill all memory so.
void require_modest_growth(size_t from, size_t to);

// Each returns null if the file is of another kind.
std::unique_ptr<Tokenizer::Impl> load_hugging_face(std::string_view file);
std::unique_ptr<Tokenizer::Impl> load_tiktoken(std::string_view file);
std::unique_ptr<Tokenizer::Impl> load_sentencepiece(std::string_view file);
std::unique_ptr<Tokenizer::Impl> load_llama2c(std::string_view file);

}  // namespace sprat::text
