#include "job/inject/modules.hpp"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <unistd.h>

#include <algorithm>

#include "job/inject/driver.hpp"

namespace gpuinfo::job::inject {
namespace {

std::vector<Module> loaded_modules() {
  std::vector<Module> all;
  const auto add = [](dl_phdr_info* module, std::size_t /*size*/, void* argument) {
    static_cast<std::vector<Module>*>(argument)->push_back({module->dlpi_name, module->dlpi_addr});
    return 0;
  };
  dl_iterate_phdr(add, &all);
  return all;
}

// Empty if the file does not have that much.
template <class T>
std::vector<T> read_array(int file, std::uint64_t offset, std::uint64_t bytes) {
  constexpr std::uint64_t most_bytes = 64U << 20U;
  std::vector<T> items(bytes <= most_bytes ? bytes / sizeof(T) : 0);
  const auto size = items.size() * sizeof(T);
  if (pread(file, items.data(), size, static_cast<off_t>(offset)) != static_cast<ssize_t>(size)) items.clear();
  return items;
}

std::vector<Symbol> read_symbols(int file, std::uintptr_t base, std::string_view part_of_name) {
  std::vector<Symbol> found;
  const auto header = read_array<ElfW(Ehdr)>(file, 0, sizeof(ElfW(Ehdr)));
  if (header.empty()) return found;
  const auto sections = read_array<ElfW(Shdr)>(file, header[0].e_shoff, header[0].e_shnum * sizeof(ElfW(Shdr)));
  const auto table = std::ranges::find(sections, SHT_SYMTAB, &ElfW(Shdr)::sh_type);
  if (table == sections.end() || table->sh_link >= sections.size()) return found;
  auto names = read_array<char>(file, sections[table->sh_link].sh_offset, sections[table->sh_link].sh_size);
  names.push_back('\0');
  for (const auto& symbol : read_array<ElfW(Sym)>(file, table->sh_offset, table->sh_size)) {
    const std::string_view name = symbol.st_name < names.size() ? &names[symbol.st_name] : "";
    if (symbol.st_shndx != SHN_UNDEF && name.find(part_of_name) != std::string_view::npos)
      found.push_back({std::string{name}, base + symbol.st_value, symbol.st_size});
  }
  return found;
}

}  // namespace

void* global_symbol(const char* name) {
  void* found = next_dlsym()(RTLD_DEFAULT, name);
  dlerror();
  return found;
}

void* hidden_definition(const char* name, const void* own) {
  void* found = next_dlsym()(RTLD_NEXT, name);
  for (const auto& module : found == nullptr ? loaded_modules() : std::vector<Module>{}) {
    void* library = module.path.empty() ? nullptr : dlopen(module.path.c_str(), RTLD_LAZY | RTLD_NOLOAD);
    if (library == nullptr) continue;
    found = next_dlsym()(library, name);
    if (found != nullptr && found != own) break;  // the library stays open, so that the address stays valid
    found = nullptr;
    dlclose(library);
  }
  dlerror();
  return found;
}

std::uint64_t count_of_loads() {
  std::uint64_t count = 0;
  const auto read_count = [](dl_phdr_info* module, std::size_t /*size*/, void* argument) {
    *static_cast<std::uint64_t*>(argument) = module->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read_count, &count);
  return count;
}

std::optional<Module> find_module(std::string_view file_name) {
  for (auto& module : loaded_modules()) {
    if (module.path.compare(module.path.rfind('/') + 1, file_name.size(), file_name) == 0) return std::move(module);
  }
  return std::nullopt;
}

std::vector<Symbol> symbols_of(const Module& module, std::string_view part_of_name) {
  const int file = open(module.path.c_str(), O_RDONLY | O_CLOEXEC);
  auto found = read_symbols(file, module.base, part_of_name);
  if (file >= 0) close(file);
  return found;
}

}  // namespace gpuinfo::job::inject
