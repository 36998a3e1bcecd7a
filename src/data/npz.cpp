// An .npz is a zip archive of .npy files.
#include <memory>

#include "base/failure.h"
#include "data/npy.h"
#include "zip/zip.h"

namespace sprat::data {
namespace {

Result<Tensor> decode_entry(const zip::Entry& entry) {
  // Left untouched, since a damaged entry may claim a thousand times what it holds.
  const std::unique_ptr<char[]> contents(new char[entry.size]);
  if (!zip::unpack(entry, contents.get())) fail(Code::invalid_input, "the zip archive is cut off or damaged");
  return guarded({}, [&] { return decode_npy({contents.get(), saturated_size(entry.size)}); });
}

}  // namespace

bool is_npz(std::string_view bytes) { return zip::is_archive(bytes); }

std::vector<NamedArray> decode_npz(std::string_view bytes) {
  const Result<std::vector<zip::Entry>> entries = zip::list_entries(bytes);
  if (!entries) fail(Code::invalid_input, "{}", entries.error().message);
  std::vector<NamedArray> arrays;
  for (const zip::Entry& entry : *entries) {
    if (!entry.name.ends_with(".npy")) continue;
    arrays.push_back({std::string(entry.name.substr(0, entry.name.size() - 4)), decode_entry(entry)});
  }
  if (arrays.empty()) {
    fail(Code::invalid_input,
         "this zip archive holds no NumPy arrays. If torch.save wrote it, use "
         "np.save(path, tensor.numpy()) instead");
  }
  return arrays;
}

}  // namespace sprat::data
