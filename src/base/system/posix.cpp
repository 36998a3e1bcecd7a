// Files and the process, on every system but Windows.
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <list>
#include <mutex>

#include "base/system.h"

namespace sprat {
namespace {

namespace fs = std::filesystem;

// Each holds a descriptor until the end.
constexpr size_t most_unnamed_files = 128;

std::error_code last_error() { return {errno, std::generic_category()}; }

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }

  int number() const { return number_; }
  explicit operator bool() const { return number_ >= 0; }

 private:
  int number_;
};

std::error_code write_all(const Descriptor& descriptor, std::string_view rest) {
  if (!descriptor) return last_error();
  while (!rest.empty()) {
    // macOS refuses 2 GiB at once.
    const ssize_t count = write(descriptor.number(), rest.data(), std::min(rest.size(), size_t{1} << 30));
    if (count < 0 && errno != EINTR) return last_error();
    if (count > 0) rest.remove_prefix(static_cast<size_t>(count));
  }
  return {};
}

// /dev/stdout may lead to a log, which a rename would replace.
bool is_standard_output(const fs::path& path) {
  struct stat named = {}, ours = {};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &ours) == 0 && named.st_dev == ours.st_dev &&
         named.st_ino == ours.st_ino;
}

int open_unnamed([[maybe_unused]] const fs::path& folder) {
#if defined(__linux__) && defined(O_TMPFILE)
  return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
#else
  return -1;
#endif
}

// A file on its way to its name. Where the system allows, it has no name while it is written, so that not
// even SIGKILL leaves it behind.
class StagedFile {
 public:
  StagedFile(const OutputFile& file, size_t number)
      : file_(file),
        target_(final_path(file.path)),
        temporary_(target_.parent_path() /
                   (".sprat-" + std::to_string(getpid()) + "-" + std::to_string(number) + ".partial")),
        unnamed_(number < most_unnamed_files ? open_unnamed(target_.parent_path()) : -1) {}
  ~StagedFile() { unlink(temporary_.c_str()); }

  const fs::path& path() const { return file_.path; }

  std::error_code write_unnamed() const {
    if (std::error_code ignored; fs::is_directory(target_, ignored))
      return std::make_error_code(std::errc::is_a_directory);
    return unnamed_ ? fill(unnamed_) : std::error_code();
  }

  std::error_code take_temporary_name() const {
    // A killed process of the same id may have left one.
    unlink(temporary_.c_str());
    const std::string link = "/proc/self/fd/" + std::to_string(unnamed_.number());
    if (unnamed_ && linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0)
      return {};
    return fill(Descriptor(open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, 0666)));
  }

  std::error_code take_name() const {
    return std::rename(temporary_.c_str(), target_.c_str()) == 0 ? std::error_code() : last_error();
  }

 private:
  std::error_code fill(const Descriptor& descriptor) const {
    if (const std::error_code error = write_all(descriptor, file_.contents)) return error;
    if (struct stat old = {}; stat(target_.c_str(), &old) == 0)
      fchmod(descriptor.number(), old.st_mode & 0777);
    // Some file systems find only now that they are full.
    return fsync(descriptor.number()) == 0 || errno == EINVAL ? std::error_code() : last_error();
  }

  const OutputFile& file_;
  fs::path target_;
  fs::path temporary_;
  Descriptor unnamed_;
};

volatile std::sig_atomic_t deferred_signal = 0;

// Holds back a request to end until the temporary names are gone. A mask would not cover the other threads.
class DeferredSignals {
 public:
  DeferredSignals() {
    struct sigaction note = {};
    note.sa_handler = [](int number) { deferred_signal = number; };
    note.sa_flags = SA_RESTART;
    for (size_t i = 0; i < std::size(numbers); ++i) sigaction(numbers[i], &note, &before_[i]);
  }
  DeferredSignals(const DeferredSignals&) = delete;
  ~DeferredSignals() {
    for (size_t i = 0; i < std::size(numbers); ++i) sigaction(numbers[i], &before_[i], nullptr);
    const int number = deferred_signal;
    deferred_signal = 0;
    if (number != 0) std::raise(number);
  }

