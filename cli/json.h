// The JSON documents that are the command's own. sprat/measure/report.h has the others.
#pragma once

#include "conversion.h"
#include "run_report.h"
#include "sprat/embed.h"
#include "sprat/quantize.h"

namespace sprat::cli {

std::string to_json(const Error& error);
std::string to_json(const std::vector<RunReport>& runs, const std::optional<Error>& error);
std::string to_json(const std::vector<Conversion>& conversions);
std::string to_json(const Firmware& firmware);
std::string to_json(const ModelFile& file);
std::string to_json(const QuantizedModel& result, const ModelInfo& source);

}  // namespace sprat::cli
