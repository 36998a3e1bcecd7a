// A source's content, wherever it lies.
#pragma once

#include "data/npy.h"
#include "sprat/data.h"

namespace sprat::data {

// "[NAME=]PATH" or "[NAME=]NUMBERS", as on the command line. A file's own name may hold an equals sign.
Source parse_source(const std::string& text);

// Named sources go first, so that the others fill the remaining places in order.
std::vector<Source> named_first(std::vector<Source> sources);

// Those that are given one by one, each with the sources that serve all.
std::vector<Sample> listed_samples(const Dataset& dataset);

bool is_in_memory(const Source& source);
bool is_folder(const Source& source);

// Of a file, on disk or in memory. Fewer bytes where it ends first, and none for arrays.
std::string read_bytes(const Source& source, size_t offset = 0, size_t size = SIZE_MAX);
size_t size_of(const Source& source);

// An .npz, or arrays in memory. Both take what `read_bytes` gave.
bool is_archive(const Source& source, std::string_view start);
std::vector<NamedArray> read_archive(const Source& source, std::string_view bytes);

}  // namespace sprat::data
