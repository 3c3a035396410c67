// A libcuda.so.1 like WSL's, which forwards each call to the driver that the variable REAL_DRIVER names.

#include <dlfcn.h>

#include <cstdlib>

namespace {

using Function = int(void*, void*, void*, void*, void*);

Function* real(const char* name) {
  static void* const driver = dlopen(std::getenv("REAL_DRIVER"), RTLD_NOW);
  return reinterpret_cast<Function*>(dlsym(driver, name));
}

}  // namespace

#define FORWARD(name)                                                \
  extern "C" int name(void* a, void* b, void* c, void* d, void* e) { \
    return real(#name)(a, b, c, d, e);                               \
  }

// NOLINTBEGIN(readability-identifier-naming)
FORWARD(cuGetProcAddress_v2)
FORWARD(cuMemAlloc_v2)
FORWARD(cuMemFree_v2)
FORWARD(cuCtxGetDevice)
FORWARD(cuDeviceGetUuid_v2)
// NOLINTEND(readability-identifier-naming)
