// Notices when the job starts a program that the tracer will not be loaded into, so that the report can say that this
// program's memory was not seen. The program is still started exactly as the job asked.

#include <dlfcn.h>
#include <spawn.h>
#include <unistd.h>

#include <cerrno>

#include "job/inject/driver.hpp"
#include "job/inject/writer.hpp"

namespace gpuinfo::job::inject {
namespace {

bool preloads_tracer(char* const* environment) {
  for (; environment != nullptr && *environment != nullptr; ++environment) {
    const std::string_view variable = *environment;
    if (variable.starts_with("LD_PRELOAD=")) return variable.find(library_path()) != std::string_view::npos;
  }
  return false;
}

// This may run between vfork and exec, so it must not allocate.
void note_if_untraced(std::string_view program, char* const* environment, bool searches_path) {
  if (ring() == nullptr) return;
  const int errno_before = errno;
  struct stat file{};
  const bool is_searched_for = searches_path && program.find('/') == std::string_view::npos;
  // NOLINTNEXTLINE(bugprone-suspicious-stringview-data-usage): it is a whole C string
  const bool exists = !is_searched_for && stat(program.data(), &file) == 0;
  const bool changes_user = exists && (((file.st_mode & S_ISUID) != 0 && file.st_uid != getuid()) ||
                                       ((file.st_mode & S_ISGID) != 0 && file.st_gid != getgid()));
  // Python runs ldconfig, with a bare environment, whenever it looks for a library.
  if ((exists || is_searched_for) && (changes_user || !preloads_tracer(environment) || delegates_work(program)) &&
      !program.ends_with("/ldconfig"))
    write_event({.kind = EventKind::untraced_program}, program);
  errno = errno_before;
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

using Strings = char* const*;
using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*, Strings, Strings);

constinit Next<int(const char*, Strings, Strings)> next_execve{"execve"};
constinit Next<int(const char*, Strings, Strings)> next_execvpe{"execvpe"};
constinit Next<int(const char*, Strings)> next_execv{"execv"};
constinit Next<int(const char*, Strings)> next_execvp{"execvp"};
constinit Next<Spawn> next_spawn{"posix_spawn"};
constinit Next<Spawn> next_spawnp{"posix_spawnp"};

// Resolve these at load time. In a child of fork, dlsym could deadlock on a loader lock that another thread held.
[[gnu::constructor]] void find_next_functions() {
  next_execve.get();
  next_execvpe.get();
  next_execv.get();
  next_execvp.get();
  next_spawn.get();
  next_spawnp.get();
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): glibc's names are reserved ones
#pragma GCC visibility push(default)
extern "C" {

int execve(const char* path, Strings arguments, Strings environment) noexcept {
  note_if_untraced(path, environment, false);
  return next_execve.get()(path, arguments, environment);
}

int execvpe(const char* file, Strings arguments, Strings environment) noexcept {
  note_if_untraced(file, environment, true);
  return next_execvpe.get()(file, arguments, environment);
}

int execv(const char* path, Strings arguments) noexcept {
  note_if_untraced(path, environ, false);
  return next_execv.get()(path, arguments);
}

int execvp(const char* file, Strings arguments) noexcept {
  note_if_untraced(file, environ, true);
  return next_execvp.get()(file, arguments);
}

int posix_spawn(pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
                const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
  note_if_untraced(path, environment, false);
  return next_spawn.get()(child, path, actions, attributes, arguments, environment);
}

int posix_spawnp(pid_t* child, const char* file, const posix_spawn_file_actions_t* actions,
                 const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
  note_if_untraced(file, environment, true);
  return next_spawnp.get()(child, file, actions, attributes, arguments, environment);
}
}
#pragma GCC visibility pop
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

}  // namespace gpuinfo::job::inject
