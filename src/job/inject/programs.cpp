// Follows the job into each program that it starts. Where the tracer cannot go, the program is started exactly as the
// job asked, and the report says that its memory was not seen.

#include <alloca.h>
#include <dlfcn.h>
#include <spawn.h>
#include <sys/syscall.h>

#include <cerrno>
#include <cstdarg>
#include <cstdio>
#include <string>

#include "job/inject/driver.hpp"
#include "job/inject/environment.hpp"
#include "job/inject/executables.hpp"
#include "job/inject/writer.hpp"

namespace gpuinfo::job::inject {
namespace {

// The job may have removed the tracer's folder, changed its root, or become another user.
bool can_read_tracer() {
  const int file = open(library_path(), O_RDONLY | O_CLOEXEC);
  const bool is_readable = file >= 0 || errno == EMFILE || errno == ENFILE;
  if (file >= 0) close(file);
  // Until exec, a process that has given up root may still have root's capabilities, which access() leaves out.
  return is_readable && access(library_path(), R_OK) == 0 && getuid() == geteuid();
}

// This may run between vfork and exec, so it must not allocate.
[[gnu::noinline]] bool follows_into(const char* program, Search search) {
  if (ring() == nullptr || program == nullptr || is_system_helper(program)) return false;
  const int errno_before = errno;
  const Executable executable{program, search};
  const bool follows = can_read_tracer() && (!executable.exists() || executable.can_take_tracer());
  if (executable.exists() && (!follows || delegates_work(program)))
    write_event({.kind = EventKind::untraced_program}, program);
  errno = errno_before;
  return follows;
}

// Calls `start` with the environment that the program is to get.
int start_traced(const char* program, Search search, Strings environment, const auto& start) {
  if (!follows_into(program, search)) return start(environment);
  void* room = alloca(room_for_tracer(environment));
  return start(with_tracer(environment, room));
}

// system() and popen() start a shell with the visible environment, so that shell is told to start a traced one.
std::string in_traced_shell(const char* command) {
  if (!follows_into("/bin/sh", Search::no)) return command;
  const auto quoted = [](std::string_view text) {
    std::string result = "'";
    for (const char c : text) result += c == '\'' ? std::string_view{R"('\'')"} : std::string_view{&c, 1};
    return result + '\'';
  };
  auto traced = "export LD_PRELOAD=" + quoted(library_path()) + "${LD_PRELOAD+\":$LD_PRELOAD\"}; exec /bin/sh -c " +
                quoted(command) + " sh";
  constexpr std::size_t longest_argument = 131'071;  // that the kernel takes
  if (traced.size() <= longest_argument) return traced;
  write_event({.kind = EventKind::untraced_program}, "/bin/sh");
  return command;
}

// A name for the file that execveat and fexecve run.
std::array<char, PATH_MAX> path_at(int folder, const char* name) {
  std::array<char, PATH_MAX> path{};
  if (folder == AT_FDCWD || *name == '/') {
    std::snprintf(path.data(), path.size(), "%s", name);
  } else {
    std::snprintf(path.data(), path.size(), "/proc/self/fd/%d%s%s", folder, *name == '\0' ? "" : "/", name);
  }
  return path;
}

template <class Function>
class Next {
 public:
  constexpr explicit Next(const char* symbol) : symbol_{symbol} {}

  Function* get() {
    if (function_ == nullptr) function_ = reinterpret_cast<Function*>(next_dlsym()(RTLD_NEXT, symbol_));
    return function_;
  }

 private:
  const char* symbol_;
  std::atomic<Function*> function_{nullptr};
};

using Exec = int(const char*, Strings, Strings);
using Spawn = int(int*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*, Strings, Strings);

constinit Next<Exec> next_execve{"execve"};
constinit Next<Exec> next_execvpe{"execvpe"};
constinit Next<int(int, Strings, Strings)> next_fexecve{"fexecve"};
constinit Next<Spawn> next_spawn{"posix_spawn"};
constinit Next<Spawn> next_spawnp{"posix_spawnp"};
constinit Next<int(const char*)> next_system{"system"};
constinit Next<FILE*(const char*, const char*)> next_popen{"popen"};

// Resolve these at load time. In a child of fork, dlsym could deadlock on a loader lock that another thread held.
[[gnu::constructor]] void find_next_functions() {
  next_execve.get();
  next_execvpe.get();
  next_fexecve.get();
  next_spawn.get();
  next_spawnp.get();
  next_system.get();
  next_popen.get();
}

int execute(const char* program, Search search, Strings arguments, Strings environment) {
  return start_traced(program, search, environment, [&](Strings given) {
    return (search == Search::in_path ? next_execvpe : next_execve).get()(program, arguments, given);
  });
}

// For execl and its kin, whose arguments end with a null pointer. For execle, the environment follows that.
int execute_list(const char* program, Search search, const char* first, va_list rest, bool has_environment) {
  va_list counted;
  va_copy(counted, rest);
  std::size_t count = 0;
  for (const char* each = first; each != nullptr; each = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** arguments = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  arguments[0] = const_cast<char*>(first);
  for (std::size_t i = 1; i <= count; ++i) arguments[i] = va_arg(rest, char*);
  return execute(program, search, arguments, has_environment ? va_arg(rest, Strings) : environ);
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, modernize-avoid-variadic-functions): as glibc
// declares them
#pragma GCC visibility push(default)
extern "C" {

int execve(const char* path, Strings arguments, Strings environment) noexcept {
  return execute(path, Search::no, arguments, environment);
}

int execvpe(const char* file, Strings arguments, Strings environment) noexcept {
  return execute(file, Search::in_path, arguments, environment);
}

int execv(const char* path, Strings arguments) noexcept {
  return execute(path, Search::no, arguments, environ);
}

int execvp(const char* file, Strings arguments) noexcept {
  return execute(file, Search::in_path, arguments, environ);
}

int execl(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = execute_list(program, Search::no, first, rest, false);
  va_end(rest);
  return result;
}

int execle(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = execute_list(program, Search::no, first, rest, true);
  va_end(rest);
  return result;
}

int execlp(const char* program, const char* first, ...) noexcept {
  va_list rest;
  va_start(rest, first);
  const int result = execute_list(program, Search::in_path, first, rest, false);
  va_end(rest);
  return result;
}

int fexecve(int file, Strings arguments, Strings environment) noexcept {
  return start_traced(path_at(file, "").data(), Search::no, environment,
                      [&](Strings given) { return next_fexecve.get()(file, arguments, given); });
}

int execveat(int folder, const char* name, Strings arguments, Strings environment, int flags) noexcept {
  return start_traced(path_at(folder, name).data(), Search::no, environment, [&](Strings given) {
    return static_cast<int>(syscall(SYS_execveat, folder, name, arguments, given, flags));
  });
}

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
  return start_traced(path, Search::no, environment, [&](Strings given) {
    return next_spawn.get()(child, path, actions, attributes, arguments, given);
  });
}

int posix_spawnp(pid_t* child, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
  return start_traced(file, Search::in_path, environment, [&](Strings given) {
    return next_spawnp.get()(child, file, actions, attributes, arguments, given);
  });
}

int system(const char* command) {
  return next_system.get()(command != nullptr ? in_traced_shell(command).c_str() : nullptr);
}

FILE* popen(const char* command, const char* mode) {
  return next_popen.get()(in_traced_shell(command).c_str(), mode);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name, modernize-avoid-variadic-functions)

}  // namespace gpuinfo::job::inject
