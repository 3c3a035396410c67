#include <algorithm>
#include <array>
#include <filesystem>

#include <fmt/format.h>

#include "core/text.hpp"
#include "driver/nvrtc.hpp"
#include "gpuinfo/device.hpp"
#include "gpuinfo/module.hpp"

namespace gpuinfo {
namespace {

// NVRTC has no C library, but nearly every kernel uses these names.
constexpr const char* fixed_width_integers = R"(#pragma once
typedef signed char int8_t; typedef unsigned char uint8_t; typedef short int16_t; typedef unsigned short uint16_t;
typedef int int32_t; typedef unsigned uint32_t; typedef long int64_t; typedef unsigned long uint64_t;
typedef long intptr_t; typedef unsigned long uintptr_t;
namespace std {
using ::int8_t; using ::uint8_t; using ::int16_t; using ::uint16_t; using ::int32_t; using ::uint32_t;
using ::int64_t; using ::uint64_t; using ::intptr_t; using ::uintptr_t; using ::size_t;
}
)";

// A GPU that is newer than NVRTC gets PTX, which the driver compiles.
std::string architecture_of_current_device() {
  const auto capability = device_properties(current_device()).compute_capability;
  const int own = (10 * capability.major) + capability.minor;
  int count = 0;
  driver::nvrtc().architecture_count(&count);
  std::vector<int> known(static_cast<std::size_t>(count));
  driver::nvrtc().architectures(known.data());
  std::erase_if(known, [&](int each) { return each > own; });
  if (known.empty()) {
    throw UnavailableError{fmt::format("This NVRTC cannot compile for compute capability {}.", capability.text()), "",
                           "Use the NVRTC of CUDA 12."};
  }
  const int nearest = std::ranges::max(known);
  return fmt::format("{}_{}", nearest == own ? "sm" : "compute", nearest);
}

std::vector<std::string> command_line(const CompileOptions& options) {
  auto words = options.options;
  words.push_back("--gpu-architecture=" +
                  (options.architecture.empty() ? architecture_of_current_device() : options.architecture));
  // The source's own folder, then the toolkit's headers, which lie beside its libraries.
  const auto toolkit = std::filesystem::path{driver::nvrtc().path()}.parent_path().parent_path();
  for (const auto& folder :
       {std::filesystem::absolute(options.file_name).parent_path(), toolkit / "include", toolkit / "include/cccl"}) {
    words.push_back("--include-path=" + folder.string());
  }
  return words;
}

class Program {
 public:
  Program(std::string_view source, const std::string& name) {
    if (source.starts_with("\ufeff")) source.remove_prefix(3);
    constexpr std::array header_names{"stdint.h", "cstdint"};
    constexpr std::array headers{fixed_width_integers, "#include <stdint.h>\n"};
    nvrtc_.create_program(&handle_, std::string{source}.c_str(), name.c_str(), headers.size(), headers.data(),
                          header_names.data());
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { nvrtc_.destroy_program.attempt(&handle_); }

  [[nodiscard]] nvrtc::Program handle() const { return handle_; }

  template <class SizeOf, class Get>
  [[nodiscard]] std::string fetch(const SizeOf& size_of, const Get& get) const {
    std::size_t size = 0;
    size_of(handle_, &size);
    std::string bytes(size, '\0');
    if (size > 0) get(handle_, bytes.data());
    return bytes;
  }

 private:
  const driver::Nvrtc& nvrtc_ = driver::nvrtc();
  nvrtc::Program handle_ = nullptr;
};

}  // namespace

Image compile(std::string_view source, const CompileOptions& options) {
  if (source.find('\0') != std::string_view::npos) {
    throw UsageError{fmt::format("{} is not CUDA source in UTF-8.", options.file_name),
                     "It has zero bytes, as UTF-16 and binary files do.", "Save it as UTF-8."};
  }
  const auto& nvrtc = driver::nvrtc();
  const Program program{source, options.file_name};
  for (const auto& name : options.exports) nvrtc.add_name(program.handle(), name.c_str());

  const auto words = command_line(options);
  std::vector<const char*> pointers(words.size());
  std::ranges::transform(words, pointers.begin(), &std::string::c_str);
  const auto result = nvrtc.compile.attempt(program.handle(), static_cast<int>(pointers.size()), pointers.data());

  const auto log = program.fetch(nvrtc.log_size, nvrtc.log);
  Image image{.bytes = {}, .log = std::string{trim(split(log, '\0').front())}};
  // NVRTC looks the exported names up in a file of its own making, after the source.
  const auto first_error = image.log.find(": error");
  if (result == nvrtc::Result::compilation_failed &&
      image.log.rfind("__nv_name_map(", first_error) != std::string::npos) {
    throw CompileError{fmt::format("{} has no kernel {}.", options.file_name, join(options.exports, " or ")),
                       image.log};
  }
  if (result == nvrtc::Result::compilation_failed || result == nvrtc::Result::invalid_option) {
    throw CompileError{fmt::format("{} does not compile.", options.file_name), image.log};
  }
  if (result != nvrtc::Result::success) nvrtc.compile.fail(result);

  image.bytes = program.fetch(nvrtc.cubin_size, nvrtc.cubin);
  if (image.bytes.empty()) image.bytes = program.fetch(nvrtc.ptx_size, nvrtc.ptx);
  for (const auto& name : options.exports) {
    const char* symbol = nullptr;
    nvrtc.lowered_name(program.handle(), name.c_str(), &symbol);
    image.symbols[name] = symbol;
  }
  return image;
}

}  // namespace gpuinfo
