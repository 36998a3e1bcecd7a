#include "quantize/samples.h"

#include <algorithm>

#include "api/check_inputs.h"
#include "base/failure.h"
#include "emit/open_dimensions.h"

namespace sprat::quantizer {
namespace {

constexpr size_t most_calibration_samples = 128;

size_t bytes_of(const std::vector<TensorType>& types) {
  size_t bytes = 1;
  for (const TensorType& type : types) bytes += type.bytes();
  return bytes;
}

}  // namespace

SampleSet SampleSet::some(size_t count) const {
  SampleSet part = {source};
  count = std::min(count, size());
  for (size_t i = 0; i < count; ++i) part.indices.push_back(indices[i * size() / count]);
  return part;
}

SampleReader::SampleReader(const MethodInfo& method, const QuantizeOptions& options)
    : method_(method), options_(options) {
  split();
  survey(options.calibration);
  survey(options.validation);
  if (options.calibration.count + options.validation.count > 0) return;
  for (const Shape& shape : emit::example_shapes(method, options.input_shapes))
    largest_.push_back({method.inputs[largest_.size()].dtype, shape});
}

void SampleReader::split() {
  const size_t count = options_.calibration.count;
  const bool validated = options_.validation.count > 0;
  size_t wanted = std::min(validated || count < 2 ? count : count - std::max<size_t>(count / 4, 1),
                           most_calibration_samples);
  if (options_.dynamic && options_.weight_bits != 4) wanted = 0;
  calibrating.source = &options_.calibration;
  held_out.source = validated ? &options_.validation : &options_.calibration;
  // Spread evenly, since a folder may be sorted by class.
  for (size_t i = 0; i < count; ++i) {
    const bool calibrates = (i + 1) * wanted / count > i * wanted / count;
    if (calibrates || !validated) (calibrates ? calibrating : held_out).indices.push_back(i);
  }
  for (size_t i = 0; i < options_.validation.count; ++i) held_out.indices.push_back(i);
}

void SampleReader::survey(const SampleSource& source) {
  const bool may_vary = std::ranges::any_of(method_.inputs, &TensorInfo::dynamic);
  for (size_t index = 0; index < source.count && (may_vary || largest_.empty()); ++index) {
    if (may_vary) report("reading samples", index, source.count);
    std::vector<TensorType> types;
    for (const Tensor& input : read(source, index)) types.push_back({input.dtype(), input.shape()});
    if (largest_.empty()) largest_ = types;
    for (size_t i = 0; i < types.size(); ++i) {
      const TensorType& known = largest_[i];
      if (types[i].dtype != known.dtype || types[i].shape.rank() != known.shape.rank()) {
        fail(Code::invalid_input,
             "'{}' is {} {} in sample {} and {} {} in another, but only sizes may differ",
             printable(method_.inputs[i].name), types[i].dtype, types[i].shape, index, known.dtype,
             known.shape);
      }
      for (int axis = 0; axis < known.shape.rank(); ++axis) {
        const auto is_it = [&](const emit::Axis& each) { return each.input == i && each.axis == axis; };
        if (types[i].shape[axis] != known.shape[axis] && std::ranges::none_of(varying_, is_it))
          varying_.push_back({i, axis});
      }
    }
    if (bytes_of(types) > bytes_of(largest_)) largest_ = types;
  }
}

std::vector<Tensor> SampleReader::read(const SampleSource& source, size_t index) const {
  std::vector<Tensor> inputs = unwrap(source.read(index));
  at_place(fmt::format("sample {}", index), [&] { check_inputs(method_, inputs); });
  return inputs;
}

std::vector<Tensor> SampleReader::read(const SampleSet& set, size_t position) const {
  return position < set.kept.size() ? set.kept[position] : read(*set.source, set.indices[position]);
}

SampleSet SampleReader::in_memory(SampleSet set) const {
  constexpr size_t most_bytes = 24 << 20;
  while (set.kept.size() < std::min(set.size(), most_bytes / bytes_of(largest_))) {
    // The source may use the same memory for its next sample.
    std::vector<Tensor> inputs = read(set, set.kept.size());
    for (Tensor& input : inputs) input = unwrap(input.clone());
    set.kept.push_back(std::move(inputs));
  }
  return set;
}

void SampleReader::report(std::string_view activity, size_t done, size_t total) const {
  if (options_.progress &&
      !options_.progress(activity, static_cast<double>(done) / static_cast<double>(total)))
    fail(Code::invalid_option, "quantizing was interrupted");
}

}  // namespace sprat::quantizer
