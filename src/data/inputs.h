// Reads sources, and decides which of a method's tensors each is for.
#pragma once

#include "sprat/data.h"

namespace sprat::data {

// The position of the tensor with this name. `input0`, `output1` and so on always work.
std::optional<size_t> position_of(const std::string& name, const std::vector<TensorInfo>& tensors,
                                  std::string_view kind);

// For arrays whose names fit none of `tensors`: fails unless their order is all that they could mean. That
// is so for a single one, and for those that were saved with no names.
void check_unnamed(const std::vector<std::string>& names, const std::vector<TensorInfo>& tensors,
                   std::string_view kind);

// For a file that is no usable input: fails, naming it, if it is of a known kind such as WebP or WAV.
void refuse_known_kind(std::string_view start);

// "int8 1x4, scale 0.5, zero point 3"
std::string type_text(const TensorInfo& tensor);

// Each input's shape, or none if --shape was not given.
std::vector<Shape> chosen_shapes(const measure::Subject& subject);

// `read_inputs`. If only one of the `compared` models is quantized, its range chooses how images are
// normalised.
std::vector<Tensor> read_sample(const Sample& sample, const measure::Subject& subject,
                                const ImageOptions& image, const Log& log,
                                std::span<const Model> compared = {});

// By output, the array that it should equal.
std::vector<std::optional<Tensor>> read_expected(const std::vector<Source>& sources, const MethodInfo& method,
                                                 const Log& log);

}  // namespace sprat::data
