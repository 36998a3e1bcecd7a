#include "import/torchscript/archive.h"

#include <algorithm>
#include <charconv>

#include "base/failure.h"
#include "zip/zip.h"

namespace sprat::torchscript {
namespace {

// Its syntax tree takes some tens of times as much.
constexpr uint64_t most_code_bytes = 16 << 20;

std::string_view below_top_folder(std::string_view name) { return name.substr(name.find('/') + 1); }

bool is_code(std::string_view name) { return name.starts_with("code/") && name.ends_with(".py"); }

void require_torchscript(const std::vector<zip::Entry>& entries) {
  const auto has = [&](std::string_view ending) {
    return std::ranges::any_of(entries,
                               [&](const zip::Entry& entry) { return entry.name.ends_with(ending); });
  };
  constexpr Code code = Code::unknown_format;
  if (has("/data.pkl") && has("/constants.pkl")) return;
  if (has("/data.pkl")) {
    fail(
        code,
        "this is a torch.save checkpoint, which holds weights and no program. Load it into its model in "
        "Python, and save that with torch.jit.trace(model.eval(), example).save(\"traced.pt\"), or export it "
        "to .pte or ONNX");
  }
  if (has("/archive_format") || has("serialized_exported_program.json")) {
    fail(code,
         "this is a .pt2 archive from torch.export. Lower it to .pte with ExecuTorch's "
         "to_edge_transform_and_lower, or give it to torch.onnx.export");
  }
  if (has("/model.json")) {
    fail(Code::unsupported,
         "this is a TorchScript file from PyTorch 1.2 or older. Load it with torch.jit.load and save it "
         "again");
  }
  if (has(".npy"))
    fail(code, "this is a NumPy archive, not a model. Give the model first, and this as its input");
  fail(code, "this is a zip archive, and no TorchScript file. If a model is inside, unpack it first");
}

Bytes contents_of(const zip::Entry& entry, const Bytes& file) {
  const Buffer unpacked(entry.deflated ? saturated_size(entry.size) : 0);
  require(
      entry.deflated ? zip::unpack(entry, unpacked.as<char>()) : zip::is_intact(entry, entry.stored),
      "the zip archive is damaged: '{}' does not have its size or its checksum. Copy or download it again",
      printable(entry.name));
  if (entry.deflated) return unpacked;
  return file.slice(static_cast<uint64_t>(entry.stored.data() - file.text().data()), entry.size, "an entry");
}

// `code/__torch__/torch/nn/functional.py` gives `__torch__.torch.nn.functional`.
std::string qualifier_of(std::string_view name) {
  std::string qualifier(name.substr(5, name.size() - 8));
  std::ranges::replace(qualifier, '/', '.');
  return qualifier;
}

}  // namespace

Archive::Archive(const ImportRequest& request) {
  std::vector<zip::Entry> listed = unwrap(zip::list_entries(request.file.text()));
  require_torchscript(listed);
  std::erase_if(listed, [](const zip::Entry& entry) {
    return entry.name.ends_with(".debug_pkl") || below_top_folder(entry.name).starts_with("extra/");
  });
  uint64_t inflated_bytes = 0;
  uint64_t code_bytes = 0;
  for (const zip::Entry& entry : listed) {
    inflated_bytes += entry.deflated ? entry.size : 0;
    code_bytes += is_code(below_top_folder(entry.name)) ? entry.size : 0;
  }
  if (inflated_bytes > request.limits.max_bytes || code_bytes > most_code_bytes) {
    fail(Code::limit_exceeded,
         "the archive unpacks to {} bytes with {} of code, and the limits are {} and {}", inflated_bytes,
         code_bytes, request.limits.max_bytes, most_code_bytes);
  }

  for (const zip::Entry& entry : listed) {
    const std::string_view name = below_top_folder(entry.name);
    const Bytes contents = contents_of(entry, request.file);
    if (is_code(name)) {
      at_place(printable(name),
               [&] { parse(contents.text(), qualifier_of(name), request.limits, definitions); });
    } else {
      require(entries_.emplace(name, contents).second, "the archive holds '{}' twice", printable(name));
    }
  }
  if (const Bytes* order = find("byteorder"); order != nullptr && order->text() != "little")
    fail(Code::unsupported, "the file was saved on a big-endian machine");
  const std::string_view digits =
      entry(find(".data/version") != nullptr ? ".data/version" : "version").text();
  std::from_chars(digits.data(), digits.data() + digits.size(), version);
}

const Bytes* Archive::find(std::string_view name) const {
  const auto found = entries_.find(name);
  return found == entries_.end() ? nullptr : &found->second;
}

const Bytes& Archive::entry(std::string_view name) const {
  const Bytes* found = find(name);
  require(found != nullptr, "the archive lacks '{}'", printable(name));
  return *found;
}

}  // namespace sprat::torchscript