 private:
  static constexpr int numbers[] = {SIGHUP, SIGINT, SIGQUIT, SIGTERM};
  struct sigaction before_[std::size(numbers)] = {};
};

}  // namespace

fs::path utf8_path(std::string_view text) { return text; }

std::string utf8_text(const fs::path& path) { return path.native(); }

int open_descriptor(const fs::path& path) { return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK); }

void close_descriptor(int descriptor) { close(descriptor); }

std::FILE* open_stream(const fs::path& path, uint64_t offset) {
  std::FILE* stream = std::fopen(path.c_str(), "rb");
  if (stream == nullptr || offset == 0 || fseeko(stream, static_cast<off_t>(offset), SEEK_SET) == 0)
    return stream;
  const int cause = errno;
  std::fclose(stream);
  errno = cause;
  return nullptr;
}

FileStatus status_of(int descriptor) {
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return {fs::file_type::none};
  if (S_ISREG(status.st_mode)) return {fs::file_type::regular, static_cast<uint64_t>(status.st_size)};
  return {S_ISDIR(status.st_mode) ? fs::file_type::directory : fs::file_type::unknown};
}

size_t mapping_unit() { return static_cast<size_t>(sysconf(_SC_PAGESIZE)); }

std::shared_ptr<void> map_file(int descriptor, uint64_t offset, size_t size) {
  void* start = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, static_cast<off_t>(offset));
  if (start == MAP_FAILED) return nullptr;
  return {start, [size](void* mapping) { munmap(mapping, size); }};
}

void drop_pages(const void* start, size_t size) {
  const size_t lead = reinterpret_cast<uintptr_t>(start) % mapping_unit();
  madvise(static_cast<std::byte*>(const_cast<void*>(start)) - lead, size + lead, MADV_DONTNEED);
}

std::optional<WriteError> replace_files(std::span<const OutputFile> files) {
  // The handlers and the temporary names belong to the whole process.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const DeferredSignals deferred;
  std::list<StagedFile> staged;
  for (const OutputFile& file : files) staged.emplace_back(file, staged.size());
  for (const auto step :
       {&StagedFile::write_unnamed, &StagedFile::take_temporary_name, &StagedFile::take_name}) {
    for (const StagedFile& file : staged) {
      if (const std::error_code error = (file.*step)()) return WriteError{file.path(), error};
    }
  }
  return {};
}

fs::path final_path(const fs::path& path) {
  std::error_code ignored;
  const fs::path resolved = fs::canonical(path, ignored);
  return resolved.empty() ? fs::absolute(path, ignored) : resolved;
}

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || is_standard_output(path);
}

std::optional<WriteError> write_stream(const OutputFile& file) {
  std::fflush(stdout);
  const Descriptor stream(is_standard_output(file.path) ? dup(STDOUT_FILENO)
                                                        : open(file.path.c_str(), O_WRONLY | O_CLOEXEC));
  if (const std::error_code error = write_all(stream, file.contents)) return WriteError{file.path, error};
  return {};
}

bool is_read_only(const fs::path& path) {
  struct stat status = {};
  // The mode counts for root too, whom the system would let through.
  return stat(path.c_str(), &status) == 0 &&
         ((status.st_mode & 0222) == 0 || access(path.c_str(), W_OK) != 0);
}

std::error_code check_writable(const fs::path& folder) {
  return access(folder.c_str(), W_OK) == 0 ? std::error_code() : last_error();
}

void start_command() { std::signal(SIGXFSZ, SIG_IGN); }

bool is_terminal(std::FILE* stream) { return isatty(fileno(stream)) == 1; }

Device this_device() {
  utsname name{};
  uname(&name);
  return {name.machine, std::string(name.sysname) + " " + name.release};
}

}  // namespace sprat
