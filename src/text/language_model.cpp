#include "text/language_model.h"

#include <algorithm>

#include "base/failure.h"
#include "ops/elements.h"

namespace sprat::text {
namespace {

// Longer chunks are no faster, but need more memory and make cancelling slow.
constexpr int64_t longest_chunk = 128;
constexpr int64_t longest_context = int64_t{1} << 24;

bool holds_ids(const TensorInfo& input) { return input.dtype == DType::int64 || input.dtype == DType::int32; }

const MethodInfo& checked_method(const Model& model, std::string_view name) {
  const MethodInfo& method = *unwrap(model.method(name));
  if (method.blocker) throw Failure(*method.blocker);
  const std::vector<TensorInfo>& inputs = method.inputs;
  const auto takes_tokens = [](const Shape& shape) {
    return shape.rank() == 2 && shape[0] == 1 && shape[1] > 0;
  };
  if (inputs.empty() || inputs.size() > 2 || !std::ranges::all_of(inputs, holds_ids) ||
      !takes_tokens(inputs[0].shape) || (inputs.size() == 2 && inputs[1].shape.rank() != 1) ||
      method.outputs.empty() || !is_float(method.outputs[0].dtype)) {
    std::string found;
    for (const TensorInfo& input : inputs) found += fmt::format(", {} {}", input.dtype, input.shape);
    fail(
        Code::unsupported,
        "method '{}' is no language model, which takes integer tokens of shape 1xN and, if it has a cache, a "
        "vector of positions, and gives logits. It takes {}",
        printable(method.name), found.empty() ? "nothing" : found.substr(2));
  }
  return method;
}

template <class At>
void fill(const Tensor& tensor, At at) {
  const TensorView view = {{tensor.dtype(), tensor.shape()}, tensor.data()};
  for (int64_t i = 0; i < tensor.elements(); ++i) store_one<int64_t>(view, i, at(i));
}

}  // namespace

LanguageModel::LanguageModel(const Model& model, const SessionOptions& options, std::string_view method)
    : session_(unwrap(Session::create(model, options))), method_(checked_method(model, method)) {
  const int64_t bound = method_.inputs[0].shape[1];
  const bool cached = method_.inputs.size() == 2;
  fixed_ = !method_.inputs[0].dynamic;
  chunk_ = cached && !fixed_ ? std::min(bound, longest_chunk) : bound;
  every_position_ = cached && method_.inputs[1].shape[0] > 1;
  context_length_ = bound;
  if (cached) {
    std::vector<int64_t> length = constants(model, "get_max_context_len");
    if (length.empty()) length = constants(model, "get_max_seq_len");
    if (length.empty()) {
      fail(
          Code::unsupported,
          "the model does not say how long its cache is. Export it with the constant method get_max_seq_len");
    }
    context_length_ = length[0];
  }
  require(context_length_ > 0 && std::max(context_length_, chunk_) <= longest_context,
          "a context of {} tokens is not possible", context_length_);
  for (const char* name : {"get_eos_ids", "get_eos_id"}) {
    for (const int64_t token : constants(model, name)) end_tokens_.push_back(static_cast<Token>(token));
  }
  for (const TensorInfo& input : method_.inputs)
    buffers_.push_back(unwrap(Tensor::zeros(input.dtype, {chunk_})));
}

int64_t LanguageModel::vocabulary_size() const {
  const Shape& logits = method_.outputs[0].shape;
  return logits.rank() == 0 ? 0 : std::max<int64_t>(logits.back(), 0);
}

// What a method without inputs gives, or nothing if there is none.
std::vector<int64_t> LanguageModel::constants(const Model& model, std::string_view method) {
  const Result<const MethodInfo*> found = model.method(method);
  std::vector<int64_t> numbers;
  if (!found || !(*found)->inputs.empty()) return numbers;
  for (const Tensor& output : unwrap(session_.run({}, method))) {
    const Tensor integers = unwrap(output.to(DType::int64));
    std::ranges::copy(integers.values<int64_t>(), std::back_inserter(numbers));
  }
  return numbers;
}

std::span<const float> LanguageModel::read(std::span<const Token> text, size_t& position) {
  int64_t start = has_cache() ? static_cast<int64_t>(position) : 0;
  // A call of fixed length must end inside the cache, so it reads some tokens again.
  if (fixed_) start = std::clamp<int64_t>(context_length_ - chunk_, 0, start);
  const int64_t count = std::min(std::ssize(text) - start, chunk_);
  // Attention is causal, so padding at the end changes nothing before it.
  const int64_t width = fixed_ ? chunk_ : count;
  Tensor inputs[2] = {Tensor::borrow(buffers_[0].dtype(), {1, width}, buffers_[0].data())};
  fill(inputs[0], [&](int64_t i) { return i < count ? text[start + i] : 0; });
  if (has_cache()) {
    inputs[1] = Tensor::borrow(buffers_[1].dtype(), {every_position_ ? width : 1}, buffers_[1].data());
    fill(inputs[1], [&](int64_t i) { return start + i; });
  }
  const Result<std::span<const Tensor>> outputs = session_.run({inputs, buffers_.size()}, method_.name);
  if (!outputs) throw Failure(outputs.error());
  position = static_cast<size_t>(start + count);
  return logits_of((*outputs)[0], count, width);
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
