// The tracer has to load wherever the job runs, as in a container with an older glibc or with musl. So it is linked
// against no libc, which leaves its symbols without versions. This file defines, for the tracer alone, what not every
// libc exports. tests/scripts/portability.test tries the result.

#include <cxxabi.h>
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <span>

// NOLINTBEGIN(readability-identifier-naming): the names are the runtimes'
extern "C" {

[[gnu::weak, gnu::visibility("default")]] int __register_atfork(void (*)(), void (*)(), void (*)(), void* library);

// glibc 2.32. libstdc++ reads it to avoid atomics.
char portable_single_threaded __asm__("__libc_single_threaded") = 0;

// glibc 2.33. Before that, it was in a static library, like the next two.
int portable_stat(const char* path, struct stat* status) __asm__("stat");
int portable_stat(const char* path, struct stat* status) {
  return static_cast<int>(syscall(SYS_newfstatat, AT_FDCWD, path, status, 0));
}

int portable_atexit(void (*function)()) __asm__("atexit");
int portable_atexit(void (*function)()) {
  return abi::__cxa_atexit(reinterpret_cast<void (*)(void*)>(function), nullptr, nullptr);
}

// With musl there is no CUDA driver, and so nothing to do at a fork.
int portable_atfork(void (*prepare)(), void (*in_parent)(), void (*in_child)()) __asm__("pthread_atfork");
int portable_atfork(void (*prepare)(), void (*in_parent)(), void (*in_child)()) {
  return __register_atfork != nullptr ? __register_atfork(prepare, in_parent, in_child, nullptr) : 0;
}

// floor is in libm, which a job may not load. Some builds of libstdc++ call it, only to size a hash table.
double portable_floor(double bucket_count) __asm__("floor");
double portable_floor(double bucket_count) {
  return static_cast<double>(static_cast<std::uint64_t>(bucket_count));
}

#ifdef DLFO_STRUCT_HAS_EH_DBASE
// glibc 2.35. The unwinder of a GCC that was built with it finds a library's tables this way.
int portable_find_object(void* address, dl_find_object* result) __asm__("_dl_find_object");
int portable_find_object(void* address, dl_find_object* result) {
  *result = {};
  result->dlfo_map_start = address;
  const auto look_in = [](dl_phdr_info* module, std::size_t /*size*/, void* argument) {
    auto& found = *static_cast<dl_find_object*>(argument);
    const auto offset = reinterpret_cast<ElfW(Addr)>(found.dlfo_map_start) - module->dlpi_addr;
    int has_address = 0;
    found.dlfo_eh_frame = nullptr;
    for (const auto& segment : std::span{module->dlpi_phdr, module->dlpi_phnum}) {
      if (segment.p_type == PT_LOAD && offset - segment.p_vaddr < segment.p_memsz) has_address = 1;
      if (segment.p_type != PT_GNU_EH_FRAME) continue;
      // NOLINTNEXTLINE(performance-no-int-to-ptr): the loader gives addresses as integers
      found.dlfo_eh_frame = reinterpret_cast<void*>(module->dlpi_addr + segment.p_vaddr);
    }
    return has_address;
  };
  return dl_iterate_phdr(look_in, result) != 0 ? 0 : -1;
}
#endif
}

// libstdc++'s own brings in the demangler, and with it glibc's fortified stdio.
namespace __gnu_cxx {
void __verbose_terminate_handler() {
  std::abort();
}
}  // namespace __gnu_cxx
// NOLINTEND(readability-identifier-naming)
