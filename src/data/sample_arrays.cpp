// Cuts arrays into samples along their first axis.
#include <algorithm>
#include <cstring>
#include <map>

#include "base/failure.h"
#include "data/image.h"
#include "data/inputs.h"
#include "data/npy.h"
#include "data/sample_list.h"
#include "data/source.h"

namespace sprat::data {
namespace {

constexpr size_t longest_npy_header = 1 << 16;

struct Array {
  std::string name;  // Of the input that it is for, if it says.
  std::string place;
  Shape shape;
  std::function<Tensor(int64_t first, const Shape& part)> rows;
};

Array in_memory(std::string name, std::string place, const Tensor& whole) {
  return {std::move(name), std::move(place), whole.shape(), [whole](int64_t first, const Shape& part) {
            const Tensor rows = unwrap(Tensor::zeros(whole.dtype(), part));
            const size_t offset =
                byte_size(whole.dtype(), first * whole.shape().product(1, whole.shape().rank()));
            std::memcpy(rows.data(), static_cast<const char*>(whole.data()) + offset, rows.bytes());
            return rows;
          }};
}

void add_arrays(const Source& source, std::vector<Array>& arrays, const Log& log) {
  const std::string& path = source.place;
  if (const Tensor* whole = std::get_if<Tensor>(&source.content))
    return arrays.push_back(in_memory(source.name, path, *whole));
  const std::string start = read_bytes(source, 0, longest_npy_header);
  at_place(path, [&] {
    if (is_archive(source, start)) {
      for (const NamedArray& array : read_archive(source, read_bytes(source))) {
        const std::string& name = source.name.empty() ? array.name : source.name;
        if (array.tensor) {
          arrays.push_back(in_memory(name, path, *array.tensor));
        } else {
          log.warn(fmt::format("{}: '{}' is left out: {}", path, array.name, array.tensor.error().message));
        }
      }
      return;
    }
    if (!is_npy(start)) {
      if (!is_image(start)) refuse_known_kind(start);
      fail(Code::invalid_input, "this is not a folder, a .npy or an .npz. Put photos in a folder");
    }
    const NpyHeader header = decode_npy_header(start, size_of(source));
    if (header.column_major)
      return arrays.push_back(in_memory(source.name, path, decode_npy(read_bytes(source))));
    arrays.push_back({source.name, path, header.shape, [header, source](int64_t first, const Shape& part) {
                        NpyHeader own = header;
                        own.shape = part;
                        const size_t offset =
                            byte_size(own.dtype, first * header.shape.product(1, header.shape.rank()));
                        return decode_npy_data(own, read_bytes(source, header.data_offset + offset,
                                                               byte_size(own.dtype, part.elements())));
                      }});
  });
}

// By their names if those fit, and otherwise in order.
std::vector<Array> by_input(std::vector<Array> arrays, const std::vector<TensorInfo>& inputs) {
  const auto position = [&](const Array& array) { return position_of(array.name, inputs, "input"); };
  if (static_cast<size_t>(std::ranges::count_if(
          arrays, [&](const Array& array) { return position(array).has_value(); })) == inputs.size()) {
    std::erase_if(arrays, [&](const Array& array) { return !position(array); });
    std::ranges::sort(arrays, {}, position);
  } else {
    std::map<std::string, std::vector<std::string>> names_by_file;
    for (const Array& array : arrays) names_by_file[array.place].push_back(array.name);
    for (const auto& file : names_by_file)
      at_place(file.first, [&] { check_unnamed(file.second, inputs, "input"); });
  }
  if (arrays.size() != inputs.size())
    fail(Code::invalid_input, "the model has {} inputs, and there are {} arrays of samples", inputs.size(),
         arrays.size());
  for (size_t i = 0; i < arrays.size(); ++i) {
    if (position(arrays[i]).value_or(i) != i)
      fail(Code::invalid_input, "name either all of the inputs or none");
  }
  return arrays;
}

}  // namespace

SampleList list_arrays(const std::vector<Source>& sources, const measure::Subject& subject, const Log& log) {
  const std::vector<TensorInfo>& inputs = subject.method().inputs;
  std::vector<Array> arrays;
  for (const Source& source : sources) add_arrays(source, arrays, log);
  arrays = by_input(std::move(arrays), inputs);
  const std::vector<Shape> shapes = unwrap(measure::input_shapes(subject));
  std::vector<Shape> parts;
  std::vector<int64_t> rows_each;
  int64_t count = 0;
  for (size_t i = 0; i < arrays.size(); ++i) {
    const Shape& whole = arrays[i].shape;
    if (whole.rank() == 0)
      fail(Code::invalid_input, "{}: the array has no first axis to hold samples", arrays[i].place);
    // Either each row is a whole input, or the rows are those of its batch.
    const bool whole_inputs =
        whole.rank() == shapes[i].rank() + 1 && !(inputs[i].undeclared() && shapes[i][0] < 0);
    const bool is_fixed = !inputs[i].dynamic || !subject.options().shapes.empty();
    const bool fixed_batch = is_fixed && whole.rank() == shapes[i].rank();
    rows_each.push_back(fixed_batch ? std::max<int64_t>(shapes[i][0], 1) : 1);
    parts.push_back(whole_inputs ? Shape(std::span(whole.begin() + 1, whole.end())) : whole);
    if (!whole_inputs) parts[i][0] = rows_each[i];
    if (i > 0 && whole[0] / rows_each[i] != count)
      fail(Code::invalid_input, "{}: it holds {} samples, and {} holds {}", arrays[i].place,
           whole[0] / rows_each[i], arrays[0].place, count);
    count = whole[0] / rows_each[i];
    if (count == 0)
      fail(Code::invalid_input, "{}: an array of shape {} holds no whole sample", arrays[i].place,
           to_string(whole));
  }
  return {static_cast<size_t>(count), [arrays, parts, rows_each, &inputs](size_t index) {
            Sample sample;
            for (size_t i = 0; i < arrays.size(); ++i) {
              const Tensor rows = at_place(arrays[i].place, [&] {
                return arrays[i].rows(static_cast<int64_t>(index) * rows_each[i], parts[i]);
              });
              sample.push_back({inputs[i].name, arrays[i].place, rows});
            }
            return sample;
          }};
}

}  // namespace sprat::data
