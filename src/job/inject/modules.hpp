#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

// Finds things in the libraries that the job has loaded. Nothing here loads one.
namespace gpuinfo::job::inject {

// Null if the program and its globally loaded libraries have no such symbol.
void* global_symbol(const char* name);

template <class Pointer>
bool bind(Pointer& pointer, const char* name) {
  pointer = reinterpret_cast<Pointer>(global_symbol(name));
  return pointer != nullptr;
}

// The definition that the tracer's `own` one hides, even in a library that was loaded with RTLD_LOCAL.
void* hidden_definition(const char* name, const void* own);

// A function that the tracer exports in another library's name. Whoever calls it is linked to that library.
template <class Function>
class HiddenFunction {
 public:
  constexpr HiddenFunction(const char* name, Function* own) : name_{name}, own_{own} {}

  Function* find() {
    if (found_ == nullptr)
      found_ = reinterpret_cast<Function*>(hidden_definition(name_, reinterpret_cast<void*>(own_)));
    return found_;
  }

 private:
  const char* name_;
  Function* own_;
  std::atomic<Function*> found_{nullptr};
};

// Stands for any class with a destructor that a wrapped function returns. The callee builds such an object in the first
// caller's memory, so a wrapper can pass it on without knowing its size.
struct ReturnedObject {
  ReturnedObject(const ReturnedObject&) = delete;
  ReturnedObject& operator=(const ReturnedObject&) = delete;
  ~ReturnedObject();
};

struct Module {
  std::string path;
  std::uintptr_t base = 0;
};

// How many libraries have been loaded so far. It is quick, and tells when find_module is worth trying again.
std::uint64_t count_of_loads();
std::optional<Module> find_module(std::string_view file_name);

struct Symbol {
  std::string name;
  std::uintptr_t address = 0;
  std::size_t bytes = 0;
};

// The symbols with this in their name, from the file's .symtab, which has the unexported ones too.
std::vector<Symbol> symbols_of(const Module& module, std::string_view part_of_name);

}  // namespace gpuinfo::job::inject
