// All that sprat asks of the operating system. system/ has one file for each system, and posix.cpp for what
// all but Windows share. A system that cannot answer gives the plain answer that each comment names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <system_error>

namespace sprat {

// Names are UTF-8 text. On Windows a path's own conversions follow the host program's code page instead.
std::filesystem::path utf8_path(std::string_view text);
std::string utf8_text(const std::filesystem::path& path);

// Reading files.

// A descriptor, or -1 and errno. It does not wait for a named pipe's writer.
int open_descriptor(const std::filesystem::path& path);
void close_descriptor(int descriptor);
// For reading bytes from `offset` on. Null and errno if that fails.
std::FILE* open_stream(const std::filesystem::path& path, uint64_t offset = 0);

struct FileStatus {
  std::filesystem::file_type type;  // `none`, and errno, if it is unknown.
  uint64_t size = 0;
};
FileStatus status_of(int descriptor);

// A mapping's offset is a multiple of this.
size_t mapping_unit();
// Read-only, and outlasts the descriptor. Null and errno if that fails.
std::shared_ptr<void> map_file(int descriptor, uint64_t offset, size_t size);
// Gives a mapping's pages back to the system. They are read again if touched.
void drop_pages(const void* start, size_t size);

// Writing files.

struct OutputFile {
  std::filesystem::path path;
  std::string_view contents;
};
struct WriteError {
  std::filesystem::path path;
  std::error_code cause;
};

// Writes atomically: no file takes its name until all are on the disk, so an error or a request to end leaves
// the old ones whole. A link stays, and the file that it leads to is replaced.
std::optional<WriteError> replace_files(std::span<const OutputFile> files);
// Where the file of this name is, or would be, once links are followed.
std::filesystem::path final_path(const std::filesystem::path& path);

// Whether this names a pipe, a device or standard output, which a rename must not replace.
bool is_stream(const std::filesystem::path& path);
std::optional<WriteError> write_stream(const OutputFile& file);

// Whether the file exists, and is marked or held against writing.
bool is_read_only(const std::filesystem::path& path);
// Why no file can be made in this folder, if that is so.
std::error_code check_writable(const std::filesystem::path& folder);

// The command's process.

// Makes the standard streams carry UTF-8 bytes unchanged, and a limit on file sizes an error like a full
// disk. On Windows, it is the command's manifest that puts its arguments and names in UTF-8.
void start_command();
bool is_terminal(std::FILE* stream);

// The machine.

struct Device {
  std::string architecture;
  std::string os;
};
Device this_device();

// Physical cores that this process may use, within its affinity mask and its cgroup's quota. Little cores do
// not count.
int usable_cores();
// Of the level 1 data cache or the level 2 cache of one core.
std::optional<size_t> cache_bytes(int level);

struct ArmFeatures {
  bool neon = false;  // With fused multiply-add, which the oldest 32-bit cores lack.
  bool dotprod = false;
  bool i8mm = false;
  bool fp16 = false;
};
ArmFeatures arm_features();
// The kinds of core, such as "Cortex-A55 + Cortex-A76".
std::optional<std::string> arm_cpu_name();

// This process's memory. Sizes are 0 where the system does not tell.

size_t resident_bytes();
// Counts a page that several processes share only in part.
size_t proportional_bytes();
size_t peak_resident_bytes();
// Returns freed memory to the system, and starts the peak again from what is resident now. Only Linux can
// forget a peak: elsewhere, what is resident stands in for the peak until the old one is passed.
void reset_peak_resident();

// Says that this memory is about to be written, which is cheaper than a fault for each page.
void prefault(void* start, size_t size);

// Threads.

// The processor time used so far. Windows counts it in steps of 16 ms.
double thread_processor_ms();
double process_processor_ms();

// The processor that this thread is on, or -1.
int current_processor();
// Moves this thread to another processor that it may use, if it is on this one. It may then use the same
// processors as before, and any that its cpuset gains later.
void leave_processor(int processor);

// How long this thread has run, and how long it was ready but had to wait for a processor. Zeros if unknown.
// Allocates nothing.
struct ThreadTimes {
  uint64_t running_ns = 0;
  uint64_t waiting_ns = 0;
};
ThreadTimes thread_times();

}  // namespace sprat
