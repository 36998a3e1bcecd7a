#include "import/ethos_u.h"

#include <map>

#include "base/failure.h"

namespace sprat {
namespace {

constexpr std::string_view what = "the Ethos-U payload";

std::string count_operations(const Bytes& commands) {
  constexpr std::pair<uint32_t, const char*> names[] = {
      {0x002, "convolution"}, {0x003, "depthwise"}, {0x005, "pool"}, {0x006, "elementwise"}, {0x010, "DMA"}};
  std::map<uint32_t, int> counts;
  for (size_t at = 0; at < commands.size(); at += 4) {
    const auto command = commands.read<uint32_t>(at, what);
    const bool has_payload_word = (command >> 14 & 3) == 1;
    if (has_payload_word) {
      at += 4;
    } else {
      ++counts[command & 0x3ff];
    }
  }
  std::string text;
  for (const auto& [opcode, name] : names) {
    if (counts[opcode] != 0) text += fmt::format("{}{} {}", text.empty() ? "" : ", ", counts[opcode], name);
  }
  return text.empty() ? "none" : text;
}

}  // namespace

// Words for the driver, whose low byte is an action, lead up to the NPU's own commands.
void describe_ethos_u_commands(const Bytes& block, decltype(DelegateInfo::details)& details) {
  constexpr uint32_t configure = 1;
  constexpr uint32_t run_commands = 2;
  constexpr uint32_t u85 = 2;
  if (!block.text().starts_with("COP1")) return;
  uint32_t product = u85;
  for (size_t at = 4; at < block.size(); at += 4) {
    const auto word = block.read<uint32_t>(at, what);
    if ((word & 0xff) == configure) {
      const auto configuration = block.read<uint32_t>(at + 4, what);
      product = configuration >> 28;
      constexpr const char* products[] = {"Ethos-U55", "Ethos-U65", "Ethos-U85"};
      details.emplace_back(
          "NPU", fmt::format("{}, {} multiply-adds a cycle", product <= u85 ? products[product] : "unknown",
                             1U << (configuration & 0xf)));
      if (product < u85) details.emplace_back("shared RAM", fmt::format("{} KB", configuration >> 8 & 0xff));
      at += 8;
    } else if ((word & 0xff) == run_commands) {
      const size_t words = word >> 16 | (word >> 8 & 0xff) << 16;
      const Bytes commands = block.slice(at + 4, 4 * words, what);
      details.emplace_back("commands", fmt::format("{} bytes", commands.size()));
      // The U85's opcodes differ.
      if (product < u85) details.emplace_back("operations", count_operations(commands));
      return;
    }
  }
}

}  // namespace sprat
