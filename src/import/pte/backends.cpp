#include "import/pte/backends.h"

#include <algorithm>

#include "base/failure.h"
#include "import/pte/xnnpack.h"

namespace sprat::pte {
namespace {

constexpr std::string_view ethos_u = "an Arm Ethos-U NPU";

// What each backend's payload runs on.
constexpr std::pair<std::string_view, std::string_view> hardware[] = {
    {"EthosUBackend", ethos_u},
    {"ArmBackend", ethos_u},
    {"VgfBackend", "an Arm GPU with Vulkan's machine learning extensions"},
    {"TOSABackend", "a TOSA compiler or simulator"},
    {"QnnBackend", "a Qualcomm NPU"},
    {"CoreMLBackend", "Apple's Core ML"},
    {"MPSBackend", "an Apple GPU"},
    {"MetalBackend", "an Apple GPU"},
    {"MLXBackend", "Apple's MLX"},
    {"VulkanBackend", "a GPU with Vulkan"},
    {"CudaBackend", "an NVIDIA GPU"},
    {"NeuropilotBackend", "a MediaTek NPU"},
    {"NeutronBackend", "an NXP Neutron NPU"},
    {"EnnBackend", "a Samsung Exynos NPU"},
    {"OpenvinoBackend", "Intel's OpenVINO"},
};

std::string_view hardware_of(std::string_view backend) {
  for (const auto& [name, device] : hardware) {
    if (name == backend) return device;
  }
  return "another runtime";
}

bool is_readable(std::string_view text) {
  return !text.empty() &&
         std::ranges::all_of(text, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

}  // namespace

DelegateInfo describe_delegate(const Delegate& delegate) {
  DelegateInfo info = {delegate.backend, delegate.payload.size()};
  // Its nodes count among the method's operators.
  if (delegate.xnnpack) return info;
  info.details.emplace_back("runs on", hardware_of(delegate.backend));
  constexpr size_t longest_spec = 1024;
  for (const auto& [key, value] : delegate.specs) {
    const std::string_view text = value.text().substr(0, longest_spec);
    if (is_readable(text)) info.details.emplace_back(printable(key), text);
  }
  if (hardware_of(delegate.backend) == ethos_u) {
    // The rest of the file is worth showing even so.
    const Result<void> read = guarded("", [&] { describe_ethos_u(delegate.payload, info.details); });
    if (!read) info.details.emplace_back("unreadable", read.error().message);
  }
  return info;
}

std::string explain_backend(const std::string& backend) {
  return fmt::format(
      "it was compiled for {} ({}), and sprat runs on the CPU. Export the model again with "
      "XnnpackPartitioner, or "
      "with no partitioner",
      hardware_of(backend), printable(backend));
}

}  // namespace sprat::pte
