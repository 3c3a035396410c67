#include "driver/shared_library.hpp"

#include <dlfcn.h>
#include <link.h>

#include <filesystem>

#include <fmt/format.h>

#include "core/heartbeat.hpp"
#include "core/remedies.hpp"
#include "gpuinfo/error.hpp"

namespace gpuinfo::driver {
namespace {

void* load(const char* soname) {
  const InsideDriver inside{"dlopen", CallKind::driver_start_up};
  return dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
}

}  // namespace

SharedLibrary::SharedLibrary(const char* soname) : handle_{load(soname)} {
  if (handle_ != nullptr) return;
  throw NoDriverError{
      "No NVIDIA driver was found.", fmt::format("{}.", dlerror()),
      remedies::or_tell_provider(
          "Install the NVIDIA driver, or start this container with GPU access (docker run --gpus all)."),
      Cause::library_absent};
}

std::optional<SharedLibrary> SharedLibrary::if_present(const char* soname) {
  return load(soname) == nullptr ? std::nullopt : std::optional{SharedLibrary{soname}};
}

void* SharedLibrary::symbol(const char* name) const {
  return dlsym(handle_, name);
}

std::string SharedLibrary::path() const {
  link_map* map = nullptr;
  dlinfo(handle_, RTLD_DI_LINKMAP, static_cast<void*>(&map));
  return std::filesystem::weakly_canonical(map->l_name);
}

}  // namespace gpuinfo::driver
