// The conventions of Minibench, ExecuTorch's Android benchmark app, whose results dashboards already read.
#pragma once

#include <utility>

#include "sprat/measure/bench.h"

namespace sprat::measure {

struct MinibenchName {
  std::string name;
  std::string backend;
  std::string quantization;
};

// Splits NAME_BACKEND_QUANTIZATION. A stem of any other form is all name.
MinibenchName parse_minibench_name(const std::string& stem);

std::vector<std::pair<const char*, double>> minibench_metrics(const BenchEntry& entry);

// The code that ExecuTorch gives for such a failure. `method` is null if loading did not get as far.
int executorch_status(const Error& error, const std::filesystem::path& path, const MethodInfo* method);

}  // namespace sprat::measure
