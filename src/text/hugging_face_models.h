// The models of a tokenizer.json, which cut one word into tokens: BPE, WordPiece and Unigram.
#pragma once

#include "text/hugging_face_file.h"
#include "text/spellings.h"

namespace sprat::text {

class WordModel {
 public:
  // By id, the tokens that no text may become. It may be shorter than the vocabulary.
  using Barred = std::span<const uint8_t>;

  virtual ~WordModel() = default;
  // Appends the tokens of a word that is not empty.
  virtual void encode(std::string_view word, Barred barred, std::vector<Token>& tokens) const = 0;
};

// Every id of `vocabulary` is below `tokens`, and it must outlive the model. Throws Failure, or the JSON
// library's exceptions.
std::unique_ptr<WordModel> word_model_of(const HuggingFaceFile& file, const Spellings& vocabulary,
                                         size_t tokens);

}  // namespace sprat::text
