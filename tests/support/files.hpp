#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>

namespace testing {

// Tests run from the root of the source tree.
inline std::string read_file(const std::filesystem::path& path) {
  std::ostringstream text;
  text << std::ifstream{path}.rdbuf();
  return text.str();
}

class Folder {
 public:
  Folder() {
    if (mkdtemp(path_.data()) == nullptr) std::abort();
  }
  Folder(const Folder&) = delete;
  Folder& operator=(const Folder&) = delete;
  ~Folder() {
    std::error_code ignored;
    std::filesystem::remove_all(path_, ignored);
  }

  [[nodiscard]] const std::string& path() const { return path_; }
  [[nodiscard]] std::string operator/(const std::string& name) const { return path_ + '/' + name; }

  std::string write(const std::string& name, const std::string& contents) const {  // NOLINT(modernize-use-nodiscard)
    std::filesystem::create_directories(std::filesystem::path{*this / name}.parent_path());
    std::ofstream{*this / name} << contents;
    return *this / name;
  }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "gpuinfo-test-XXXXXX";
};

}  // namespace testing
