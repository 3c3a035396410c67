#pragma once

#include "core/heartbeat.hpp"
#include "driver/call_log.hpp"

namespace gpuinfo::driver {

// Says, for one library's result type, what a missing function returns (`missing`) and what a failure throws (`fail`).
// It may also `note` each failure, even one that the caller ignores.
template <class Result>
struct ResultTraits;

template <class Pointer>
class Function;

// An entry point that the installed driver may lack. Every call is watched for hangs, and can be logged.
template <class Result, class... Arguments>
class Function<Result (*)(Arguments...)> {
 public:
  Function(const char* name, void* address, CallKind kind = CallKind::ordinary)
      : name_{name}, address_{reinterpret_cast<Result (*)(Arguments...)>(address)}, kind_{kind} {}

  [[nodiscard]] const char* name() const { return name_; }

  // Throws the typed error for any result but success.
  void operator()(Arguments... arguments) const {
    if (const Result result = attempt(arguments...); result != Result{}) fail(result);
  }

  // False for the one failure that the caller expects; throws for any other.
  [[nodiscard]] bool succeeds_unless(Result expected, Arguments... arguments) const {
    const Result result = attempt(arguments...);
    if (result != Result{} && result != expected) fail(result);
    return result == Result{};
  }

  [[noreturn]] void fail(Result result) const { ResultTraits<Result>::fail(name_, result); }

  // For destructors, and for callers that expect some failures.
  // NOLINTNEXTLINE(bugprone-exception-escape): only a bad format string would throw, and the compiler checks those
  Result attempt(Arguments... arguments) const noexcept {
    if (address_ == nullptr) return ResultTraits<Result>::missing;
    if (!call_log_enabled()) return call(arguments...);
    const Stopwatch stopwatch;
    const Result result = call(arguments...);
    const auto duration = stopwatch.elapsed();
    log_call(name_, {describe_argument(arguments)...}, static_cast<int>(result), duration);
    return result;
  }

 private:
  [[nodiscard]] Result call(Arguments... arguments) const noexcept {
    const InsideDriver inside{name_, kind_};
    const Result result = address_(arguments...);
    if constexpr (requires { ResultTraits<Result>::note(name_, result); }) {
      if (result != Result{}) ResultTraits<Result>::note(name_, result);
    }
    return result;
  }

  const char* name_;
  Result (*address_)(Arguments...);
  CallKind kind_;
};

}  // namespace gpuinfo::driver
