#include "output.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <deque>
#include <mutex>

#include "console.h"
#include "data/files.h"
#include "failure.h"

namespace sprat::cli {
namespace {

namespace fs = std::filesystem;

// Each holds a descriptor until the end.
constexpr size_t most_unnamed_files = 128;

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

void write_all(const Descriptor& descriptor, const OutputFile& file) {
  if (!descriptor) data::fail_for_errno("write", file.path, errno);
  for (std::string_view rest = file.contents; !rest.empty();) {
    const ssize_t count = write(descriptor.number(), rest.data(), rest.size());
    if (count < 0 && errno != EINTR) data::fail_for_errno("write", file.path, errno);
    if (count > 0) rest.remove_prefix(static_cast<size_t>(count));
  }
}

// /dev/stdout may lead to a log, which a rename would replace.
bool is_standard_output(const fs::path& path) {
  struct stat named = {}, ours = {};
  return stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &ours) == 0 && named.st_dev == ours.st_dev &&
         named.st_ino == ours.st_ino;
}

bool is_stream(const fs::path& path) {
  std::error_code ignored;
  return fs::is_other(path, ignored) || is_standard_output(path);
}

void write_stream(const OutputFile& file) {
  std::fflush(stdout);
  write_all(
      Descriptor(is_standard_output(file.path) ? dup(STDOUT_FILENO) : open(file.path.c_str(), O_WRONLY)),
      file);
}

// The file that a link leads to, so that the link stays.
fs::path target_of(const fs::path& path) {
  std::error_code ignored;
  const fs::path resolved = fs::canonical(path, ignored);
  return resolved.empty() ? fs::absolute(path, ignored) : resolved;
}

// A rename asks only whether the folder may be written.
void refuse_read_only(const fs::path& path) {
  if (is_read_only(path)) {
    stop(Code::io_error,
         "{}: the file is read-only, so it stays. Write to another, or allow it with chmod u+w",
         path.string());
  }
}

int open_unnamed([[maybe_unused]] const fs::path& folder) {
#ifdef O_TMPFILE
  return open(folder.c_str(), O_TMPFILE | O_WRONLY, 0666);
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
        target_(target_of(file.path)),
        temporary_(target_.parent_path() / fmt::format(".sprat-{}-{}.partial", getpid(), number)),
        unnamed_(number < most_unnamed_files ? open_unnamed(target_.parent_path()) : -1) {
    if (data::is_folder(target_)) data::fail_for_errno("write", file.path, EISDIR);
    refuse_read_only(file.path);
    if (unnamed_) fill(unnamed_);
  }
  ~StagedFile() { unlink(temporary_.c_str()); }

  void take_temporary_name() const {
    // A killed process of the same id may have left one.
    unlink(temporary_.c_str());
    const std::string link = fmt::format("/proc/self/fd/{}", unnamed_.number());
    if (unnamed_ && linkat(AT_FDCWD, link.c_str(), AT_FDCWD, temporary_.c_str(), AT_SYMLINK_FOLLOW) == 0)
      return;
    fill(Descriptor(open(temporary_.c_str(), O_CREAT | O_EXCL | O_WRONLY, 0666)));
  }

  void take_name() const {
    if (std::rename(temporary_.c_str(), target_.c_str()) != 0)
      data::fail_for_errno("write", file_.path, errno);
  }

 private:
  void fill(const Descriptor& descriptor) const {
    write_all(descriptor, file_);
    if (struct stat old = {}; stat(target_.c_str(), &old) == 0)
      fchmod(descriptor.number(), old.st_mode & 0777);
    // Some file systems find only now that they are full.
    if (fsync(descriptor.number()) != 0 && errno != EINVAL) data::fail_for_errno("write", file_.path, errno);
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

void write_files(std::span<const OutputFile> files) {
  stop_if_abandoned();
  std::vector<const OutputFile*> stored;
  for (const OutputFile& file : files) {
    if (is_stream(file.path)) {
      write_stream(file);
    } else {
      stored.push_back(&file);
    }
  }
  // Signal handlers and temporary names belong to the whole process.
  static std::mutex one_at_a_time;
  const std::lock_guard lock(one_at_a_time);
  const DeferredSignals deferred;
  std::deque<StagedFile> staged;
  for (const OutputFile* file : stored) staged.emplace_back(*file, staged.size());
  for (const StagedFile& file : staged) file.take_temporary_name();
  for (const StagedFile& file : staged) file.take_name();
}

void write_file(const fs::path& path, std::string_view contents) {
  const OutputFile file = {path, contents};
  write_files({&file, 1});
}

bool is_read_only(const fs::path& path) {
  struct stat status = {};
  // The mode counts for root too, whom the system would let through.
  return stat(path.c_str(), &status) == 0 &&
         ((status.st_mode & 0222) == 0 || access(path.c_str(), W_OK) != 0);
}

void make_folder(const fs::path& folder) {
  std::error_code error;
  fs::create_directories(folder, error);
  if (error) stop(Code::io_error, "{}: cannot make the folder: {}", folder.string(), error.message());
}

void check_destination(const fs::path& path, std::span<const fs::path> sources) {
  if (path.empty() || is_stream(path)) return;
  if (data::is_folder(path)) stop(Code::io_error, "{}: this is a folder; name a file", path.string());
  const fs::path folder = target_of(path).parent_path();
  if (!data::is_folder(folder)) stop(Code::not_found, "{}: its folder does not exist", path.string());
  if (access(folder.c_str(), W_OK) != 0) data::fail_for_errno("write", path, errno);
  if (data::is_among(path, sources))
    stop(Code::io_error, "{}: this command reads that file itself; write to another", path.string());
  refuse_read_only(path);
}

}  // namespace sprat::cli
