// Measurements as text for a terminal, as JSON, and as self-contained HTML pages.
#pragma once

#include "sprat/measure/compare.h"
#include "sprat/measure/inspect.h"

namespace sprat::measure {

std::string to_text(const Inspection& inspection);
std::string to_text(const Benchmark& benchmark);
std::string to_text(std::span<const BenchEntry> entries);
std::string to_text(const Profile& profile);
std::string to_text(const Comparison& comparison);

std::string to_json(const Inspection& inspection);
std::string to_json(const Benchmark& benchmark);
std::string to_json(std::span<const BenchEntry> entries);
std::string to_json(const Profile& profile);
std::string to_json(const Comparison& comparison);

std::string to_html(const Inspection& inspection);
std::string to_html(std::span<const BenchEntry> entries);
std::string to_html(const Profile& profile);
std::string to_html(const Comparison& comparison);

// One typical run in the trace format that Perfetto opens, with a track for each thread.
std::string to_trace(const Profile& profile);
// What ExecuTorch's Minibench app writes to benchmark_results.json.
std::string to_minibench(std::span<const BenchEntry> entries);

// Text from a file or a user with control characters and broken UTF-8 spelled out. Line breaks are kept.
std::string terminal_safe(std::string_view text);

}  // namespace sprat::measure
