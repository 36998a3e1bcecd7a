// TorchScript's operators on tensors. It names no overloads, leaves out arguments that have their default,
// and keeps whole many operators that `torch.export` takes apart. So an entry here either names the lowering
// in import/aten that takes the same arguments, or composes a few of them.
//
// An operator whose name ends in an underscore needs no entry: it is the plain one, and then a write.
#pragma once

#include <algorithm>

#include "import/aten/compose.h"
#include "import/names.h"
#include "import/torchscript/datum.h"
#include "ops/control.h"

namespace sprat::torchscript {

using aten::Arguments;

// How a result relates to the first argument.
enum class Yields {
  fresh,
  view,        // It shares its memory.
  part,        // A view of some of its elements, whose axes keep their order in memory.
  reshaped,    // It shares it if the strides allow.
  contiguous,  // It is the same tensor if that is row-major.
  converted,   // It is the same tensor if nothing had to change.
  quantized,   // Fresh, and the lowering has rounded it to codes.
  real,        // Fresh, and not quantized even if the argument is.
  strided,     // Fresh, with its axes in an order in memory that is not followed.
  of_list,  // Like `strided`. But with a result for each tensor of a list, each may share that one's memory.
};

struct Entry {
  std::string_view names;  // Separated by spaces. `aten::` is left out.
  Item (*lower)(Arguments&);
  Yields result = Yields::fresh;
  // The parameters in their order, with `_` for any that never comes by name. `dtype`, and those that place
  // a tensor in memory, need no mention.
  std::string_view keywords = {};
};

bool is_supported(std::string_view name);
bool is_in_place(std::string_view name);
// Whether its result may share the first argument's memory.
bool may_give_view(std::string_view name);
// Every name that has an entry, such as `aten::add`, in order.
std::vector<std::string> operator_names();

// `version` is the file's.
Datum apply_operator(Heap& heap, std::string_view name, std::span<const Datum> args,
                     std::span<const std::pair<std::string_view, Datum>> keywords, int version);

// A list's tensors as rows (ops/control.h).
Value rows_of(Heap& heap, std::span<const Datum> items, const ops::Joint& joint);

// The dtype and shape that a convolution asks of its first argument, with -1 for what it leaves open.
std::optional<TensorType> convolved_type(Graph& graph, std::string_view name, const Item::List& args);

// For the lowerings.

// Runs a lowering of import/aten, by its full name.
Item call(Graph& graph, std::string_view name, Item::List args, std::optional<DType> dtype = {});
// Runs one of these, by any of its names.
Item compose(Graph& graph, std::string_view name, Item::List args);

// A string as a template argument.
template <size_t Size>
struct Spelling {
  constexpr Spelling(const char (&letters)[Size]) { std::copy_n(letters, Size, text); }
  char text[Size] = {};
};

Item delegate(std::string_view name, Arguments& args);
template <Spelling Name>
Item same_as(Arguments& args) {
  return delegate(Name.text, args);
}

inline Item whole(int64_t number) { return number; }
Item list_of(const Dims& numbers);

// The operands of a convolution, whichever operator spelled them, in the order of `aten::convolution`.
struct Convolution {
  Item weights, bias, stride, padding, dilation, transposed, output_padding, groups;
};
Value convolve(Value x, const Convolution& layer);
// From the state that PyTorch pickles for packed weights.
Convolution unpack_convolution(const Item& packed);

// One table to a file.
std::span<const Entry> layer_entries();
std::span<const Entry> sequence_entries();
std::span<const Entry> image_entries();
std::span<const Entry> math_entries();
std::span<const Entry> shape_entries();
std::span<const Entry> quantized_entries();
std::span<const Entry> signal_entries();
std::span<const Entry> vision_entries();

// For a result of `aten::name` on a quantized tensor. Most keep the argument's scale and zero point.
TensorType codes_of_result(std::string_view name, TensorType argument);
// Real values rounded to such codes and back.
Value rounded_to(const TensorType& codes, Value reals);

}  // namespace sprat::torchscript
