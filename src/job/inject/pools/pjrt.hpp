#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

// What the tracer uses of PJRT, the C interface through which JAX drives a device's plugin. Within a major version,
// PJRT only ever appends to its table and its structs. Each function takes one struct, and returns an error or null.
namespace gpuinfo::job::inject::pjrt {

struct Buffer;
struct Device;
struct Error;
struct Executable;
using Function = Error*(void* arguments);

enum class Slot : std::uint8_t {
  error_destroy = 0,
  error_message = 1,
  event_destroy = 5,
  event_is_ready = 6,
  event_error = 7,
  client_buffer_from_host = 22,
  device_hardware_id = 31,
  device_memory_stats = 34,
  memory_kind = 36,
  executable_destroy = 40,
  executable_output_count = 44,
  loaded_destroy = 50,
  loaded_get_executable = 51,
  loaded_execute = 55,
  buffer_destroy = 58,
  buffer_size = 64,
  buffer_device = 65,
  buffer_memory = 66,
  buffer_delete = 67,
  buffer_is_deleted = 68,
  buffer_copy_to_device = 69,
  buffer_ready_event = 72,
  buffer_copy_to_memory = 92,
  executable_memory_stats = 96,
  transfer_retrieve_buffer = 104,
  client_uninitialized_buffer = 112,
  buffer_donate = 125,
  buffer_bitcast = 131,
};

struct Api {
  std::size_t size;
  void* extensions;
  std::size_t version_size;
  void* version_extensions;
  int major_version;
  int minor_version;
  std::array<Function*, 1024> functions;  // only those within `size` exist

  [[nodiscard]] bool has(Slot slot) const {
    return offsetof(Api, functions) + (static_cast<std::size_t>(slot) * sizeof(Function*)) < size &&
           (*this)[slot] != nullptr;
  }
  Function* operator[](Slot slot) const { return functions[static_cast<std::size_t>(slot)]; }
};

// Any function's struct, in which each field that the tracer uses starts a word. A plugin accepts a struct that is
// longer than its own.
struct Arguments {
  std::size_t size = sizeof(Arguments);
  void* extensions = nullptr;
  std::array<std::uint64_t, 62> words{};
};

struct ExecuteArguments {
  std::size_t size;
  void* extensions;
  Executable* executable;
  void* options;
  Buffer* const* const* inputs;  // for each device
  std::size_t device_count;
  std::size_t input_count;
  Buffer* const* const* outputs;
};

}  // namespace gpuinfo::job::inject::pjrt
