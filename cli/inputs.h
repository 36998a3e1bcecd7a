// Reads what -i and --expect name, and decides which tensor each is for.
#pragma once

#include <functional>
#include <optional>

#include "options.h"
#include "parse.h"

namespace sprat::cli {

// The position of the tensor with this name. `input0`, `output1` and so on always work.
std::optional<size_t> position_of(const std::string& name, const std::vector<TensorInfo>& tensors,
                                  std::string_view kind);

// For arrays whose names fit none of `tensors`: stops unless their order is all that they could mean. That
// is so for a single one, and for those that were saved with no names.
void check_unnamed(const std::vector<std::string>& names, const std::vector<TensorInfo>& tensors,
                   std::string_view kind);

// For a file that is no usable input: stops, naming it, if it is of a known kind such as WebP or WAV.
void refuse_known_kind(std::string_view start);

// "int8 1x4, scale 0.5, zero point 3"
std::string type_text(const TensorInfo& tensor);

// Each input's shape, or none if --shape was not given.
std::vector<Shape> chosen_shapes(const measure::Subject& subject);

// Named arguments go first, so that the others fill the remaining places in order.
std::vector<Assignment> parse_arguments(const std::vector<std::string>& arguments);

// Gives the model that a subject is compared with. If only that one is quantized, its range chooses how
// images are normalised for both, or the two would get different pixels.
using Twin = std::function<Model()>;

// One sample. What was done to images is added to `notes`.
std::vector<Tensor> read_inputs(const std::vector<Assignment>& arguments, const measure::Subject& subject,
                                const ImageOptions& image_options, std::vector<std::string>& notes,
                                const Twin& twin = {});

// One sample, or one for each file if -i names folders. What was done to images is printed once.
measure::Samples samples_from(const Options& options);

// By output, the array that it should equal.
std::vector<std::optional<Tensor>> read_expected(const std::vector<std::string>& arguments,
                                                 const MethodInfo& method);

}  // namespace sprat::cli
