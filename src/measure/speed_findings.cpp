#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "measure/findings.h"
#include "measure/graph_facts.h"
#include "measure/text.h"

namespace sprat::measure {
namespace {

// The share of a run from which each fault is worth a user's attention.
constexpr double island_share = 0.10;
constexpr double conversion_share = 0.25;
constexpr double declined_share = 0.10;
constexpr double memory_share = 0.33;

// In the words of PyTorch and ONNX, where the graph has its own.
std::string usual_name(const NodeInfo& node) {
  static const std::map<std::string, const char*> names = {{"conv", "convolution"},
                                                           {"suppress", "non-maximum suppression"},
                                                           {"iota", "arange"},
                                                           {"rotary", "rotary embedding"},
                                                           {"choose_quant", "dynamic quantization"},
                                                           {"dynamic_round", "dynamic quantization"},
                                                           {"quantize_axis", "quantization"},
                                                           {"dequantize_axis", "dequantization"},
                                                           {"max_pool_indices", "max_pool"}};
  const auto found = names.find(node.op);
  return found == names.end() ? operation_name(node) : found->second;
}

// Some nodes of a profile, the slowest first.
class Culprits {
 public:
  template <class Test>
  Culprits(const Profile& profile, Test test) : profile_(profile) {
    for (size_t id = 0; id < profile.node_ms.size(); ++id) {
      if (!test(id, profile.plan.optimized.nodes[id])) continue;
      ids_.push_back(id);
      ms_ += profile.node_ms[id];
    }
    std::stable_sort(ids_.begin(), ids_.end(),
                     [&](size_t a, size_t b) { return profile.node_ms[a] > profile.node_ms[b]; });
  }

  double ms() const { return ms_; }
  double share() const { return ms_ == 0 ? 0 : ms_ / profile_.steps_ms(); }
  const NodeInfo& slowest() const { return profile_.plan.optimized.nodes[ids_[0]]; }

  template <class Name>
  std::vector<std::string> distinct(Name name_of_node) const {
    std::vector<std::string> names;
    for (const size_t id : ids_) {
      std::string name = name_of_node(profile_.plan.optimized.nodes[id]);
      if (std::find(names.begin(), names.end(), name) == names.end()) names.push_back(std::move(name));
    }
    return names;
  }
  std::vector<std::string> layers() const {
    return distinct([](const NodeInfo& node) { return node.name; });
  }

