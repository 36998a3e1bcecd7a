#include "measure/minibench.h"

#include <algorithm>
#include <cctype>

namespace sprat::measure {
namespace {

bool is_word(std::string_view text, bool allow_plus = false) {
  return !text.empty() && std::all_of(text.begin(), text.end(), [&](unsigned char letter) {
    return std::isalnum(letter) || letter == '_' || (allow_plus && letter == '+');
  });
}

}  // namespace

// As the regular expression (\w+)_([\w+]+)_(\w+) does: the longest name wins, then the longest backend.
MinibenchName parse_minibench_name(const std::string& stem) {
  for (size_t first = stem.size(); first-- > 0;) {
    for (size_t second = stem.size() - 1; second > first; --second) {
      if (stem[first] != '_' || stem[second] != '_') continue;
      MinibenchName parts{stem.substr(0, first), stem.substr(first + 1, second - first - 1),
                          stem.substr(second + 1)};
      if (is_word(parts.name) && is_word(parts.backend, true) && is_word(parts.quantization)) return parts;
    }
  }
  return {stem};
}

std::vector<std::pair<const char*, double>> minibench_metrics(const BenchEntry& entry) {
  if (!entry.result) return {{"model_load_time(ms)", entry.load_ms}, {"load_status", entry.load_status}};
  const Benchmark& benchmark = *entry.result;
  // ExecuTorch packs weights while it loads, and sprat in the first run, so that excess counts as loading.
  const double preparing_ms = std::max(0.0, benchmark.startup.first_ms - benchmark.latency_ms.median);
  return {{"avg_inference_latency(ms)", benchmark.latency_ms.mean},
          {"trimmean_inference_latency(ms)", benchmark.latency_ms.trimmed_mean},
          {"model_load_time(ms)", entry.load_ms + preparing_ms},
          {"load_status", 0},
          {"ram_pss_usage(mb)", static_cast<double>(entry.pss_added_bytes) / (1 << 20)}};
}

// The numbers are those of ExecuTorch's runtime/core/error.h.
int executorch_status(const Error& error, const std::filesystem::path& path, const MethodInfo* method) {
  enum { internal = 1, invalid_argument = 18, operator_missing = 20, backend_not_found = 32 };
  enum { allocation_failed = 33, access_failed = 34, invalid_program = 35, invalid_external_data = 36 };
  std::error_code ignored;
  switch (error.code) {
    case Code::not_found:
      if (!std::filesystem::exists(path, ignored)) return access_failed;
      return method ? int{invalid_external_data} : int{invalid_argument};
    case Code::io_error:
      return access_failed;
    case Code::unknown_format:
    case Code::invalid_model:
      return invalid_program;
    case Code::unsupported: {
      const auto foreign = [](const DelegateInfo& delegate) { return delegate.backend != "XnnpackBackend"; };
      const bool backend = method && std::any_of(method->delegates.begin(), method->delegates.end(), foreign);
      return backend ? backend_not_found : operator_missing;
    }
    case Code::invalid_input:
    case Code::invalid_option:
      return invalid_argument;
    case Code::limit_exceeded:
    case Code::out_of_memory:
      return allocation_failed;
    case Code::internal:
      break;
  }
  return internal;
}

}  // namespace sprat::measure
