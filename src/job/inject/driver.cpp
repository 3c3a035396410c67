#include "job/inject/driver.hpp"

#include <dlfcn.h>
#include <link.h>

#include <string_view>

#include "job/inject/policies/card.hpp"

#pragma weak dlvsym

namespace gpuinfo::job::inject {
namespace {

// musl has no dlvsym, so its dlsym is found in its symbol table. It does not relocate the dynamic section.
// NOLINTBEGIN(performance-no-int-to-ptr): the loader gives addresses as integers
Dlsym* dlsym_of_musl() {
  const auto* libc = static_cast<const link_map*>(dlopen("libc.so", RTLD_LAZY));
  const auto table = [&](ElfW(Sxword) tag) {
    const auto* entry = libc->l_ld;
    while (entry->d_tag != tag) ++entry;
    return libc->l_addr + entry->d_un.d_ptr;
  };
  const auto* names = reinterpret_cast<const char*>(table(DT_STRTAB));
  const auto* symbol = reinterpret_cast<const ElfW(Sym)*>(table(DT_SYMTAB));
  while (std::string_view{names + symbol->st_name} != "dlsym") ++symbol;
  return reinterpret_cast<Dlsym*>(libc->l_addr + symbol->st_value);
}
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace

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
  auto* libc_dlsym =
      &dlvsym != nullptr ? reinterpret_cast<Dlsym*>(dlvsym(RTLD_NEXT, "dlsym", first_version)) : dlsym_of_musl();
  next = reinterpret_cast<Dlsym*>(libc_dlsym(RTLD_NEXT, "dlsym"));
  return next;
}

void* driver_symbol(const char* name) {
  constinit static std::atomic<void*> cuda{nullptr};
  constinit static std::atomic<void*> nvml{nullptr};
  const bool is_of_nvml = name[0] == 'n';
  auto& library = is_of_nvml ? nvml : cuda;
  if (library == nullptr) library = dlopen(is_of_nvml ? nvml_library : "libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  void* function = library != nullptr ? next_dlsym()(library, name) : nullptr;
  dlerror();  // clears our error, which the job's own dlerror() must not see
  return function;
}

bool is_behind_forwarder(void* function, const char* name) {
  Dl_info library{};
  // Another tool's hook of the same name is no driver, and has to stay in the way.
  if (dladdr(function, &library) == 0 ||
      std::string_view{library.dli_fname}.find("/libcuda.so.") == std::string_view::npos)
    return false;
  void* driver = dlopen(library.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  const bool matches = driver != nullptr && next_dlsym()(driver, name) == function;
  if (driver != nullptr) dlclose(driver);
  dlerror();
  return matches;
}

std::optional<std::uint64_t> free_bytes_on(CUdevice device) {
  std::size_t free = 0;
  std::size_t total = 0;
  CUdevice current = -1;
  const bool is_known = query::current_device(&current) && current == device && query::free_memory(&free, &total);
  if (is_known) shrink_to_card(&free, &total);
  return is_known ? std::optional{free} : std::nullopt;
}

}  // namespace gpuinfo::job::inject
