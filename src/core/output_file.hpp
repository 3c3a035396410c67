#pragma once

#include <sys/stat.h>

#include <cstdint>
#include <filesystem>
#include <string>
#include <string_view>

#include "core/file_descriptor.hpp"

namespace gpuinfo {

// A file that is replaced atomically, so that readers never see half of it. A device or a pipe is simply written to.
class OutputFile {
 public:
  enum class Readers : std::uint8_t { as_usual, only_owner };

  // Throws UsageError if the file is a program or could not be written, so that no work is done in vain. It waits for a
  // FIFO's reader until the command is cancelled.
  explicit OutputFile(std::string name, Readers readers = Readers::as_usual);

  // From now on, opening this file as an input or as another output is refused, by whatever name.
  void reserve_for_report() const;

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] bool would_replace_a_file() const;

  // These two are about the file that would be replaced, so for a device or a pipe they are false.
  [[nodiscard]] bool is_named_by(const std::string& name) const;
  [[nodiscard]] bool is_a_standard_stream() const;

  // Empty unless the name leads to a regular file. Zeros, if that may not be read.
  [[nodiscard]] std::string first_bytes(std::size_t count) const;

  // Keeps the old file's owner and mode. Throws InternalError, and then leaves the old file alone.
  void replace(std::string_view contents) const;
  void append(std::string_view contents) const;

 private:
  [[noreturn]] void fail() const;

  std::string name_;
  Readers readers_;
  std::filesystem::path target_;  // with symlinks resolved, so that the file is replaced and not the link
  FileDescriptor stream_;
};

// Whether the report will replace the file that this stat() result describes.
bool is_reserved_for_report(const struct stat& file);

inline bool is_same_file(const struct stat& one, const struct stat& other) {
  return one.st_dev == other.st_dev && one.st_ino == other.st_ino;
}

}  // namespace gpuinfo
