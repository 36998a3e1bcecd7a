// An Ethos-U payload is a list of named blocks. One holds machine code for the NPU; the graph, the layers'
// names and the scales are gone.
#include "import/ethos_u.h"

#include "base/checked.h"
#include "import/pte/backends.h"

namespace sprat::pte {
namespace {

constexpr std::string_view what = "the Ethos-U payload";

// A descriptor is a shape of 4 or 6 dimensions, the element size, the offset and the region.
void describe_tensors(const Bytes& block, std::string_view side, Details& details) {
  const auto count = block.read<uint32_t>(0, what);
  if (count == 0) return;
  const size_t size = (block.size() - 4) / count;
  require(size == 28 || size == 36, "a tensor's descriptor has {} bytes, not 28 or 36", size);
  constexpr size_t most_shown = 64;
  for (size_t i = 0; i < std::min<size_t>(count, most_shown); ++i) {
    const auto field = [&](size_t index) { return block.read<int32_t>(4 + i * size + 4 * index, what); };
    const size_t rank = size / 4 - 3;
    Shape shape;
    for (size_t axis = 0; axis < rank; ++axis) {
      if (field(axis) != 0) shape.push_back(field(axis));
    }
    details.emplace_back(
        fmt::format("NPU {} {}", side, i),
        fmt::format("{} of {}-byte elements, at scratch offset {}", shape, field(rank), field(rank + 1)));
  }
}

}  // namespace

void describe_ethos_u(const Bytes& payload, Details& details) {
  constexpr size_t header_size = 32;
  constexpr int most_blocks = 32;
  size_t at = 0;
  for (int blocks = 0; blocks < most_blocks && at < payload.size(); ++blocks) {
    const Bytes header = payload.slice(at, header_size, what);
    const std::string_view name = header.text().substr(0, std::min<size_t>(header.text().find('\0'), 16));
    const Bytes block = payload.slice(at + header_size, header.read<uint32_t>(16, what), what);
    const bool external = header.read<uint8_t>(20, what) != 0;
    at += header_size + static_cast<size_t>(round_up(static_cast<int64_t>(block.size()), 16));
    if (name == "vela_end_stream") return;
    if (external) {
      details.emplace_back(printable(name), "kept outside the payload");
    } else if (name == "cmd_data") {
      describe_ethos_u_commands(block, details);
    } else if (name == "weight_data") {
      details.emplace_back("weights", fmt::format("{} bytes", block.size()));
    } else if (name == "scratch_size" || name == "scratch_data") {
      const size_t bytes = name == "scratch_size" ? block.read<uint32_t>(0, what) : block.size();
      details.emplace_back("scratch memory", fmt::format("{} bytes", bytes));
    } else if (name == "inputs" || name == "outputs") {
      describe_tensors(block, name.substr(0, name.size() - 1), details);
    }
  }
}

}  // namespace sprat::pte
