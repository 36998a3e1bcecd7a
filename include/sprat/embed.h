// Turns a model into sources for firmware: a C header, and C++ that needs no heap, exceptions or operating
// system.
#pragma once

#include "sprat/model.h"

namespace sprat {

// Decides the kernels and the layout of their weights. The sources for any core also compile for any other,
// and for a host, where they take plain C++ paths and give the same results.
enum class Core { generic, cortex_m4, cortex_m55 };

// "generic", "cortex-m4" or "cortex-m55".
const char* name_of(Core core);
std::optional<Core> parse_core(std::string_view name);

struct EmbedOptions {
  Core core = Core::generic;
  std::string name;  // Starts every C name. By default it is made from the model's file name.
  std::string method;
  std::vector<Shape> input_shapes;  // One for each input; by default the model's, or its upper bounds.
  std::optional<size_t> max_ram;    // The arena's limit. The fastest plan within it is taken.
  // Takes and gives the codes themselves where the model only quantizes an input or dequantizes an output.
  bool int8_io = false;
  // Only shapes, scales and helpers. The model need not be one that sprat can run.
  bool header_only = false;
};

struct SourceFile {
  std::string name;  // With no folder.
  std::string text;  // Its first line holds `generated_mark`.
};

inline constexpr std::string_view generated_mark = "Written by sprat embed.";

struct FirmwareTensor : TensorInfo {
  size_t offset = 0;  // In the arena.
};

struct Firmware {
  std::string name;
  std::vector<SourceFile> files;  // The header first.
  std::vector<FirmwareTensor> inputs;
  std::vector<FirmwareTensor> outputs;
  size_t arena_bytes = 0;        // All RAM but the stack: inputs, outputs, state and working memory.
  size_t least_arena_bytes = 0;  // The smallest `max_ram` that the planner can meet.
  size_t constant_bytes = 0;     // Weights and the kernels' parameters.
  size_t steps = 0;
  std::vector<std::string> kernels;
  std::vector<std::string> warnings;
};

// Fails with Code::unsupported, listing every layer that has no kernel for firmware, or if a shape or a
// branch depends on data; and with Code::limit_exceeded, naming the layer, if `max_ram` cannot be met.
Result<Firmware> embed(const Model& model, const EmbedOptions& options = {});

}  // namespace sprat
