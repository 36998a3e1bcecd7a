// What to do about a finding, which depends on the tool that made the file.
#pragma once

#include <filesystem>

#include "sprat/measure/finding.h"
#include "sprat/model_info.h"

namespace sprat::measure {

enum class Origin { executorch, sprat, other };

Origin origin_of(const ModelInfo& model);

struct Fix {
  std::string text;
  std::string code;
};

Finding with_fix(Finding finding, Fix fix);

// `text`, and the command that quantizes a float model anew. Without a path, a placeholder stands for it.
Fix quantize_again(std::string text, std::string_view flags = {},
                   const std::filesystem::path& float_model = {});

// Lines of an ExecuTorch export script. The first quantizes every layer, with a scale for each channel.
inline constexpr const char* per_channel_quantizer =
    "quantizer = XNNPACKQuantizer().set_global(get_symmetric_quantization_config(is_per_channel=True))";
inline constexpr const char* dynamic_quantizer =
    "quantizer = XNNPACKQuantizer().set_global(\n"
    "    get_symmetric_quantization_config(is_per_channel=True, is_dynamic=True))";

}  // namespace sprat::measure
