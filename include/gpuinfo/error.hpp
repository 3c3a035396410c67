#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <utility>

// Every function of the library that calls the driver can throw the errors below, so the other headers list only what
// a function throws besides these:
//
//   NoDriverError, NoDeviceError  The machine has no working driver, or no GPU.
//   UnavailableError              This process may not use the GPU, for instance because of its compute mode.
//   OutOfMemoryError              The driver could not allocate memory.
//   DeviceFaultError              The GPU reported an uncorrectable ECC or NVLink error.
//   InternalError                 Any other CUDA error, such as an earlier kernel's illegal address, or a lost GPU.
//
// Errors are immutable, so threads may share them.
namespace gpuinfo {

enum class ErrorKind : std::uint8_t {
  usage,        // the caller's mistake
  no_driver,    // the driver is missing, a stub or mismatched
  no_device,    // the driver works but offers no GPU
  unavailable,  // the GPU is healthy, but this process or this build cannot use it
  out_of_memory,
  device_fault,  // the GPU is lost or reported a hardware error
  hang,          // the GPU stopped answering
  stopped,       // a deadline or a signal ended the work
  internal,      // anything else; it never counts as a fault of the GPU
};

// Narrows an ErrorKind, for the few causes that a caller may want to handle on their own.
enum class Cause : std::uint8_t { other, library_absent, system_not_ready, kernel_crash, context_refused, overheated };

// An error as a value: what happened, why, and what to do. The last two may be empty.
struct Problem {
  ErrorKind kind = ErrorKind::internal;
  std::string what;
  std::string why{};
  std::string remedy{};
  Cause cause = Cause::other;

  [[nodiscard]] std::string summary() const { return why.empty() ? what : what + " " + why; }
  [[nodiscard]] bool blames_gpu() const { return kind == ErrorKind::device_fault || kind == ErrorKind::hang; }
  [[nodiscard]] bool blames_stack() const { return kind == ErrorKind::no_driver || kind == ErrorKind::no_device; }
};

class Error : public std::runtime_error {
 public:
  explicit Error(Problem problem)
      : std::runtime_error{problem.summary()}, problem_{std::make_shared<const Problem>(std::move(problem))} {}

  [[nodiscard]] ErrorKind kind() const noexcept { return problem_->kind; }
  [[nodiscard]] const Problem& problem() const noexcept { return *problem_; }

 private:
  std::shared_ptr<const Problem> problem_;  // shared, so that copying an exception cannot throw
};

template <ErrorKind Kind>
class ErrorOf : public Error {
 public:
  explicit ErrorOf(std::string what, std::string why = {}, std::string remedy = {}, Cause cause = Cause::other)
      : Error{{Kind, std::move(what), std::move(why), std::move(remedy), cause}} {}
};

using UsageError = ErrorOf<ErrorKind::usage>;
using NoDriverError = ErrorOf<ErrorKind::no_driver>;
using NoDeviceError = ErrorOf<ErrorKind::no_device>;
using UnavailableError = ErrorOf<ErrorKind::unavailable>;
using OutOfMemoryError = ErrorOf<ErrorKind::out_of_memory>;
using DeviceFaultError = ErrorOf<ErrorKind::device_fault>;
using HangError = ErrorOf<ErrorKind::hang>;
using StoppedError = ErrorOf<ErrorKind::stopped>;
using InternalError = ErrorOf<ErrorKind::internal>;

// Throws the error type that matches the problem's kind.
[[noreturn]] void throw_problem(const Problem& problem);

// Converts any exception. One that is no gpuinfo::Error becomes an internal error.
Problem problem_of(const std::exception& error);

}  // namespace gpuinfo
