#include "job/record/symbols.hpp"

#include <cxxabi.h>
#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>
#include <gelf.h>

#include <algorithm>
#include <memory>
#include <span>
#include <utility>

#include <fmt/format.h>

#include "core/cancellation.hpp"
#include "core/file_descriptor.hpp"
#include "core/text.hpp"
#include "job/model/frames.hpp"

namespace gpuinfo::job::record {
namespace {

using model::Frame;

// The frames for each address in a module, the innermost first. An address in inlined code has several.
using Names = std::map<std::uint64_t, std::vector<model::Frame>>;

template <class T>
using Allocated = std::unique_ptr<T, decltype([](T* memory) { std::free(memory); })>;

// "load(int, char const*) [clone .cold]" gives "load".
std::string function_name(const char* symbol) {
  if (symbol == nullptr) return "";
  if (!std::string_view{symbol}.starts_with("_Z")) return symbol;
  const Allocated<char> demangled{abi::__cxa_demangle(symbol, nullptr, nullptr, nullptr)};
  std::string name = demangled ? demangled.get() : symbol;
  for (constexpr std::string_view noise = "(anonymous namespace)::"; contains(name, noise);)
    name.erase(name.find(noise), noise.size());
  auto position = name.rfind(')');
  for (int depth = 0; position < name.size(); --position) {
    depth += name[position] == ')' ? 1 : name[position] == '(' ? -1 : 0;
    if (depth == 0) break;
  }
  return name.substr(0, position);
}

void find_functions(Elf* elf, Names& names) {
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr; section = elf_nextscn(elf, section)) {
    GElf_Shdr header{};
    if (gelf_getshdr(section, &header) == nullptr || (header.sh_type != SHT_SYMTAB && header.sh_type != SHT_DYNSYM))
      continue;
    auto* table = elf_getdata(section, nullptr);
    GElf_Sym symbol{};
    for (int i = 0; gelf_getsym(table, i, &symbol) != nullptr; ++i) {
      if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC) continue;
      for (auto each = names.lower_bound(symbol.st_value);
           each != names.end() && each->first - symbol.st_value < symbol.st_size; ++each)
        each->second.back().function = function_name(elf_strptr(elf, header.sh_link, symbol.st_name));
    }
  }
}

std::uint64_t number_of(Dwarf_Die& entry, unsigned name) {
  Dwarf_Attribute attribute{};
  Dwarf_Word number = 0;
  dwarf_formudata(dwarf_attr(&entry, name, &attribute), &number);
  return number;
}

std::string name_of_inlined(Dwarf_Die& call) {
  Dwarf_Attribute attribute{};
  const char* mangled = dwarf_formstring(dwarf_attr_integrate(&call, DW_AT_linkage_name, &attribute));
  return function_name(mangled != nullptr ? mangled : dwarf_diename(&call));
}

// Adds the file and line, and a frame for each inlined call. `frames` must already name the outermost function.
void find_lines(Dwarf_Die& unit, std::uint64_t address, std::vector<model::Frame>& frames) {
  auto* row = dwarf_getsrc_die(&unit, address);
  const char* file = row != nullptr ? dwarf_linesrc(row, nullptr, nullptr) : nullptr;
  int line = 0;
  if (file == nullptr || dwarf_lineno(row, &line) != 0) return;
  frames.back().file = file;
  frames.back().line = static_cast<std::uint64_t>(line);

  Dwarf_Die* found = nullptr;
  if (dwarf_getscopes(&unit, address, &found) <= 0) return;
  const Allocated<Dwarf_Die> innermost{found};
  const int count = dwarf_getscopes_die(innermost.get(), &found);
  Dwarf_Files* files = nullptr;
  if (count <= 0) return;
  const Allocated<Dwarf_Die> scopes{found};
  dwarf_getsrcfiles(&unit, &files, nullptr);
  for (auto& scope : std::span{scopes.get(), static_cast<std::size_t>(count)}) {
    if (dwarf_tag(&scope) != DW_TAG_inlined_subroutine) continue;
    const char* calling_file = dwarf_filesrc(files, number_of(scope, DW_AT_call_file), nullptr, nullptr);
    if (calling_file == nullptr) continue;
    model::Frame caller{calling_file, number_of(scope, DW_AT_call_line), frames.back().function, frames.back().module};
    frames.back().function = name_of_inlined(scope);
    frames.push_back(std::move(caller));
  }
}

// Walks every compilation unit, since clang writes no address index (.debug_aranges).
void find_lines(Elf* elf, Names& names) {
  const std::unique_ptr<Dwarf, int (*)(Dwarf*)> dwarf{dwarf_begin_elf(elf, DWARF_C_READ, nullptr), dwarf_end};
  Dwarf_CU* next = nullptr;
  for (Dwarf_Die unit{}; dwarf && dwarf_get_units(dwarf.get(), next, &next, nullptr, nullptr, &unit, nullptr) == 0;) {
    Dwarf_Addr base = 0;
    Dwarf_Addr start = 0;
    Dwarf_Addr end = 0;
    for (std::ptrdiff_t range = 0; (range = dwarf_ranges(&unit, range, &base, &start, &end)) > 0;) {
      // Skip ranges that start at 0: they describe code that the linker discarded.
      for (auto each = names.lower_bound(start); start > 0 && each != names.end() && each->first < end; ++each) {
        if (each->second.back().line == 0) find_lines(unit, each->first, each->second);
      }
    }
  }
}

void look_up(const std::string& module, Names& names) {
  for (auto& [address, frames] : names) frames = {{module, 0, "", module}};
  const FileDescriptor file{open(module.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)};
  elf_version(EV_CURRENT);
  if (const std::unique_ptr<Elf, int (*)(Elf*)> elf{elf_begin(file.number(), ELF_C_READ_MMAP, nullptr), elf_end}; elf) {
    find_functions(elf.get(), names);
    find_lines(elf.get(), names);
  }
  for (auto& [address, frames] : names) {
    if (auto& frame = frames.back(); frame.function.empty() && frame.line == 0)
      frame.file += fmt::format("+{:#x}", address);
  }
}

}  // namespace

std::string kernel_name(const std::string& symbol) {
  return model::without_template_arguments(function_name(symbol.c_str()));
}

void name_native_frames(model::Recording& recording) {
  const auto unnamed = std::exchange(recording.frames, {});
  std::map<std::string, Names> modules;
  for (const auto& frame : unnamed) {
    if (!frame.module.empty()) modules[frame.module].try_emplace(frame.line);
  }
  for (auto& [module, names] : modules) {
    throw_if_cancelled("reading the job's symbols");
    look_up(module, names);
  }

  std::map<model::Frame, std::uint32_t> indices;
  std::vector<std::vector<std::uint32_t>> named_frames;  // for each of the unnamed
  for (const auto& raw : unnamed) {
    auto& named = named_frames.emplace_back();
    for (const auto& frame : raw.module.empty() ? std::vector{raw} : modules.at(raw.module).at(raw.line)) {
      const auto [known, is_new] = indices.try_emplace(frame, recording.frames.size());
      if (is_new) recording.frames.push_back(frame);
      named.push_back(known->second);
    }
  }
  for (auto& stack : recording.stacks) {
    for (const auto raw : std::exchange(stack, {})) {
      for (const auto index : named_frames[raw]) {
        if (model::is_runtime_call(recording.frames[index])) stack.clear();
        stack.push_back(index);
      }
    }
  }
}

}  // namespace gpuinfo::job::record
