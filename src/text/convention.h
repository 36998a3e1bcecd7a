// The calling conventions of exported language models.
//
// A .pte takes tokens, [1, n]. With a key-value cache, which is its own state, it also takes the position of
// the first of them or of each. An ONNX decoder names its inputs, and takes and gives its cache. Without a
// cache, every call takes the whole text. Output 0 is logits, for the last token or for each.
#pragma once

#include "sprat/text/generator.h"

namespace sprat::text {

// What an input holds, for n tokens after p others.
enum class Role {
  tokens,
  positions,       // Of each.
  first_position,  // p.
  mask,            // p + n ones.
  has_past,        // Whether p is above 0.
  one,             // For how many tokens the logits are wanted.
  past_length,     // Nothing, in the shape [p, 0].
};

struct Convention {
  Model model;  // The file's, with a method that keeps its cache in the session.
  std::vector<Role> roles;
  bool has_cache = false;
  int64_t chunk = 0;   // The most tokens in a call.
  bool fixed = false;  // A call must have exactly so many.
  // Only a call with one token gives logits. That spares a prompt the model's largest layer.
  bool scores_single_tokens = false;
  bool starts_clean = false;  // At position 0 it reads no state.
  // Whether all state is a row for each position, so that a text can go on from any earlier token. That of a
  // convolution or a ring buffer is not. Tracing finds it out.
  std::shared_ptr<bool> can_rewind = std::make_shared<bool>(true);
  int64_t context_length = 0;
  std::vector<Token> end_tokens = {};
};

// Throws Failure if the method follows neither convention.
Convention convention_of(const Model& model, std::string_view method, std::optional<int64_t> context_length);

}  // namespace sprat::text
