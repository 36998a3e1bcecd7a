// What `sprat run` has to say about a run.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "data/labels.h"
#include "expect.h"

namespace sprat::cli {

struct OutputReport {
  TensorInfo info;
  Tensor values;  // As printed and written: real values, unless codes were asked for.
  std::optional<data::Ranking> ranking;
  std::optional<OutputCheck> check;
};

// A bundled file has one for each of its test cases.
using RunReport = std::vector<OutputReport>;

struct Summary {
  std::vector<Exact> first;  // Every value, if they are few.
  Exact min;
  Exact max;
  double mean = 0;
  size_t argmax = 0;
  size_t not_finite = 0;  // The figures above leave these out, and are NaN if there are no others.
};
Summary summarize(const Tensor& values);

std::string to_text(const OutputReport& output);

}  // namespace sprat::cli