 private:
  const Profile& profile_;
  std::vector<size_t> ids_;
  double ms_ = 0;
};

Fix fix_for_island(const NodeInfo& slowest, Origin origin) {
  constexpr std::string_view known_to_xnnpack[] = {"add",      "avg_pool", "clamp",    "concat",
                                                   "max_pool", "mean",     "multiply", "pad"};
  const std::string name = usual_name(slowest);
  if (origin == Origin::executorch && has_weights(slowest)) {
    return {
        "The quantizer was not applied to these layers. Unless their accuracy needs float, apply it to the "
        "whole model:",
        per_channel_quantizer};
  }
  if (origin == Origin::executorch && std::ranges::count(known_to_xnnpack, name) == 0) {
    return {
        fmt::format(
            "XNNPACKQuantizer has no int8 form of {}. In a convolutional network, use operators that it has, "
            "such as BatchNorm2d and ReLU. In a network of linear layers, leave the activations in float and "
            "quantize dynamically:",
            name),
        dynamic_quantizer};
  }
  return quantize_again(
      "The quantizer left these in float. `sprat quantize` chooses what stays float by its accuracy and its "
      "time. For a "
      "network of linear layers, add --dynamic:");
}

std::optional<Finding> find_float_islands(const Profile& profile, const std::vector<Role>& roles,
                                          Origin origin) {
  // What `sprat quantize` leaves in float, it leaves so for accuracy or for speed.
  if (origin == Origin::sprat) return {};
  const Culprits work(profile, [&](size_t id, const NodeInfo& node) {
    return roles[id] == Role::island && !moves_values(node);
  });
  const Culprits all(profile, [&](size_t id, const NodeInfo&) {
    return roles[id] == Role::island || roles[id] == Role::crossing;
  });
  if (all.share() < island_share || work.ms() == 0) return {};
  const std::string operations = join_some(work.distinct(usual_name), 4);
  const Finding finding = {
      .id = "float_island",
      .title = fmt::format("{:.0f}% of the time goes on float work inside an int8 model", 100 * all.share()),
      .detail = fmt::format("These run in float: {}. They take {:.0f}% of the time, and converting to float "
                            "and back takes {:.0f}%.",
                            operations, 100 * work.share(), 100 * (all.share() - work.share())),
      .layers = work.layers(),
      .cost = all.ms()};
  return with_fix(finding, fix_for_island(work.slowest(), origin));
}

std::optional<Finding> find_costly_boundary(const Profile& profile, const std::vector<Role>& roles,
                                            Origin origin) {
  const Culprits conversions(profile,
                             [&](size_t id, const NodeInfo&) { return roles[id] == Role::boundary; });
  // In a model of microseconds, any step is a large share.
  constexpr int64_t fewest_elements = 1 << 16;
  if (conversions.share() < conversion_share || conversions.slowest().shape.elements() < fewest_elements)
    return {};
  const auto float_positions = [&](const std::vector<int>& nodes) {
    std::vector<std::string> positions;
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (is_float(profile.plan.optimized.nodes[nodes[i]].dtype)) positions.push_back(std::to_string(i));
    }
    return join(positions);
  };
  const Finding finding = {
      .id = "io_conversion",
      .title =
          fmt::format("{:.0f}% of the time goes on converting inputs and outputs", 100 * conversions.share()),
      .detail = "The model computes in int8 but takes and gives floats, which are four times the bytes.",
      .layers = conversions.layers(),
      .cost = conversions.ms()};
  const std::string advice =
      "If the app can supply and use int8, as with camera frames and masks, make the inputs and outputs int8";
  if (origin != Origin::executorch) return with_fix(finding, quantize_again(advice + ":", "--int8-io"));
  return with_fix(
      finding,
      {advice + " before lowering to XNNPACK. `sprat inspect` then shows their scales.",
       fmt::format("edge = edge.transform([QuantizeInputs(edge, [{}]), QuantizeOutputs(edge, [{}])])",
                   float_positions(profile.plan.optimized.inputs),
                   float_positions(profile.plan.optimized.outputs))});
}

// What it means to a user that a pass declined.
struct Remedy {
  std::string_view pass;
  bool costs_readers;  // The price is paid by the weightless work behind the layer, not by the layer.
  const char* subject;
  const char* fix;
  const char* code = "";                 // For an ExecuTorch export script.
  const char* quantize_flags = nullptr;  // If `sprat quantize` is the fix for other files.
};

constexpr Remedy remedies[] = {
    {"fold_clamps", true, "activations that could not be fused into their layers",
     "A ReLU is free when nothing else reads the layer's result. If the design allows, let the other readers "
     "take the activation's output too.",
     "y = torch.relu(self.layer(x))"},
    {"fold_into_layers", true, "scaling and shifting that could not be folded into the weights",
     "Apply the batch norm or the constant to the layer's only result, and fold it into the weights before "
     "quantizing, as with torch.nn.utils.fuse_conv_bn_eval."},
    {"make_tables", false, "functions of int8 values that are computed in float",
     "Use an activation that runs on int8, such as Sigmoid, Tanh, SiLU, GELU or Hardswish."},
    {"use_integers", false, "quantized layers that could not run on integers",
     "Quantize weights and activations alike, with one quantizer for the whole model:", per_channel_quantizer,
     ""},
    {"use_dynamic_layers", false, "dynamically quantized layers that could not run on integers",
     "Quantize the weights symmetrically, with a scale for each channel:", dynamic_quantizer, "--dynamic"},
};

std::optional<Finding> find_declined(const Profile& profile, const Remedy& remedy, Origin origin) {
  if (remedy.pass == "use_integers" && origin == Origin::sprat) return {};  // As for float islands.
  std::map<std::string, std::string> reasons;
  for (const Declined& declined : profile.plan.declined) {
    if (declined.pass == remedy.pass) reasons.emplace(declined.layer, declined.reason);
  }
  const std::vector<NodeInfo>& nodes = profile.plan.optimized.nodes;
  const auto declined_at = [&](const NodeInfo& node) {
    // A layer may multiply integers and have been declined only its bias.
    if (!remedy.costs_readers) return node.weight_scales > 0 ? reasons.end() : reasons.find(node.name);
    const std::string operation = operation_name(node);
    const bool with_constant =
        node.op == "binary" && (nodes[node.inputs[0]].constant || nodes[node.inputs[1]].constant);
    if (remedy.pass == "fold_clamps" ? operation != "clamp" : !with_constant) return reasons.end();
    return reasons.find(nodes[node.inputs[nodes[node.inputs[0]].constant ? 1 : 0]].name);
  };
  const Culprits unfused(profile, [&](size_t, const NodeInfo& node) {
    return !node.constant && declined_at(node) != reasons.end();
  });
  if (unfused.share() < declined_share) return {};
  const auto worst = declined_at(unfused.slowest());
  const Finding finding = {
      .id = "fusion_declined",
      .title = fmt::format("{:.0f}% of the time goes on {}", 100 * unfused.share(), remedy.subject),
      .detail = fmt::format("The costliest is at {}: {}.", worst->first, worst->second),
      .layers = unfused.layers(),
      .cost = unfused.ms()};
  if (origin == Origin::executorch) return with_fix(finding, {remedy.fix, remedy.code});
  return with_fix(finding, remedy.quantize_flags != nullptr
                               ? quantize_again(remedy.fix, remedy.quantize_flags)
                               : Fix{remedy.fix});
}

// A layer that uses each weight once or twice, and whose weights do not fit a core's cache, runs at the speed
// of memory whatever its kernel.
std::optional<Finding> find_memory_bound(const Profile& profile, Origin origin) {
  const auto weight_bytes = [](const NodeInfo& node) {
    return static_cast<size_t>(node.weight_shape.elements()) * (node.weight_scales > 0 ? 1 : sizeof(float));
  };
  const Culprits starved(profile, [&](size_t, const NodeInfo& node) {
    return has_weights(node) && node.macs <= 2 * node.weight_shape.elements() &&
           weight_bytes(node) > this_cpu().l2_bytes;
  });
  if (starved.share() < memory_share) return {};
  const NodeInfo& worst = starved.slowest();
  return Finding{
      .id = "memory_bound",
      .title =
          fmt::format("{:.0f}% of the time goes on waiting for weights from memory", 100 * starved.share()),
      .detail = fmt::format("{} reads {} of weights, more than a core's {} cache, and uses each only once or "
                            "twice. Faster arithmetic and more threads gain little here.",
                            worst.name, format_bytes(weight_bytes(worst)), format_bytes(this_cpu().l2_bytes)),
      .layers = starved.layers(),
      .cost = starved.ms(),
      .fix = fmt::format("Read fewer bytes for each result: {}, or run several samples in one call.",
                         worst.weight_scales > 0 ? "make the layer smaller" : "quantize the layer"),
      .fix_code = origin == Origin::executorch
                      ? "example_inputs = tuple(torch.cat([x] * 8) for x in example_inputs)"
                      : ""};
}

std::optional<Finding> find_missing_dot_product(const Profile& profile) {
  const Isa used = profile.setup.isa, best = this_cpu().isas.back();
  const Culprits layers(
      profile, [](size_t, const NodeInfo& node) { return has_weights(node) && node.weight_scales > 0; });
  if (has_int8_dot_product(used) || layers.share() < 0.5) return {};
#ifdef __wasm__
  return Finding{.id = "no_int8_dot_product",
                 .title = "WebAssembly has no int8 dot product here",
                 .detail = "So int8 saves memory, but less time than in an app, where the CPU may have one.",
                 .cost = layers.ms() / 2,
                 .fix = "For an app's times, measure with the sprat command on the device."};
#endif
  const bool by_choice = has_int8_dot_product(best);
  return Finding{
      .id = "no_int8_dot_product",
      .title = by_choice ? fmt::format("{} has no int8 dot product", name_of(used))
                         : "This CPU has no int8 dot product",
      .detail =
          "With VNNI or Arm's dotprod, an int8 instruction does four times the multiply-adds of a float "
          "one. Without, it does twice as many at most, so int8 saves memory but less time.",
      .cost = layers.ms() / 2,
      .fix = by_choice
                 ? fmt::format("This CPU has one: leave out --isa, or give --isa {}.", name_of(best))
                 : "Measure on the device that will run the model. Arm cores have the instruction from "
                   "Cortex-A55 and A75 on, Intel's from Cascade Lake and Alder Lake, and AMD's from Zen 4."};
}

}  // namespace

std::vector<Finding> find_speed_faults(const Profile& profile, Origin origin) {
  const std::vector<Role> roles = roles_of(profile.plan.optimized);
  std::vector<Finding> findings;
  for (const auto& finding :
       {find_float_islands(profile, roles, origin), find_costly_boundary(profile, roles, origin),
        find_memory_bound(profile, origin), find_missing_dot_product(profile)}) {
    if (finding) findings.push_back(*finding);
  }
  for (const Remedy& remedy : remedies) {
    if (auto finding = find_declined(profile, remedy, origin)) findings.push_back(std::move(*finding));
  }
  return findings;
}

}  // namespace sprat::measure
