#pragma once

#include <functional>
#include <map>
#include <set>
#include <string>
#include <vector>

#include <cuda.h>
#include <cudaTypedefs.h>

#include "libraries/world.hpp"

// The state of the simulated libcuda.so.1. One lock guards all of it.
namespace standin {

struct Device {
  int gpu = 0;
  std::string uuid;
  std::string name;
  std::uint64_t total_bytes = 0;
  std::uint64_t offered_bytes = 0;
  std::uint64_t allocated_bytes = 0;
  std::uint64_t context_bytes = 0;
  CUctx_st* primary = nullptr;
  int primary_retains = 0;

  void tell_nvml() const { note_held(uuid, allocated_bytes + context_bytes); }
  [[nodiscard]] const Gpu& simulated() const { return scenario().gpus.at(static_cast<std::size_t>(gpu)); }
};

// The devices that CUDA_VISIBLE_DEVICES leaves visible, once cuInit has run.
std::vector<Device>& devices();

// Aborts if the thread has no current context, or that context has been destroyed.
CUctx_st& current_context();

// Thrown by an implementation to make its call return the code.
struct Failure {
  CUresult result;
  std::uint64_t address = 0;  // of a kernel's fault
};

// Takes the lock, applies the scenario's faults and any sticky error, and runs the call.
CUresult enter(const char* name, const std::function<void()>& call);

struct Entry {
  int version;
  void* address;
};
using Exports = std::map<std::string, Entry>;

template <class Pointer, auto implementation>
struct Exported;

template <class... Arguments, auto implementation>
struct Exported<CUresult (*)(Arguments...), implementation> {
  static inline const char* name = nullptr;

  static Entry as(const char* function, int version) {
    name = function;
    CUresult (*const pointer)(Arguments...) = [](Arguments... arguments) {
      return enter(name, [&] { implementation(arguments...); });
    };
    return {version, reinterpret_cast<void*>(pointer)};
  }
};

// Typed from the real header, so an implementation with the wrong arguments does not compile.
#define EXPORT(function, version, implementation) \
  {#function, Exported<PFN_##function##_v##version, implementation>::as(#function, version)}

Exports device_exports();
Exports memory_exports();
Exports stream_exports();
Exports module_exports();

}  // namespace standin

// NOLINTBEGIN(readability-identifier-naming): the name is CUDA's
struct CUctx_st {
  standin::Device* device;
  CUresult sticky_error = CUDA_SUCCESS;
  std::map<const void*, const char*> resources{};  // any left when the context is destroyed have leaked
  std::set<const standin::Device*> peers{};        // the devices to which peer access is enabled

  void add(const void* resource, const char* kind) { resources.emplace(resource, kind); }
};
// NOLINTEND(readability-identifier-naming)

namespace standin {

// Aborts unless the resource is alive, and returns its context.
CUctx_st& owner_of(const void* resource, const char* kind);
void forget(const void* resource, const char* kind);

}  // namespace standin
