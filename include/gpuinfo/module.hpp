#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "gpuinfo/buffer.hpp"
#include "gpuinfo/error.hpp"
#include "gpuinfo/signature.hpp"
#include "gpuinfo/stream.hpp"

// Kernels that are compiled or loaded at run time. Threads may share any object here through its const members.
// error.hpp lists what any driver call can throw.
namespace gpuinfo {

// log() has the compiler's messages.
class CompileError : public UsageError {
 public:
  CompileError(std::string what, std::string log)
      : UsageError{std::move(what)}, log_{std::make_shared<const std::string>(std::move(log))} {}
  [[nodiscard]] const std::string& log() const { return *log_; }

 private:
  std::shared_ptr<const std::string> log_;
};

struct CompileOptions {
  std::string file_name = "kernel.cu";  // names the source in messages; its folder is searched for includes
  std::vector<std::string> options{};   // NVRTC's
  std::vector<std::string> exports{};   // kernels that are not extern "C", such as "axpy<float>"
  std::string architecture{};           // "sm_90" for a cubin, "compute_90" for PTX; if empty, the current device's
};

// PTX, a cubin or a fatbin.
struct Image {
  std::string bytes;
  std::map<std::string, std::string> symbols{};  // the mangled name of each of CompileOptions::exports
  std::string log{};                             // warnings
};

// Compiles CUDA C++ with NVRTC. Given an architecture, it needs no GPU or driver. Throws UnavailableError if NVRTC is
// missing or too new for the GPU, CompileError if the source does not compile or an option or export is invalid, and
// UsageError if the source contains NUL bytes, as UTF-16 does.
Image compile(std::string_view source, const CompileOptions& options = {});

// An array on the device, or a number that is converted to its parameter's type.
class Argument {
 public:
  Argument(const void* array, ScalarType type, bool is_const)
      : array_{array}, type_{type}, is_array_{true}, is_const_{is_const} {}
  template <class T>
  Argument(T* array) : Argument{array, scalar_type_of<std::remove_const_t<T>>(), std::is_const_v<T>} {}
  template <class T>
  Argument(const Buffer<T>& array) : Argument{array.data()} {}
  template <class T>
    requires std::is_arithmetic_v<T>
  Argument(T number) : number_{static_cast<long double>(number)} {}

 private:
  friend class Kernel;

  long double number_ = 0;
  const void* array_ = nullptr;
  ScalarType type_{};
  bool is_array_ = false;
  bool is_const_ = false;
};

struct Dimensions {
  unsigned x = 1;
  unsigned y = 1;
  unsigned z = 1;
};

struct LaunchConfig {
  Dimensions grid{};
  Dimensions block{};
  std::size_t shared_bytes = 0;  // dynamic shared memory; launch opts in to more than 48 KiB as needed
};

struct KernelResources {
  int registers = 0;
  int static_shared_bytes = 0;
  int local_bytes = 0;
  int max_threads_per_block = 0;
};

struct LoadedImage;

// One kernel of a Module. The code stays loaded for as long as a Kernel refers to it.
class Kernel {
 public:
  [[nodiscard]] const std::vector<Parameter>& parameters() const { return parameters_; }

  // Whether the driver could confirm the number and sizes of the parameters, as it can from version 550 on.
  [[nodiscard]] bool signature_confirmed() const { return confirmed_; }

  // What the compiled kernel uses, as the driver reports it.
  [[nodiscard]] KernelResources resources() const;

  // The share of an SM's threads that can be resident. Throws UsageError if the config exceeds the device's limits.
  [[nodiscard]] double occupancy(const LaunchConfig& config) const;

  // Queues the kernel in the stream, and does not wait. Throws UsageError if the arguments do not match the signature,
  // if the config exceeds the device's limits, or if the stream belongs to another context.
  void launch(const Stream& stream, const LaunchConfig& config, const std::vector<Argument>& arguments) const;

 private:
  friend class Module;
  Kernel(std::shared_ptr<const LoadedImage> image, void* function, std::vector<Parameter> parameters);

  void prepare(const LaunchConfig& config) const;

  std::shared_ptr<const LoadedImage> image_;
  void* function_;
  std::vector<Parameter> parameters_;
  bool confirmed_;
};

// An image that is loaded into the current context. Unloading it waits for all work in that context.
class Module {
 public:
  // Throws CompileError if the driver cannot compile or read the image, and UsageError if the image is for another
  // architecture or is newer than the driver.
  explicit Module(const Image& image);

  // Throws UsageError if there is no such kernel, if the signature is malformed or does not match the parameters that
  // the driver reports, or after release().
  [[nodiscard]] Kernel kernel(const std::string& name, std::string_view signature) const;

  // Drops this reference to the code, which is unloaded when its last Kernel is destroyed too.
  void release() noexcept { image_.reset(); }

 private:
  std::shared_ptr<const LoadedImage> image_;
};

}  // namespace gpuinfo
