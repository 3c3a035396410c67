#include "core/output_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <fmt/format.h>

#include "core/text.hpp"
#include "gpuinfo/error.hpp"

namespace gpuinfo {
namespace {

// Beside the target, so that renaming it is atomic. It removes itself unless it was renamed.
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

  bool become(const std::filesystem::path& target, std::string_view contents) {
    const mode_t mask = umask(0);
    umask(mask);
    struct stat old{};
    fchmod(file_.number(), stat(target.c_str(), &old) == 0 ? old.st_mode & 0777U : 0666U & ~mask);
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

}  // namespace

OutputFile::OutputFile(std::string name) : name_{std::move(name)} {
  std::error_code ignored;
  const auto status = std::filesystem::status(name_, ignored);
  const bool is_stream =
      exists(status) && (!is_regular_file(status) || name_.starts_with("/dev/std") || name_.starts_with("/dev/fd/"));
  if (is_stream || name_.empty() || name_.ends_with('/')) {
    stream_ = FileDescriptor{open(name_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC)};
    if (stream_) return;
  } else {
    target_ = std::filesystem::weakly_canonical(std::filesystem::absolute(name_, ignored), ignored);
    if (target_.empty()) target_ = name_;
    if ((!exists(status) || access(name_.c_str(), W_OK) == 0) && Draft{target_}) return;
  }
  throw UsageError{fmt::format("\"{}\" cannot be written.", name_), errno_text(errno) + "."};
}

void OutputFile::replace(std::string_view contents) const {
  const auto failure = [&] {
    return InternalError{fmt::format("\"{}\" could not be written.", name_), errno_text(errno) + "."};
  };
  if (stream_) {
    if (!write_all(stream_.number(), contents)) throw failure();
    return;
  }
  Draft draft{target_};
  if (!draft || !draft.become(target_, contents)) throw failure();
}

}  // namespace gpuinfo
