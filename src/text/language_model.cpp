#include "text/language_model.h"

#include <algorithm>

#include "base/failure.h"
#include "ops/elements.h"

namespace sprat::text {

LanguageModel::LanguageModel(const Model& model, const SessionOptions& options, std::string_view method,
                             std::optional<int64_t> context_length)
    : convention_(convention_of(model, method, context_length)),
      session_(unwrap(Session::create(convention_.model, options))),
      method_(*unwrap(convention_.model.method())),
      inputs_(method_.inputs.size()) {
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const int64_t most =
        convention_.chunk + (convention_.roles[i] == Role::mask ? convention_.context_length : 0);
    buffers_.push_back(unwrap(Tensor::zeros(method_.inputs[i].dtype, {most})));
  }
  cached_.reserve(static_cast<size_t>(convention_.context_length));
}

int64_t LanguageModel::vocabulary_size() const {
  const Shape& logits = method_.outputs[0].shape;
  return logits.rank() == 0 ? 0 : std::max<int64_t>(logits.back(), 0);
}

size_t LanguageModel::resume(std::span<const Token> text) {
  const auto differing = std::ranges::mismatch(cached_, text.first(text.size() - 1)).in1;
  const bool can_rewind = *convention_.can_rewind;
  cached_.erase(can_rewind || differing == cached_.end() ? differing : cached_.begin(), cached_.end());
  if (cached_.empty() && !can_rewind && !convention_.starts_clean) session_.reset_state();
  return cached_.size();
}

Tensor LanguageModel::input_for(size_t index, const Chunk& chunk) {
  const Tensor& buffer = buffers_[index];
  const auto filled = [&](int64_t count, auto at) {
    const int rank = method_.inputs[index].shape.rank();
    const Shape shape = rank == 0 ? Shape() : rank == 1 ? Shape{count} : Shape{1, count};
    const TensorView view = {{buffer.dtype(), shape}, buffer.data()};
    for (int64_t i = 0; i < count; ++i) store_one<int64_t>(view, i, at(i));
    return Tensor::borrow(buffer.dtype(), shape, buffer.data());
  };
  const auto position = [&](int64_t i) { return chunk.start + i; };
  const auto one = [](int64_t /*i*/) { return 1; };
  switch (convention_.roles[index]) {
    case Role::tokens:
      // Attention is causal, so padding at the end changes nothing before it.
      return filled(chunk.width,
                    [&](int64_t i) { return i < std::ssize(chunk.tokens) ? chunk.tokens[i] : 0; });
    case Role::positions:
      return filled(chunk.width, position);
    case Role::first_position:
      return filled(1, position);
    case Role::mask:
      return filled(chunk.start + chunk.width, one);
    case Role::has_past:
      return filled(1, [&](int64_t /*i*/) { return chunk.start > 0 ? 1 : 0; });
    case Role::one:
      return filled(1, one);
    case Role::past_length:
      break;
  }
  return Tensor::borrow(buffer.dtype(), {chunk.start, 0}, buffer.data());
}

std::span<const float> LanguageModel::read(std::span<const Token> text) {
  const int64_t most = convention_.chunk;
  int64_t start = std::ssize(cached_);
  // A call of fixed length must end inside the cache, so it reads some tokens again.
  if (convention_.fixed) start = std::clamp<int64_t>(convention_.context_length - most, 0, start);
  const int64_t left = std::ssize(text) - start;
  const int64_t count = std::min(convention_.scores_single_tokens && left > 1 ? left - 1 : left, most);
  const Chunk chunk = {text.subspan(start, count), start, convention_.fixed ? most : count};
  for (size_t i = 0; i < inputs_.size(); ++i) inputs_[i] = input_for(i, chunk);
  const Result<std::span<const Tensor>> outputs = session_.run(inputs_);
  if (!outputs) {
    forget();
    throw Failure(outputs.error());
  }
  if (convention_.has_cache) {
    cached_.resize(start);
    cached_.insert(cached_.end(), chunk.tokens.begin(), chunk.tokens.end());
  }
  return count < left ? std::span<const float>() : logits_of((*outputs)[0], count, chunk.width);
}

std::span<const float> LanguageModel::logits_of(const Tensor& output, int64_t count, int64_t width) {
  const int64_t size = output.shape().rank() == 0 ? 0 : output.shape().back();
  const bool for_each = size != 0 && output.elements() == width * size;
  if (!for_each && (size == 0 || output.elements() != size || count != width)) {
    fail(
        Code::unsupported,
        "the model takes {} tokens at a time and gives logits of shape {}, with none for token {}. Export it "
        "with a key-value cache, or with a dynamic length",
        width, output.shape(), count);
  }
  const int64_t first = for_each ? (count - 1) * size : 0;
  if (output.dtype() == DType::float32) return output.values<const float>().subspan(first, size);
  widened_.resize(size);
  const TensorView view = {{output.dtype(), output.shape()}, output.data()};
  for_each_element<double>(view, first, 1, size,
                           [&](int64_t i, double logit) { widened_[i] = static_cast<float>(logit); });
  return widened_;
}

}  // namespace sprat::text
