#include "json.h"

#include <nlohmann/json.hpp>

namespace sprat::cli {
namespace {

using Json = nlohmann::ordered_json;

std::string dump(const Json& json) { return json.dump(2, ' ', true, Json::error_handler_t::replace) + "\n"; }

Json error_json(const Error& error) { return {{"code", name_of(error.code)}, {"message", error.message}}; }

// Integers are written as such, with every digit.
Json number_json(Exact number, DType dtype) {
  if (is_float(dtype) || !data::is_integer(number)) return number.nearest;
  return number.nearest < 0 ? Json(number.as<int64_t>()) : Json(number.as<uint64_t>());
}

void add_ranking(Json& json, const data::Ranking& ranking, DType dtype) {
  json["activation"] = name_of(ranking.activation);
  json["applied"] = name_of(ranking.applied);
  for (const data::RankedClass& ranked : ranking.top) {
    json["top"].push_back({{"index", ranked.index},
                           {"label", ranked.label},
                           {"score", number_json(ranked.score, dtype)},
                           {"probability", ranked.probability ? Json(*ranked.probability) : Json()}});
  }
}

Json output_json(const OutputReport& output) {
  const Shape& shape = output.values.shape();
  const DType dtype = output.values.dtype();
  const Summary summary = summarize(output.values);
  Json json = {{"name", output.info.name},
               {"dtype", name_of(dtype)},
               {"shape", std::vector<int64_t>(shape.begin(), shape.end())},
               {"min", number_json(summary.min, dtype)},
               {"max", number_json(summary.max, dtype)},
               {"mean", summary.mean},
               {"argmax", summary.argmax},
               {"not_finite", summary.not_finite}};
  if (std::ssize(summary.first) == shape.elements()) {
    json["values"] = Json::array();
    for (const Exact value : summary.first) json["values"].push_back(number_json(value, dtype));
  }
  if (output.ranking) add_ranking(json, *output.ranking, dtype);
  if (const auto& check = output.check) {
    constexpr const char* units[] = {"steps", "relative", "absolute"};
    json["expect"] = {{"passed", check->passed()},
                      {"error", static_cast<double>(check->error)},
                      {"index", check->index},
                      {"tolerance", check->tolerance},
                      {"unit", units[static_cast<size_t>(check->unit)]}};
  }
  return json;
}

Json run_json(const RunReport& run) {
  Json outputs = Json::array();
  for (const OutputReport& output : run) outputs.push_back(output_json(output));
  return {{"outputs", outputs}};
}

Json tensor_json(const TensorInfo& tensor) {
  Json json = {{"name", tensor.name},
               {"dtype", name_of(tensor.dtype)},
               {"shape", std::vector<int64_t>(tensor.shape.begin(), tensor.shape.end())}};
  if (const auto& codes = tensor.quantization) {
    json["scale"] = codes->scale;
    json["zero_point"] = codes->zero_point;
    json["quant_min"] = codes->quant_min;
    json["quant_max"] = codes->quant_max;
  }
  return json;
}

Json firmware_tensors_json(const std::vector<FirmwareTensor>& tensors, bool placed) {
  Json list = Json::array();
  for (const FirmwareTensor& tensor : tensors) {
    list.push_back(tensor_json(tensor));
    if (placed) list.back()["offset"] = tensor.offset;
  }
  return list;
}

Json file_json(const ModelFile& file) {
  const auto tensors_json = [](const std::vector<TensorInfo>& tensors, const std::vector<Shape>& orders) {
    Json list = Json::array();
    for (size_t i = 0; i < tensors.size(); ++i) {
      list.push_back(tensor_json(tensors[i]));
      if (i >= orders.size() || orders[i].rank() == 0) continue;
      list.back()["layout"] = "NHWC";
      list.back()["source_axes"] = std::vector<int64_t>(orders[i].begin(), orders[i].end());
    }
    return list;
  };
  Json json = {{"format", file.format == Format::onnx  ? "onnx"
                          : file.format == Format::pte ? "pte"
                                                       : "tflite"},
               {"file_bytes", file.bytes.size()},
               {"inputs", tensors_json(file.inputs, file.input_orders)},
               {"outputs", tensors_json(file.outputs, file.output_orders)},
               {"warnings", file.warnings}};
  return json;
}

}  // namespace

std::string to_json(const Error& error) { return dump({{"error", error_json(error)}}); }

std::string to_json(const std::vector<RunReport>& runs, const std::optional<Error>& error) {
  Json json = run_json(runs.front());
  if (runs.size() > 1) {
    for (const RunReport& run : runs) json["test_cases"].push_back(run_json(run));
  }
  if (error) json["error"] = error_json(*error);
  return dump(json);
}

std::string to_json(const std::vector<Conversion>& conversions) {
  Json json = Json::array();
  for (const Conversion& each : conversions) {
    json.push_back({{"name", each.tensor}, {"code", each.code}, {"real", each.real}});
  }
  return dump({{"conversions", json}});
}

std::string to_json(const Firmware& firmware) {
  const bool planned = firmware.arena_bytes != 0;
  Json json = {{"name", firmware.name},
               {"inputs", firmware_tensors_json(firmware.inputs, planned)},
               {"outputs", firmware_tensors_json(firmware.outputs, planned)},
               {"warnings", firmware.warnings}};
  for (const SourceFile& file : firmware.files) json["files"].push_back(file.name);
  if (planned) {
    json["arena_bytes"] = firmware.arena_bytes;
    json["least_arena_bytes"] = firmware.least_arena_bytes;
    json["constant_bytes"] = firmware.constant_bytes;
    json["steps"] = firmware.steps;
    json["kernels"] = firmware.kernels;
  }
  return dump(json);
}

std::string to_json(const ModelFile& file) { return dump(file_json(file)); }

std::string to_json(const QuantizedModel& result, const ModelInfo& source) {
  Json json = file_json(result.file);
  json["source_bytes"] = source.file_bytes;
  const auto known = [](const std::optional<double>& value) { return value ? Json(*value) : Json(); };
  json["speedup"] = known(result.speedup);
  json["speedup_interval"] = result.speedup ? Json(result.speedup_interval) : Json();
  json["float_ms"] = result.float_ms;
  json["int8_ms"] = result.int8_ms;
  json["top1_agreement"] = known(result.top1_agreement);
  json["top1_agreement_interval"] = result.top1_agreement ? Json(result.top1_agreement_interval) : Json();
  json["expected_agreement"] = known(result.expected_agreement);
  json["snr_db"] = known(result.snr_db);
  json["min_agreement"] = known(result.min_agreement);
  json["min_snr_db"] = known(result.min_snr_db);
  json["calibration_samples"] = result.calibration_samples;
  json["held_out_samples"] = result.held_out_samples;
  json["int8_layers"] = result.int8_layers;
  json["equalized_layers"] = result.equalized_layers;
  for (const auto& [prefix, likeness] :
       {std::pair("", result.likeness), std::pair("min_", result.min_likeness)}) {
    json[std::string(prefix) + "cosine"] = known(likeness.cosine);
    json[std::string(prefix) + "overlap"] = known(likeness.overlap);
    json[std::string(prefix) + "matched_boxes"] = known(likeness.matched_boxes);
  }
  const std::optional<Top1Accuracy>& top1 = result.top1_accuracy;
  json["top1_accuracy"] =
      top1 ? Json{{"inputs", top1->inputs}, {"reference", top1->reference}, {"candidate", top1->candidate}}
           : Json();
  json["int4_layers"] = result.int4_layers;
  json["int8_tables"] = result.int8_tables;
  json["int8_recurrent_layers"] = result.int8_recurrent_layers;
  for (const auto& [key, layers] : {std::pair("float_layers", &result.float_layers),
                                    std::pair("int8_weight_layers", &result.int8_weight_layers),
                                    std::pair("int16_layers", &result.int16_layers)}) {
    json[key] = Json::array();
    for (const FloatLayer& layer : *layers)
      json[key].push_back({{"name", layer.name}, {"reason", layer.reason}});
  }
  return dump(json);
}

}  // namespace sprat::cli
