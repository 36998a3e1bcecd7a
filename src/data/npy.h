// NumPy's .npy arrays and .npz archives.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "sprat/tensor.h"

namespace sprat::data {

bool is_npy(std::string_view bytes);
// Any version, byte order and memory order. The result is row-major.
Tensor decode_npy(std::string_view bytes);

// The same in two steps, for reading a part of a large file.
struct NpyHeader {
  DType dtype = DType::float32;
  Shape shape;
  bool column_major = false;
  bool big_endian = false;
  size_t data_offset = 0;
};
// `start` is the beginning of a file of `file_bytes`, which must be enough for the whole array.
NpyHeader decode_npy_header(std::string_view start, size_t file_bytes);
Tensor decode_npy_data(const NpyHeader& header, std::string_view data);

// bfloat16, which NumPy lacks, is widened to float32.
std::string encode_npy(const Tensor& tensor);
// Whether `encode_npy` wrote a file, and not NumPy.
bool is_encoded_here(std::string_view start, size_t file_bytes);

struct NamedArray {
  std::string name;
  Result<Tensor> tensor;  // An array that nobody asks for, such as one of names, need not be readable.
};

bool is_npz(std::string_view bytes);
std::vector<NamedArray> decode_npz(std::string_view bytes);

}  // namespace sprat::data
