#pragma once

#include <filesystem>
#include <string>
#include <string_view>

#include "core/file_descriptor.hpp"

namespace gpuinfo {

// A file that readers see either whole or as it was before. A device or a pipe is simply written to.
class OutputFile {
 public:
  // Throws UsageError if the file could not be written, so that no work is done in vain.
  explicit OutputFile(std::string name);

  // Throws InternalError, and then leaves the old file alone.
  void replace(std::string_view contents) const;

 private:
  std::string name_;
  std::filesystem::path target_;  // with links followed, so that a link stays one
  FileDescriptor stream_;
};

}  // namespace gpuinfo
