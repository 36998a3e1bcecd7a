// The calling conventions of exported language models.
//
// Input 0 is tokens, [1, n]. With a key-value cache, input 1 is the position of the first of them or of each;
// without one, every call takes the whole text. Output 0 is logits, for the last token or for each.
#pragma once

#include "sprat/text/generator.h"

namespace sprat::text {

class LanguageModel {
 public:
  // Throws Failure, as does `read`.
  LanguageModel(const Model& model, const SessionOptions& options, std::string_view method);

  // One call of the model, on tokens of `text` from `position` on, which it advances. If that reaches the
  // end, returns the logits of the next token, which are valid until the next call.
  std::span<const float> read(std::span<const Token> text, size_t& position);

  int64_t context_length() const { return context_length_; }
  // How many tokens it scores, or 0 if the file leaves that open.
  int64_t vocabulary_size() const;
  std::span<const Token> end_tokens() const { return end_tokens_; }
  const Session& session() const { return session_; }

 private:
  bool has_cache() const { return buffers_.size() == 2; }
  std::vector<int64_t> constants(const Model& model, std::string_view method);
  std::span<const float> logits_of(const Tensor& output, int64_t count, int64_t width);

  Session session_;
  const MethodInfo& method_;
  int64_t chunk_ = 0;   // The most tokens in a call.
  bool fixed_ = false;  // A call must have exactly so many.
  bool every_position_ = false;
  int64_t context_length_ = 0;
  std::vector<Token> end_tokens_;
  std::vector<Tensor> buffers_;  // For the inputs.
  std::vector<float> widened_;
};

}  // namespace sprat::text
