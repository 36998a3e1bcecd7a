#include <algorithm>
#include <charconv>

#include "base/bytes.h"
#include "base/failure.h"
#include "base/stand_in.h"
#include "text/formats.h"

namespace sprat::text {
namespace {

// Most files do not say which of their special tokens begin and end a text, so the usual names decide.
void find_ends(Tokenizer::Impl& tokenizer) {
  const auto& known = tokenizer.special_tokens;
  for (const char* name : {"<|begin_of_text|>", "<s>", "<bos>", "<|startoftext|>"}) {
    if (const auto found = known.find(name); found != known.end() && !tokenizer.begin)
      tokenizer.begin = found->second;
  }
  for (const char* name : {"</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>", "<|im_end|>", "<|eot_id|>",
                           "<|eom_id|>", "<|end|>", "<end_of_turn>"}) {
    const auto found = known.find(name);
    if (found != known.end() && std::ranges::count(tokenizer.ends, found->second) == 0)
      tokenizer.ends.push_back(found->second);
  }
}

std::unique_ptr<Tokenizer::Impl> load_any(std::string_view file) {
  if (file.starts_with("\xef\xbb\xbf")) file.remove_prefix(3);
  for (const auto load : {load_hugging_face, load_tiktoken, load_llama2c, load_sentencepiece}) {
    if (std::unique_ptr<Tokenizer::Impl> tokenizer = load(file)) {
      find_ends(*tokenizer);
      return tokenizer;
    }
  }
  refuse_stand_in(file);
  fail(Code::unknown_format,
       "this is not a tokenizer: neither Hugging Face's tokenizer.json, nor tiktoken, SentencePiece or "
       "llama2.c's tokenizer.bin");
}

void append_tokens(const Tokenizer::Impl& tokenizer, std::string_view text, Specials specials,
                   std::vector<Token>& tokens) {
  if (text.size() > INT32_MAX / 16) fail(Code::limit_exceeded, "a text of {} bytes is too long", text.size());
  if (const size_t at = find_broken_utf8(text); at != std::string_view::npos)
    fail(Code::invalid_input, "the text is not UTF-8, from byte {} on", at);
  tokenizer.encode(text, specials, tokens);
}

std::vector<Token> prefix_for(const Tokenizer::Impl& tokenizer, std::optional<int> begin_tokens) {
  constexpr int most = 1024;
  if (!begin_tokens || (*begin_tokens == 1 && !tokenizer.prefix.empty())) return tokenizer.prefix;
  if (*begin_tokens == 0) return {};
  if (*begin_tokens < 0 || *begin_tokens > most)
    fail(Code::invalid_option, "a text begins with 0 to {} tokens, not {}", most, *begin_tokens);
  if (!tokenizer.begin) fail(Code::invalid_option, "the tokenizer has no token that begins a text");
  return std::vector<Token>(static_cast<size_t>(*begin_tokens), *tokenizer.begin);
}

// Adds as much of the prefix as the tokens do not start with already.
std::vector<Token> begun_with(std::span<const Token> prefix, std::vector<Token> tokens) {
  size_t present = std::min(prefix.size(), tokens.size());
  while (!std::ranges::equal(prefix.last(present), std::span(tokens).first(present))) --present;
  const std::span<const Token> missing = prefix.first(prefix.size() - present);
  tokens.insert(tokens.begin(), missing.begin(), missing.end());
  return tokens;
}

ChatFormat chat_format_of(const Tokenizer::Impl& tokenizer) {
  if (tokenizer.special_tokens.contains("<|im_start|>")) return ChatFormat::chatml;
  if (tokenizer.special_tokens.contains("<|start_header_id|>")) return ChatFormat::llama3;
  fail(Code::unsupported,
       "the tokenizer has the special tokens of neither ChatML nor Llama 3. Write the model's chat format "
       "into the prompt");
}

std::vector<Token> chat_tokens(const Tokenizer::Impl& tokenizer, std::span<const Message> messages,
                               ChatFormat format) {
  std::vector<Token> tokens;
  const auto plain = [&](std::string_view text) {
    append_tokens(tokenizer, text, Specials::as_text, tokens);
  };
  const auto special = [&](const char* name) {
    const auto found = tokenizer.special_tokens.find(name);
    if (found == tokenizer.special_tokens.end())
      fail(Code::invalid_option, "this chat format needs the token {}, which the tokenizer lacks", name);
    tokens.push_back(found->second);
  };
  const auto open_turn = [&](const std::string& role, const std::string& content) {
    if (format == ChatFormat::chatml) {
      special("<|im_start|>");
      return plain(role + "\n" + content);
    }
    special("<|start_header_id|>");
    plain(role);
    special("<|end_header_id|>");
    const bool sound = find_broken_utf8(content) == std::string_view::npos;
    plain("\n\n" + (sound ? std::string(trimmed_back(trimmed_front(content))) : content));
  };
  if (format == ChatFormat::llama3) special("<|begin_of_text|>");
  for (const Message& message : messages) {
    open_turn(message.role, message.content);
    special(format == ChatFormat::chatml ? "<|im_end|>" : "<|eot_id|>");
    if (format == ChatFormat::chatml) plain("\n");
  }
  open_turn("assistant", "");
  return format == ChatFormat::chatml ? begun_with(tokenizer.prefix, std::move(tokens)) : tokens;
}

}  // namespace

void Tokenizer::Impl::set_piece(int64_t token, std::string bytes) {
  const auto index = static_cast<size_t>(token);
  require(index < most_tokens, "token id {} is not from 0 to {}", token, most_tokens - 1);
  if (index >= pieces.size()) pieces.resize(index + 1);
  pieces[index] = std::move(bytes);
}

void TextStream::add(Token token, std::string& text) {
  if (static_cast<size_t>(token) >= tokenizer_.pieces.size()) return;
  std::string_view bytes = tokenizer_.pieces[token];
  if (bytes.empty()) return;
  if (!std::exchange(started_, true) && tokenizer_.drops_first_space && bytes[0] == ' ')
    bytes.remove_prefix(1);
  characters_.add(bytes, text);
}

std::optional<char> byte_of_piece(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || piece[5] != '>') return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return static_cast<char>(byte);
}

