#include "job/inject/driver.hpp"

#include <dlfcn.h>

namespace gpuinfo::job::inject {

// A sanitizer calls dlsym before any constructor has run, so nothing here may depend on a constructor.
Dlsym* next_dlsym() {
  constinit static std::atomic<Dlsym*> next{nullptr};
  if (next != nullptr) return next;
#ifdef __aarch64__
  constexpr const char* first_version = "GLIBC_2.17";
#else
  constexpr const char* first_version = "GLIBC_2.2.5";
#endif
  // A plain call of dlsym would reach our own hook, so get glibc's by its oldest symbol version, which every glibc has.
  // Then ask that for the next dlsym in search order, which may be another tool's wrapper.
  auto* glibc_dlsym = reinterpret_cast<Dlsym*>(dlvsym(RTLD_NEXT, "dlsym", first_version));
  next = reinterpret_cast<Dlsym*>(glibc_dlsym(RTLD_NEXT, "dlsym"));
  return next;
}

void* driver_symbol(const char* name) {
  constinit static std::atomic<void*> driver{nullptr};
  if (driver == nullptr) driver = dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* function = driver != nullptr ? next_dlsym()(driver, name) : nullptr;
  dlerror();  // clears our error, which the job's own dlerror() must not see
  return function;
}

}  // namespace gpuinfo::job::inject
