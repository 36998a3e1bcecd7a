#include "data/npy.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "base/failure.h"
#include "sprat/file_kind.h"

namespace sprat::data {
namespace {

constexpr std::string_view magic = "\x93NUMPY";

struct TypeCode {
  std::string_view code;
  DType dtype;
};
constexpr TypeCode type_codes[] = {{"f2", DType::float16}, {"f4", DType::float32}, {"f8", DType::float64},
                                   {"i1", DType::int8},    {"i2", DType::int16},   {"i4", DType::int32},
                                   {"i8", DType::int64},   {"u1", DType::uint8},   {"u2", DType::uint16},
                                   {"u4", DType::uint32},  {"u8", DType::uint64},  {"b1", DType::boolean}};

// The header is a Python dictionary. Returns it from the start of this key's value on.
std::string_view value_of(std::string_view header, std::string_view key) {
  const size_t colon = header.find(':', header.find(key));
  const size_t start = header.find_first_not_of(": ", colon);
  if (start == std::string_view::npos) fail(Code::invalid_input, "the .npy header has no '{}'", key);
  return header.substr(start);
}

Shape read_shape(std::string_view value) {
  Shape shape;
  // Python 2 wrote "3L".
  for (size_t at = 1; value[0] == '(' && (at = value.find_first_not_of(" ,L", at)) < value.size();) {
    if (value[at] == ')') return shape;
    int64_t dim = -1;
    at =
        static_cast<size_t>(std::from_chars(&value[at], value.data() + value.size(), dim).ptr - value.data());
    if (dim < 0 || shape.rank() == Shape::max_rank) break;
    shape.push_back(dim);
  }
  fail(Code::invalid_input, "the .npy header's shape is not a list of at most {} sizes", Shape::max_rank);
}

// `descr` is quoted, as in '<f4'.
DType read_dtype(std::string_view descr) {
  const std::string_view name = descr.substr(1, descr.find(descr[0], 1) - 1);
  for (const TypeCode& type : type_codes) {
    if (name.find_first_of("<>|=") == 0 && name.substr(1) == type.code) return type.dtype;
  }
  fail(Code::invalid_input, "the array's type '{}' is not a plain number; save it with .astype(np.float32)",
       descr[0] == '[' ? "record" : name.substr(0, 20));
}

bool read_truth(std::string_view value) {
  if (!value.starts_with("True") && !value.starts_with("False"))
    fail(Code::invalid_input, "the .npy header's fortran_order is neither True nor False");
  return value[0] == 'T';
}

void check_size(DType dtype, const Shape& shape, size_t data_bytes) {
  // In floating point, since a damaged shape can overflow. So can that of an empty array, without its zeros.
  double extent = 1;
  for (const int64_t dim : shape) extent *= static_cast<double>(std::max<int64_t>(dim, 1));
  if (extent > 0x1p52) fail(Code::invalid_input, "no array has the shape {}", to_string(shape));
  const size_t needed = byte_size(dtype, shape.elements());
  if (needed > data_bytes) {
    fail(Code::invalid_input, "the .npy file is cut off: {} {} needs {} bytes, and {} are there",
         name_of(dtype), to_string(shape), needed, data_bytes);
  }
}

// The source's first axis varies fastest.
void copy_from_column_major(const char* source, const Tensor& tensor) {
  const Shape& shape = tensor.shape();
  const size_t size = byte_size(tensor.dtype());
  int64_t index[Shape::max_rank] = {}, strides[Shape::max_rank] = {}, to = 0;
  for (int axis = 0; axis < shape.rank(); ++axis) strides[axis] = shape.product(axis + 1, shape.rank());
  for (int64_t left = tensor.elements(); left > 0; --left, source += size) {
    std::memcpy(static_cast<char*>(tensor.data()) + static_cast<size_t>(to) * size, source, size);
    for (int axis = 0; axis < shape.rank(); ++axis) {
      to += strides[axis];
      if (++index[axis] < shape[axis]) break;
      to -= shape[axis] * strides[axis];
      index[axis] = 0;
    }
  }
}

// Empty for a type that NumPy lacks.
std::string_view code_of(DType dtype) {
  const auto* type = std::ranges::find(type_codes, dtype, &TypeCode::dtype);
  return type == std::end(type_codes) ? "" : type->code;
}

// The shape ends in a space, which NumPy's own never does.
std::string encode_header(DType dtype, const Shape& shape) {
  std::string dims = shape.rank() == 0 ? " " : "";
  for (const int64_t dim : shape) dims += fmt::format("{}, ", dim);
  std::string header = fmt::format("{{'descr': '{}{}', 'fortran_order': False, 'shape': ({}), }}",
                                   bit_width(dtype) == 8 ? '|' : '<', code_of(dtype), dims);
  // The data starts on a multiple of 64 bytes.
  constexpr size_t preamble = 10;
  header.append(63 - (preamble + header.size()) % 64, ' ').append("\n");
  std::string start(magic);
  start += {'\1', '\0', static_cast<char>(header.size() % 256), static_cast<char>(header.size() / 256)};
  return start + header;
}

}  // namespace

bool is_npy(std::string_view bytes) { return bytes.starts_with(magic); }

Tensor decode_npy(std::string_view bytes) {
  const NpyHeader header = decode_npy_header(bytes, bytes.size());
  return decode_npy_data(header, bytes.substr(header.data_offset));
}

NpyHeader decode_npy_header(std::string_view bytes, size_t file_bytes) {
  if (!is_npy(bytes)) {
    const std::optional<FileKind> kind = kind_of_file(bytes);
    fail(Code::invalid_input, "this is {}not a .npy array", kind ? fmt::format("{}, ", kind->name) : "");
  }
  if (bytes.size() < 12) fail(Code::invalid_input, "the .npy file is cut off in its header");
  const int version = bytes[6];
  if (version < 1 || version > 3) fail(Code::invalid_input, "version {} of .npy is not known", version);
  const size_t length_bytes = version == 1 ? 2 : 4;
  uint32_t header_size = 0;
  std::memcpy(&header_size, bytes.data() + 8, length_bytes);
  bytes.remove_prefix(8 + length_bytes);
  if (bytes.size() < header_size) fail(Code::invalid_input, "the .npy file is cut off in its header");
  const std::string_view header = bytes.substr(0, header_size);
  const size_t data_offset = 8 + length_bytes + header_size;

  const std::string_view descr = value_of(header, "descr");
  const DType dtype = read_dtype(descr);
  const Shape shape = read_shape(value_of(header, "shape"));
  check_size(dtype, shape, file_bytes - std::min(file_bytes, data_offset));
  return {dtype, shape, read_truth(value_of(header, "fortran_order")), descr[1] == '>', data_offset};
}

Tensor decode_npy_data(const NpyHeader& header, std::string_view data) {
  Tensor tensor = unwrap(Tensor::zeros(header.dtype, header.shape));
  if (data.size() < tensor.bytes()) fail(Code::invalid_input, "the .npy file is cut off");
  char* const values = static_cast<char*>(tensor.data());
  if (header.column_major) {
    copy_from_column_major(data.data(), tensor);
  } else {
    std::copy_n(data.data(), tensor.bytes(), values);
  }
  if (header.big_endian) {
    const size_t size = byte_size(header.dtype);
    for (size_t at = 0, end = tensor.bytes(); at < end; at += size)
      std::reverse(values + at, values + at + size);
  }
  return tensor;
}

std::string encode_npy(const Tensor& tensor) {
  if (code_of(tensor.dtype()).empty()) return encode_npy(unwrap(tensor.to(DType::float32)));
  std::string file = encode_header(tensor.dtype(), tensor.shape());
  if (tensor.bytes() > 0) file.append(static_cast<const char*>(tensor.data()), tensor.bytes());
  return file;
}

bool is_encoded_here(std::string_view start, size_t file_bytes) {
  const Result<NpyHeader> header = guarded({}, [&] { return decode_npy_header(start, file_bytes); });
  return header && start.starts_with(encode_header(header->dtype, header->shape));
}

}  // namespace sprat::data
