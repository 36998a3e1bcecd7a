// The tools' module: inspect, profile and compare, for sprat/tools.ts.
//
// A request is that file's ToolOptions as JSON, with paths for files, and with the keys `tool` and `models`.
// The answer is its Report, or {"error": {"code", "message"}}.
#include <emscripten/emscripten.h>

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/failure.h"
#include "sprat/data.h"
#include "sprat/measure/report.h"

// clang-format off
EM_JS(void, report_progress, (const char* activity, size_t length, double fraction), {
  Module["onProgress"]?.(UTF8ToString(activity, length), fraction);
})
// clang-format on

namespace sprat {
namespace {

using Json = nlohmann::json;

template <class T>
T option(const Json& request, const char* key) {
  try {
    return request.value(key, T());
  } catch (const Json::exception&) {
    fail(Code::invalid_option, "the option '{}' cannot be {}", key, request[key].dump());
  }
}

measure::SubjectOptions subject_options(const Json& request) {
  measure::SubjectOptions options = {.method = option<std::string>(request, "method")};
  options.session.threads = option<int>(request, "threads");
  options.session.seed = 0;  // Random operators must draw alike in two models.
  for (const std::string& path : option<std::vector<std::string>>(request, "dataFiles"))
    options.load.data_files.emplace_back(path);
  for (const std::vector<int64_t>& sizes : option<std::vector<std::vector<int64_t>>>(request, "shapes")) {
    if (sizes.size() > Shape::max_rank || std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
      fail(Code::invalid_option, "a shape has up to {} sizes, and none is negative", Shape::max_rank);
    options.shapes.push_back({.shape = Shape(sizes)});
  }
  return options;
}

data::Dataset dataset_of(const Json& request) {
  data::Dataset dataset;
  for (const std::string& path : option<std::vector<std::string>>(request, "samples"))
    dataset.samples.push_back({{.place = path, .content = data::Source::Path()}});
  return dataset;
}

data::ImageOptions image_options(const Json& request) {
  data::ImageOptions image;
  image.levels.mean = option<std::vector<double>>(request, "mean");
  image.levels.deviation = option<std::vector<double>>(request, "std");
  if (std::ranges::count(image.levels.deviation, 0) != 0)
    fail(Code::invalid_option, "a standard deviation cannot be 0");
  return image;
}

measure::Budget budget_of(const Json& request) {
  if (!request.contains("seconds")) return {};
  const auto seconds = option<double>(request, "seconds");
  if (!(seconds > 0)) fail(Code::invalid_option, "seconds must be more than 0, not {}", seconds);
  return {.seconds = seconds};
}

Json answer_to(const Json& request) {
  std::vector<std::string> notes;
  const data::Log log([&](data::Log::Level level, std::string_view text) {
    notes.push_back((level == data::Log::Level::warning ? "warning: " : "") + std::string(text));
  });
  const measure::Progress progress = [](std::string_view activity, double fraction) {
    report_progress(activity.data(), activity.size(), fraction);
    return true;
  };
  const auto answer = [&](const auto& result) {
    return Json{{"json", measure::to_json(result)}, {"html", measure::to_html(result)}, {"notes", notes}};
  };
  const auto tool = option<std::string>(request, "tool");
  const auto models = option<std::vector<std::string>>(request, "models");
  const measure::SubjectOptions options = subject_options(request);
  measure::Subject a = unwrap(measure::Subject::load(models.at(0), options));
  if (tool == "inspect") return answer(unwrap(measure::inspect(a)));
  const data::Dataset dataset = dataset_of(request);
  const data::ImageOptions image = image_options(request);
  if (tool == "profile") {
    const measure::Samples samples = unwrap(data::open_samples(dataset, image, log));
    return answer(unwrap(measure::profile(a, samples, {budget_of(request), progress})));
  }
  measure::Subject b = unwrap(measure::Subject::load(models.at(1), options));
  const measure::Samples samples = unwrap(data::open_comparison(dataset, a, b, image, log));
  return answer(unwrap(measure::compare(a, b, samples, {budget_of(request), progress})));
}

}  // namespace

// The caller frees the answer. It is null if there is no memory for it.
extern "C" EMSCRIPTEN_KEEPALIVE char* sprat_tool(const char* request) {
  try {
    Result<Json> answer = guarded({}, [&] { return answer_to(Json::parse(request)); });
    if (!answer)
      answer = Json{{"error", {{"code", name_of(answer.error().code)}, {"message", answer.error().message}}}};
    return strdup(answer->dump(-1, ' ', false, Json::error_handler_t::replace).c_str());
  } catch (const std::bad_alloc&) {
    return nullptr;
  }
}

}  // namespace sprat
