#include "core/output_file.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/statfs.h>

#include <algorithm>
#include <array>
#include <tuple>

#include <fmt/format.h>

#include "core/cancellation.hpp"
#include "core/text.hpp"
#include "gpuinfo/error.hpp"

namespace gpuinfo {
namespace {

// A temporary file in the target's folder, so that renaming it to the target is atomic. It is deleted unless renamed.
class Draft {
 public:
  explicit Draft(const std::filesystem::path& target)
      : path_{target.parent_path() / ".gpuinfo-XXXXXX"}, file_{mkostemp(path_.data(), O_CLOEXEC)}, exists_{file_} {}
  Draft(const Draft&) = delete;
  Draft& operator=(const Draft&) = delete;
  ~Draft() {
    if (exists_) unlink(path_.c_str());
  }

  explicit operator bool() const { return exists_; }

  bool become(const std::filesystem::path& target, std::string_view contents, mode_t allowed) {
    const mode_t mask = umask(0);
    umask(mask);
    struct stat old{};
    const bool replaces = stat(target.c_str(), &old) == 0;
    // Only root may give a file away. Anyone else may still be able to keep its group.
    if (replaces && fchown(file_.number(), old.st_uid, old.st_gid) != 0)
      std::ignore = fchown(file_.number(), geteuid(), old.st_gid);
    fchmod(file_.number(), (replaces ? old.st_mode : 0666U & ~mask) & allowed);
    const bool done = write_all(file_.number(), contents) && fsync(file_.number()) == 0 && file_.close() &&
                      rename(path_.c_str(), target.c_str()) == 0;
    exists_ = !done;
    return done;
  }

 private:
  std::string path_;
  FileDescriptor file_;
  bool exists_;
};

std::filesystem::path report_path;

// Without O_NONBLOCK, opening a FIFO that has no reader would outlast any deadline.
FileDescriptor open_stream(const std::string& name) {
  while (true) {
    FileDescriptor stream{open(name.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC | O_NONBLOCK)};
    const int cause = errno;
    if (std::error_code ignored; stream || cause != ENXIO || !std::filesystem::is_fifo(name, ignored)) {
      errno = cause;
      return stream;
    }
    throw_if_cancelled(fmt::format("waiting for a reader of \"{}\"", name));
    sleep_unless_interrupted(Seconds{0.02});
  }
}

// A cancelled command still has its report to write, so it gives up only after the reader has stalled for 1 s.
bool write_to_stream(int stream, std::string_view bytes) {
  for (Stopwatch stalled; !write_some(stream, bytes);) {
    if (errno != EAGAIN) return false;
    if (pollfd writable{stream, POLLOUT, 0}; poll(&writable, 1, 100) > 0) stalled = {};
    errno = ETIMEDOUT;
    if (is_cancelled() && stalled.elapsed() > Seconds{1}) return false;
  }
  return true;
}

// The file that a name leads to, which need not exist. Nothing for an open descriptor, such as /dev/stdout or
// /proc/self/fd/1, or for a loop of links.
std::optional<std::filesystem::path> follow_links(const std::string& name) {
  namespace fs = std::filesystem;
  constexpr int most_links = 40;
  std::error_code error;
  auto path = fs::absolute(name, error);
  for (int links = 0; links < most_links; ++links) {
    const auto folder = fs::weakly_canonical(path.parent_path(), error);
    if (error) return path;
    if (struct statfs mount{}; statfs(folder.c_str(), &mount) == 0 && mount.f_type == PROC_SUPER_MAGIC)
      return std::nullopt;
    const auto next = fs::read_symlink(path, error);
    if (error) return (folder / path.filename()).lexically_normal();
    path = folder / next;
  }
  return std::nullopt;
}

bool is_open_as(int descriptor, const std::filesystem::path& path) {
  struct stat named{};
  struct stat open{};
  return stat(path.c_str(), &named) == 0 && fstat(descriptor, &open) == 0 && is_same_file(named, open);
}

// As in `-o log >> log`.
bool is_appended_to(const std::string& name) {
  return std::ranges::any_of(std::array{STDOUT_FILENO, STDERR_FILENO}, [&](int descriptor) {
    return is_open_as(descriptor, name) && (fcntl(descriptor, F_GETFL) & O_APPEND) != 0;
  });
}

}  // namespace

OutputFile::OutputFile(std::string name, Readers readers) : name_{std::move(name)}, readers_{readers} {
  std::error_code ignored;
  const auto status = std::filesystem::status(name_, ignored);
  const auto target = name_.empty() || name_.ends_with('/') ? std::nullopt : follow_links(name_);
  if (!target || (exists(status) && !is_regular_file(status)) || is_appended_to(name_)) {
    stream_ = open_stream(name_);
    if (stream_) return;
  } else {
    target_ = *target;
    if (const auto start = first_bytes(4); start.starts_with("\177ELF") || start.starts_with("#!"))
      throw UsageError{fmt::format("\"{}\" is a program, and would be replaced.", name_), "",
                       "Give the output another name."};
    if (target_ == report_path)
      throw UsageError{fmt::format("\"{}\" is also where --output writes the report.", name_), "",
                       "Give one of the two files another name."};
    if ((!exists(status) || access(name_.c_str(), W_OK) == 0) && Draft{target_}) return;
  }
  throw UsageError{fmt::format("\"{}\" cannot be written.", name_), errno_text(errno) + "."};
}

void OutputFile::reserve_for_report() const {
  report_path = target_;
}

bool OutputFile::would_replace_a_file() const {
  std::error_code ignored;
  return !stream_ && exists(target_, ignored);
}

bool OutputFile::is_named_by(const std::string& name) const {
  std::error_code ignored;
  return !stream_ && !name.empty() && (follow_links(name) == target_ || equivalent(target_, name, ignored));
}

bool OutputFile::is_a_standard_stream() const {
  return !stream_ && (is_open_as(STDIN_FILENO, target_) || is_open_as(STDOUT_FILENO, target_) ||
                      is_open_as(STDERR_FILENO, target_));
}

std::string OutputFile::first_bytes(std::size_t count) const {
  if (std::error_code ignored; !std::filesystem::is_regular_file(name_, ignored)) return {};
  std::string bytes(count, '\0');
  if (const FileDescriptor file{open(name_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)})
    bytes.resize(static_cast<std::size_t>(std::max<ssize_t>(read(file.number(), bytes.data(), count), 0)));
  return bytes;
}

void OutputFile::fail() const {
  throw InternalError{fmt::format("\"{}\" could not be written.", name_), errno_text(errno) + "."};
}

void OutputFile::replace(std::string_view contents) const {
  if (stream_) {
    append(contents);
    return;
  }
  Draft draft{target_};
  if (!draft || !draft.become(target_, contents, readers_ == Readers::only_owner ? 0600 : 0777)) fail();
}

void OutputFile::append(std::string_view contents) const {
  const FileDescriptor file{stream_ ? -1 : open(target_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0666)};
  if (!(stream_ ? write_to_stream(stream_.number(), contents) : file && write_all(file.number(), contents))) fail();
}

bool is_reserved_for_report(const struct stat& file) {
  struct stat report{};
  return stat(report_path.c_str(), &report) == 0 && is_same_file(file, report);
}

}  // namespace gpuinfo
