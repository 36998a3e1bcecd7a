// Reads a layer's weights for a packer, a few outputs at a time. Files hold them transposed or in parts, and
// often misaligned. Computing them whole first would take longer than packing them does.
#pragma once

#include "graph/graph.h"
#include "plan/select/transpose_words.h"

namespace sprat {

class WeightReader {
 public:
  // Of a constant whose first axis is the outputs, each a whole number of bytes.
  explicit WeightReader(Value weights);
  // Of weights that are computed already.
  WeightReader(const Bytes& weights, int64_t outputs)
      : outputs_(outputs),
        row_bytes_(static_cast<int64_t>(weights.size()) / outputs),
        parts_{{weights, outputs, 0}} {}

  // At any alignment, and good until the next call.
  WeightRows rows(int64_t first, int64_t count);

 private:
  struct Part {
    Bytes bytes;
    int64_t outputs;
    int64_t turned_bytes;  // Of an element, if it lies as [inputs, outputs]. Otherwise 0.
    int64_t taps = 0;      // Of a float filter, if each output's lies as [inputs, taps]. Otherwise 0.

    bool is_in_rows() const { return turned_bytes == 0 && taps == 0; }
  };

  void add_parts(Value value, int64_t outputs);

  int64_t outputs_;
  int64_t row_bytes_;
  std::vector<Part> parts_;
  std::vector<std::byte> held_;
  int64_t first_held_ = 0;
};

// A dense convolution's weights where the file has them, if they are only transposed on their way to it.
struct StoredFilters {
  Value source;
  bool taps_last;  // Each output's lie as [inputs, taps], and not as [taps, inputs].
};
StoredFilters stored_filters(Value weights);

// A constant's bytes at any alignment, so those of a leaf are never copied.
Bytes unaligned_bytes(Value constant);

// The constant whose elements these are, under any views and transposes.
Value under_layout(Value weights);

}  // namespace sprat
