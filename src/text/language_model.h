// Feeds a text to a language model, and knows which tokens its cache holds.
#pragma once

#include "text/convention.h"

namespace sprat::text {

class LanguageModel {
 public:
  // Throws Failure, as does `read`.
  LanguageModel(const Model& model, const SessionOptions& options, std::string_view method,
                std::optional<int64_t> context_length);

  // Keeps as much of the cache as serves this text, and returns how many tokens that is. The last one is
  // always left to read.
  size_t resume(std::span<const Token> text);
  void forget() { cached_.clear(); }
  // One call of the model, on the next tokens of a text that it has resumed. If that reaches the end, returns
  // the logits of the next token, which are valid until the next call. Otherwise returns none.
  std::span<const float> read(std::span<const Token> text);

  int64_t context_length() const { return convention_.context_length; }
  // How many tokens it scores, or 0 if the file leaves that open.
  int64_t vocabulary_size() const;
  std::span<const Token> end_tokens() const { return convention_.end_tokens; }
  const Session& session() const { return session_; }

 private:
  // The tokens of one call, with any padding after them.
  struct Chunk {
    std::span<const Token> tokens;
    int64_t start;
    int64_t width;
  };

  Tensor input_for(size_t index, const Chunk& chunk);
  std::span<const float> logits_of(const Tensor& output, int64_t count, int64_t width);

  Convention convention_;
  Session session_;
  const MethodInfo& method_;
  std::vector<Token> cached_;
  std::vector<Tensor> buffers_;  // For the inputs.
  std::vector<Tensor> inputs_;
  std::vector<float> widened_;
};

}  // namespace sprat::text
