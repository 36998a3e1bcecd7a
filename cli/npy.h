// NumPy's .npy arrays and .npz archives.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sprat/tensor.h"

namespace sprat::cli {

bool is_npy(std::string_view bytes);
// Any version, byte order and memory order. The result is row-major.
Tensor decode_npy(std::string_view bytes);
// bfloat16, which NumPy lacks, is widened to float32.
std::string encode_npy(const Tensor& tensor);

struct NamedArray {
  std::string name;
  Tensor tensor;
};

bool is_npz(std::string_view bytes);
std::vector<NamedArray> decode_npz(std::string_view bytes);

}  // namespace sprat::cli