std::string replaced(std::string_view text, std::string_view from, std::string_view to) {
  std::string result;
  for (size_t at = 0; !from.empty() && (at = text.find(from)) != std::string_view::npos;) {
    result.append(text.substr(0, at)).append(to);
    text.remove_prefix(at + from.size());
  }
  return result.append(text);
}

void require_modest_growth(size_t from, size_t to) {
  if (to > 16 * from + 256)
    fail(Code::limit_exceeded, "the tokenizer turns {} bytes of text into {}", from, to);
}

Result<Tokenizer> Tokenizer::load(const std::filesystem::path& path) {
  return guarded(path.string(), [&] { return Tokenizer(load_any(Bytes::from_file(path).text())); });
}

Result<Tokenizer> Tokenizer::load_from_memory(std::span<const std::byte> bytes) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return guarded({}, [&] { return Tokenizer(load_any(file)); });
}

Result<std::vector<Token>> Tokenizer::encode(std::string_view text, Specials specials) const {
  return guarded({}, [&] {
    std::vector<Token> tokens;
    append_tokens(*impl_, text, specials, tokens);
    return tokens;
  });
}

Result<std::vector<Token>> Tokenizer::encode_prompt(std::string_view text,
                                                    std::optional<int> begin_tokens) const {
  return guarded({}, [&] { return begun_with(prefix_for(*impl_, begin_tokens), unwrap(encode(text))); });
}

Result<std::vector<Token>> Tokenizer::encode_chat(std::span<const Message> messages,
                                                  std::optional<ChatFormat> format) const {
  return guarded({},
                 [&] { return chat_tokens(*impl_, messages, format ? *format : chat_format_of(*impl_)); });
}

Result<std::string> Tokenizer::decode(std::span<const Token> tokens) const {
  return guarded({}, [&] {
    std::string text;
    TextStream stream(*impl_);
    for (const Token token : tokens) {
      if (static_cast<size_t>(token) >= size())
        fail(Code::invalid_input, "there is no token {}: the tokenizer has {}", token, size());
      stream.add(token, text);
    }
    stream.finish(text);
    return text;
  });
}

const char* Tokenizer::format() const { return impl_->format; }
size_t Tokenizer::size() const { return impl_->pieces.size(); }
std::optional<Token> Tokenizer::begin_token() const { return impl_->begin; }
std::span<const Token> Tokenizer::end_tokens() const { return impl_->ends; }

}  // namespace sprat::text
