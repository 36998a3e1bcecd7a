// Files, the process, the machine, memory and threads on Windows 10 and later. Names reach the system in
// UTF-16, so no code page comes into it.
#define WIN32_LEAN_AND_MEAN
#include <windows.h>
// These need windows.h before them.
#include <fcntl.h>
#include <io.h>
#include <malloc.h>
#include <psapi.h>

#include <algorithm>
#include <atomic>
#include <bit>
#include <cerrno>
#include <cstdlib>
#include <list>
#include <mutex>
#include <vector>

#include "base/system.h"

namespace sprat {
namespace {

namespace fs = std::filesystem;

constexpr DWORD share_all = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

// As errno where there is one, so that messages and codes are those of the other systems.
std::error_code last_error() {
  const std::error_code error(static_cast<int>(GetLastError()), std::system_category());
  if (error.value() == ERROR_INVALID_NAME) return std::make_error_code(std::errc::no_such_file_or_directory);
  const std::error_condition usual = error.default_error_condition();
  return usual.category() == std::generic_category() ? std::error_code(usual.value(), usual.category())
                                                     : error;
}

void set_errno() {
  const std::error_code error = last_error();
  errno = error.category() == std::generic_category() ? error.value() : EIO;
}

using Handle = std::unique_ptr<void, decltype(&CloseHandle)>;

// Null if that fails.
Handle open_handle(const fs::path& path, DWORD access, DWORD disposition,
                   DWORD flags = FILE_ATTRIBUTE_NORMAL) {
  const HANDLE handle = CreateFileW(path.c_str(), access, share_all, nullptr, disposition, flags, nullptr);
  return {handle == INVALID_HANDLE_VALUE ? nullptr : handle, CloseHandle};
}

// To ask about a file or a folder.
Handle open_to_examine(const fs::path& path) {
  return open_handle(path, 0, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
}

HANDLE handle_of(int descriptor) { return reinterpret_cast<HANDLE>(_get_osfhandle(descriptor)); }

std::error_code write_all(const Handle& file, std::string_view rest) {
  if (!file) return last_error();
  for (DWORD count = 0; !rest.empty(); rest.remove_prefix(count)) {
    const auto size = static_cast<DWORD>(std::min(rest.size(), size_t{1} << 30));
    if (!WriteFile(file.get(), rest.data(), size, &count, nullptr)) return last_error();
  }
  return {};
}

// A file on its way to its name.
class StagedFile {
 public:
  StagedFile(const OutputFile& file, size_t number)
      : file_(file),
        target_(final_path(file.path)),
        temporary_(target_.parent_path() / (".sprat-" + std::to_string(GetCurrentProcessId()) + "-" +
                                            std::to_string(number) + ".partial")) {}
  StagedFile(const StagedFile&) = delete;
  ~StagedFile() { DeleteFileW(temporary_.c_str()); }

  const fs::path& path() const { return file_.path; }

  std::error_code write() const {
    if (std::error_code ignored; fs::is_directory(target_, ignored))
      return std::make_error_code(std::errc::is_a_directory);
    const Handle file = open_handle(temporary_, GENERIC_WRITE, CREATE_ALWAYS);
    if (const std::error_code error = write_all(file, file_.contents)) return error;
    return FlushFileBuffers(file.get()) ? std::error_code() : last_error();
  }

  std::error_code take_name() const {
    const bool moved = MoveFileExW(temporary_.c_str(), target_.c_str(), MOVEFILE_REPLACE_EXISTING);
    return moved ? std::error_code() : last_error();
  }

 private:
  const OutputFile& file_;
  fs::path target_;
  fs::path temporary_;
};

// Held while there are temporary names.
std::mutex replacing;

// Windows calls this on a thread of its own for Ctrl-C or a closed console, and ends the process afterwards.
BOOL WINAPI await_replacement(DWORD /*event*/) {
  const std::lock_guard lock(replacing);
  return FALSE;
}

using ProcessorRecord = SYSTEM_LOGICAL_PROCESSOR_INFORMATION_EX;

template <class Visit>
void for_processor_records(LOGICAL_PROCESSOR_RELATIONSHIP kind, Visit visit) {
  DWORD size = 0;
  GetLogicalProcessorInformationEx(kind, nullptr, &size);
  std::vector<std::byte> records(size);
  if (!GetLogicalProcessorInformationEx(kind, reinterpret_cast<ProcessorRecord*>(records.data()), &size))
    return;
  for (DWORD at = 0; at < size;) {
    const auto& record = *reinterpret_cast<const ProcessorRecord*>(&records[at]);
    visit(record);
    at += record.Size;
  }
}

PROCESS_MEMORY_COUNTERS process_memory() {
  PROCESS_MEMORY_COUNTERS counters = {};
  GetProcessMemoryInfo(GetCurrentProcess(), &counters, sizeof counters);
  return counters;
}

double processor_ms(decltype(&GetThreadTimes) ask, HANDLE subject) {
  FILETIME start = {}, end = {}, kernel = {}, user = {};
  ask(subject, &start, &end, &kernel, &user);
  constexpr double ticks_a_ms = 10'000;
  return static_cast<double>(std::bit_cast<uint64_t>(kernel) + std::bit_cast<uint64_t>(user)) / ticks_a_ms;
}

std::atomic<size_t> old_peak = 0;

}  // namespace

// Bytes that are not UTF-8 become U+FFFD, so such a name is merely not found.
fs::path utf8_path(std::string_view text) {
  std::wstring wide(text.size(), L'\0');
  const int size = static_cast<int>(text.size());
  wide.resize(MultiByteToWideChar(CP_UTF8, 0, text.data(), size, wide.data(), size));
  return wide;
}

std::string utf8_text(const fs::path& path) {
  const int size = static_cast<int>(path.native().size());
  std::string text(3 * path.native().size(), '\0');
  text.resize(WideCharToMultiByte(CP_UTF8, 0, path.c_str(), size, text.data(), 3 * size, nullptr, nullptr));
  return text;
}

int open_descriptor(const fs::path& path) {
  Handle file = open_handle(path, GENERIC_READ, OPEN_EXISTING, FILE_FLAG_BACKUP_SEMANTICS);
  if (!file) {
    set_errno();
    return -1;
  }
  const int descriptor = _open_osfhandle(reinterpret_cast<intptr_t>(file.get()), _O_RDONLY);
  if (descriptor >= 0) static_cast<void>(file.release());
  return descriptor;
}

void close_descriptor(int descriptor) { _close(descriptor); }

std::FILE* open_stream(const fs::path& path, uint64_t offset) {
  std::FILE* stream = _wfopen(path.c_str(), L"rb");
  if (stream != nullptr && (offset == 0 || _fseeki64(stream, static_cast<int64_t>(offset), SEEK_SET) == 0))
    return stream;
  const int cause = errno;
  if (stream != nullptr) std::fclose(stream);
  std::error_code ignored;
  errno = fs::is_directory(path, ignored) ? EISDIR : cause;
  return nullptr;
}

FileStatus status_of(int descriptor) {
  const HANDLE file = handle_of(descriptor);
  if (file == INVALID_HANDLE_VALUE) return {fs::file_type::none};
  BY_HANDLE_FILE_INFORMATION info = {};
  if (GetFileType(file) != FILE_TYPE_DISK || !GetFileInformationByHandle(file, &info))
    return {fs::file_type::unknown};
  if ((info.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0) return {fs::file_type::directory};
  return {fs::file_type::regular, uint64_t{info.nFileSizeHigh} << 32 | info.nFileSizeLow};
}

size_t mapping_unit() {
  SYSTEM_INFO info = {};
  GetSystemInfo(&info);
  return info.dwAllocationGranularity;
}

std::shared_ptr<void> map_file(int descriptor, uint64_t offset, size_t size) {
  const Handle section(CreateFileMappingW(handle_of(descriptor), nullptr, PAGE_READONLY, 0, 0, nullptr),
                       CloseHandle);
  void* start = section ? MapViewOfFile(section.get(), FILE_MAP_READ, static_cast<DWORD>(offset >> 32),
                                        static_cast<DWORD>(offset), size)
                        : nullptr;
  if (start != nullptr) return {start, UnmapViewOfFile};
  set_errno();
  return nullptr;
}

// Unlocking pages that are not locked takes them out of the working set.
void drop_pages(const void* start, size_t size) { VirtualUnlock(const_cast<void*>(start), size); }

std::optional<WriteError> replace_files(std::span<const OutputFile> files) {
  [[maybe_unused]] static const BOOL registered = SetConsoleCtrlHandler(await_replacement, TRUE);
  const std::lock_guard lock(replacing);
  std::list<StagedFile> staged;
  for (const OutputFile& file : files) staged.emplace_back(file, staged.size());
  for (const auto step : {&StagedFile::write, &StagedFile::take_name}) {
    for (const StagedFile& file : staged) {
      if (const std::error_code error = (file.*step)()) return WriteError{file.path(), error};
    }
  }
  return {};
}

// Not every library's fs::canonical follows links here.
fs::path final_path(const fs::path& path) {
  if (const Handle file = open_to_examine(path)) {
    std::wstring name(GetFinalPathNameByHandleW(file.get(), nullptr, 0, 0), L'\0');
    name.resize(GetFinalPathNameByHandleW(file.get(), name.data(), static_cast<DWORD>(name.size()), 0));
    // It starts with \\?\, which fs::path does not understand.
    if (name.starts_with(LR"(\\?\UNC\)")) return L"\\" + name.substr(7);
    if (name.starts_with(LR"(\\?\)")) return name.substr(4);
  }
  std::error_code ignored;
  return fs::absolute(path, ignored);
}

// NUL, CON and named pipes all have full names that start with \\.\, and opening a pipe would use it up.
bool is_stream(const fs::path& path) {
  wchar_t name[MAX_PATH] = {};
  return GetFullPathNameW(path.c_str(), MAX_PATH, name, nullptr) < MAX_PATH &&
         std::wstring_view(name).starts_with(LR"(\\.\)");
}

std::optional<WriteError> write_stream(const OutputFile& file) {
  std::fflush(stdout);
  const Handle stream = open_handle(file.path, GENERIC_WRITE, OPEN_EXISTING);
  if (const std::error_code error = write_all(stream, file.contents)) return WriteError{file.path, error};
  return {};
}

bool is_read_only(const fs::path& path) {
  const DWORD attributes = GetFileAttributesW(path.c_str());
  return attributes != INVALID_FILE_ATTRIBUTES &&
         (attributes & (FILE_ATTRIBUTE_READONLY | FILE_ATTRIBUTE_DIRECTORY)) == FILE_ATTRIBUTE_READONLY;
}

// Only a try tells what a folder's access list allows.
std::error_code check_writable(const fs::path& folder) {
  const fs::path probe = folder / (".sprat-" + std::to_string(GetCurrentThreadId()) + ".probe");
  const Handle file = open_handle(probe, GENERIC_WRITE, CREATE_ALWAYS, FILE_FLAG_DELETE_ON_CLOSE);
  return file ? std::error_code() : last_error();
}

void start_command() {
  for (std::FILE* stream : {stdin, stdout, stderr}) _setmode(_fileno(stream), _O_BINARY);
  for (std::FILE* stream : {stdout, stderr}) {
    const HANDLE console = handle_of(_fileno(stream));
    if (DWORD mode = 0; GetConsoleMode(console, &mode))
      SetConsoleMode(console, mode | ENABLE_VIRTUAL_TERMINAL_PROCESSING);
  }
  // The console outlives the command.
  static const UINT code_page = GetConsoleOutputCP();
  SetConsoleOutputCP(CP_UTF8);
  std::atexit([] { SetConsoleOutputCP(code_page); });
}

// _isatty also holds for NUL.
bool is_terminal(std::FILE* stream) {
  DWORD mode = 0;
  return GetConsoleMode(handle_of(_fileno(stream)), &mode);
}

Device this_device() {
  // GetVersionEx answers as Windows 8 to a program without a manifest.
  OSVERSIONINFOW version = {.dwOSVersionInfoSize = sizeof version};
  const auto ask = reinterpret_cast<void*>(GetProcAddress(GetModuleHandleW(L"ntdll.dll"), "RtlGetVersion"));
  reinterpret_cast<LONG(WINAPI*)(OSVERSIONINFOW*)>(ask)(&version);
  SYSTEM_INFO info = {};
  GetNativeSystemInfo(&info);
  return {info.wProcessorArchitecture == PROCESSOR_ARCHITECTURE_AMD64 ? "x86_64" : "aarch64",
          "Windows " + std::to_string(version.dwMajorVersion) + "." + std::to_string(version.dwMinorVersion) +
              "." + std::to_string(version.dwBuildNumber)};
}

int usable_cores() {
  // A process that spans several groups of processors has no mask.
  DWORD_PTR allowed = 0;
  DWORD_PTR all = 0;
  GetProcessAffinityMask(GetCurrentProcess(), &allowed, &all);
  int fastest_class = -1;
  int cores = 1;
  for_processor_records(RelationProcessorCore, [&](const ProcessorRecord& record) {
    const PROCESSOR_RELATIONSHIP& core = record.Processor;
    if (allowed != 0 && (core.GroupMask[0].Group != 0 || (core.GroupMask[0].Mask & allowed) == 0)) return;
    // EfficiencyClass, which older headers leave unnamed.
    const int speed_class = (&core.Flags)[1];
    if (speed_class > fastest_class) cores = 0;
    fastest_class = std::max(fastest_class, speed_class);
    if (speed_class == fastest_class) ++cores;
  });
  return cores;
}

std::optional<size_t> cache_bytes(int level) {
  std::optional<size_t> bytes;
  for_processor_records(RelationCache, [&](const ProcessorRecord& record) {
    const CACHE_RELATIONSHIP& cache = record.Cache;
    if (!bytes && cache.Level == level && cache.Type != CacheInstruction && cache.CacheSize != 0)
      bytes = cache.CacheSize;
  });
  return bytes;
}

ArmFeatures arm_features() { return {}; }
std::optional<std::string> arm_cpu_name() { return {}; }

size_t resident_bytes() { return process_memory().WorkingSetSize; }

size_t proportional_bytes() { return 0; }

size_t peak_resident_bytes() {
  const PROCESS_MEMORY_COUNTERS memory = process_memory();
  return memory.PeakWorkingSetSize > old_peak ? memory.PeakWorkingSetSize : memory.WorkingSetSize;
}

void reset_peak_resident() {
  _heapmin();
  old_peak = process_memory().PeakWorkingSetSize;
}

void prefault(void* /*start*/, size_t /*size*/) {}

double thread_processor_ms() { return processor_ms(GetThreadTimes, GetCurrentThread()); }
double process_processor_ms() { return processor_ms(GetProcessTimes, GetCurrentProcess()); }

// Windows wakes a thread on an idle processor by itself, and does not say how long threads waited.
int current_processor() { return -1; }
void leave_processor(int /*processor*/) {}
ThreadTimes thread_times() { return {}; }

}  // namespace sprat
