#include <algorithm>
#include <charconv>

#include "base/bytes.h"
#include "base/failure.h"
#include "base/stand_in.h"
#include "base/system.h"
#include "text/added_tokens.h"
#include "text/formats.h"
#include "text/side_files.h"

namespace sprat::text {
namespace {

std::optional<Token> special_token(const Tokenizer::Impl& tokenizer, std::string_view spelling) {
  const auto found = tokenizer.special_tokens.find(spelling);
  return found == tokenizer.special_tokens.end() ? std::nullopt : std::optional(found->second);
}

// Most files do not say which of their special tokens begin, end and pad a text. The files beside them may,
// and the usual names decide otherwise. A template needs the first two by name.
void find_roles(Tokenizer::Impl& tokenizer) {
  using Names = std::initializer_list<std::string_view>;
  std::map<std::string, std::string>& named = tokenizer.chat.named_tokens;
  const auto stated = [&](const char* role) {
    return named.contains(role) ? std::string_view(named[role]) : std::string_view();
  };
  for (const auto name : Names{"<|begin_of_text|>", "<s>", "<bos>", "<|startoftext|>"}) {
    if (!tokenizer.begin) tokenizer.begin = special_token(tokenizer, name);
  }
  for (const auto name : Names{"</s>", "<eos>", "<|endoftext|>", "<|end_of_text|>", "<|im_end|>",
                               "<|eot_id|>", "<|eom_id|>", "<|end|>", "<end_of_turn>", stated("eos_token")}) {
    const std::optional<Token> token = special_token(tokenizer, name);
    if (token && std::ranges::count(tokenizer.ends, *token) == 0) tokenizer.ends.push_back(*token);
  }
  for (const auto name : Names{stated("pad_token"), "[PAD]", "<pad>"}) {
    if (tokenizer.framing && !tokenizer.framing->pad) tokenizer.framing->pad = special_token(tokenizer, name);
  }
  if (tokenizer.chat.names_tokens) return;
  for (const auto& [spelling, token] : tokenizer.special_tokens) {
    if (token == tokenizer.begin) named.emplace("bos_token", spelling);
    if (!tokenizer.ends.empty() && token == tokenizer.ends[0]) named.emplace("eos_token", spelling);
  }
}

std::unique_ptr<Tokenizer::Impl> load_any(std::string_view file, ChatSettings chat = {}) {
  file = without_byte_order_mark(file);
  for (const auto load : {load_hugging_face, load_tiktoken, load_llama2c, load_sentencepiece}) {
    if (std::unique_ptr<Tokenizer::Impl> tokenizer = load(file)) {
      tokenizer->chat = std::move(chat);
      find_roles(*tokenizer);
      return tokenizer;
    }
  }
  refuse_stand_in(file);
  fail(Code::unknown_format,
       "this is not a tokenizer: neither Hugging Face's tokenizer.json, nor tiktoken, SentencePiece or "
       "llama2.c's tokenizer.bin");
}

void require_encodable(std::string_view text) {
  if (text.size() > INT32_MAX / 16) fail(Code::limit_exceeded, "a text of {} bytes is too long", text.size());
  if (const size_t at = find_broken_utf8(text); at != std::string_view::npos)
    fail(Code::invalid_input, "the text is not UTF-8, from byte {} on", at);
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

// None if the conversation goes through a template of the model's or the caller's.
std::optional<ChatFormat> built_in_format(const Tokenizer::Impl& tokenizer, const ChatOptions& options) {
  const bool names_one = !options.template_name.empty();
  const bool gives_one = !options.template_source.empty();
  if ((names_one && gives_one) || (options.format && (names_one || gives_one)))
    fail(Code::invalid_option, "choose a chat format, a template's name or a template, and not two of them");
  const ChatSettings& chat = tokenizer.chat;
  if (!options.format && (names_one || gives_one || !chat.templates.empty() || chat.damage))
    return std::nullopt;
  const auto lacking = [&](ChatFormat format) {
    const std::vector<std::string_view> needed = special_tokens_of(format);
    const auto lacks = [&](std::string_view name) { return !special_token(tokenizer, name); };
    const auto found = std::ranges::find_if(needed, lacks);
    return found == needed.end() ? std::string_view() : *found;
  };
  if (options.format && !lacking(*options.format).empty()) {
    fail(Code::invalid_option, "this chat format needs the token {}, which the tokenizer lacks",
         lacking(*options.format));
  }
  if (options.format) return options.format;
  for (const ChatFormat format : {ChatFormat::chatml, ChatFormat::llama3}) {
    if (lacking(format).empty()) return format;
  }
  fail(Code::unsupported,
       "there is no chat template beside the tokenizer, and it has the special tokens of neither ChatML nor "
       "Llama 3. Put the model's tokenizer_config.json and any chat_template.jinja in its folder");
}

}  // namespace

void Tokenizer::Impl::encode_marked(const MarkedText& text, std::vector<Token>& tokens) const {
  AddedTokens specials;
  for (const auto& [spelling, token] : special_tokens) specials.add(spelling, {token});
  specials.split(text, tokens, [&](std::string_view plain) { encode(plain, Specials::as_text, tokens); });
}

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
  if (!std::exchange(started_, true)) {
    if (const auto found = tokenizer_.opening_pieces.find(token); found != tokenizer_.opening_pieces.end())
      bytes = found->second;
    if (tokenizer_.drops_first_space && bytes.starts_with(' ')) bytes.remove_prefix(1);
  }
  characters_.add(bytes, text);
}

std::optional<char> byte_of_piece(std::string_view piece) {
  if (piece.size() != 6 || !piece.starts_with("<0x") || piece[5] != '>') return std::nullopt;
  unsigned char byte = 0;
  if (std::from_chars(&piece[3], &piece[5], byte, 16).ptr != &piece[5]) return std::nullopt;
  return static_cast<char>(byte);
}

std::optional<std::string> from_base64(std::string_view text) {
  constexpr std::string_view digits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  if (text.empty() || text.size() % 4 != 0) return std::nullopt;
  while (text.ends_with('=')) text.remove_suffix(1);
  std::string bytes;
  uint32_t bits = 0;
  int count = 0;
  for (const char letter : text) {
    const size_t digit = digits.find(letter);
    if (digit == std::string_view::npos) return std::nullopt;
    bits = bits << 6 | static_cast<uint32_t>(digit);
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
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
  std::error_code ignored;
  const std::filesystem::path file =
      std::filesystem::is_directory(path, ignored) ? path / "tokenizer.json" : path;
  return guarded(utf8_text(file), [&] {
    return Tokenizer(load_any(Bytes::from_file(file).text(), chat_settings_in(file.parent_path())));
  });
}

Result<std::filesystem::path> Tokenizer::find_beside(const std::filesystem::path& model) {
  return guarded({}, [&] {
    for (const char* name : {"tokenizer.json", "tokenizer.model", "tokenizer.bin"}) {
      std::filesystem::path file = find_beside_model(model.parent_path(), name);
      if (std::error_code ignored; std::filesystem::exists(file, ignored)) return file;
    }
    fail(Code::not_found, "{}: there is no tokenizer.json beside it. Name the tokenizer's file",
         utf8_text(model));
  });
}

Result<Tokenizer> Tokenizer::load_from_memory(std::span<const std::byte> bytes) {
  const std::string_view file(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  return guarded({}, [&] { return Tokenizer(load_any(file)); });
}

Result<std::vector<Token>> Tokenizer::encode(std::string_view text, Specials specials) const {
  return guarded({}, [&] {
    std::vector<Token> tokens;
    require_encodable(text);
    impl_->encode(text, specials, tokens);
    return tokens;
  });
}

Result<std::vector<Token>> Tokenizer::encode_prompt(std::string_view text,
                                                    std::optional<int> begin_tokens) const {
  return guarded({}, [&] { return begun_with(prefix_for(*impl_, begin_tokens), unwrap(encode(text))); });
}

Result<std::vector<Token>> Tokenizer::encode_chat(std::span<const Message> messages,
                                                  const ChatOptions& options) const {
  return guarded({}, [&] {
    const std::optional<ChatFormat> format = built_in_format(*impl_, options);
    const MarkedText text = rendered_chat(impl_->chat, format, messages, options);
    require_encodable(text.bytes);
    std::vector<Token> tokens;
    impl_->encode_marked(text, tokens);
    return format == ChatFormat::chatml ? begun_with(impl_->prefix, std::move(tokens)) : tokens;
  });
}

Result<std::string> Tokenizer::render_chat(std::span<const Message> messages,
                                           const ChatOptions& options) const {
  return guarded({}, [&] {
    return rendered_chat(impl_->chat, built_in_format(*impl_, options), messages, options).bytes;
  });
}

Result<Batch> Tokenizer::encode_batch(std::span<const EncoderInput> inputs,
                                      const BatchOptions& options) const {
  return guarded({}, [&] {
    const std::optional<Framing>& framing = impl_->framing;
    if (!framing) {
      fail(Code::unsupported,
           "a {} file does not say which tokens an encoder needs around a text. Use the model's "
           "tokenizer.json",
           format());
    }
    std::vector<TokenPair> rows;
    for (const EncoderInput& input : inputs) {
      rows.push_back({unwrap(encode(input.text))});
      if (input.pair) rows.back().second = unwrap(encode(*input.pair));
    }
    return framed(std::move(rows), *framing, options);
  });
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
