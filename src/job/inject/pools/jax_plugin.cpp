#include "job/inject/pools/jax_plugin.hpp"

#include <bit>
#include <string_view>

namespace gpuinfo::job::inject {
namespace {

using pjrt::Slot;

std::uint64_t word_of(const void* pointer) {
  return reinterpret_cast<std::uintptr_t>(pointer);
}

}  // namespace

std::optional<JaxPlugin::Words> JaxPlugin::ask(Slot slot, std::uint64_t subject) const {
  pjrt::Arguments arguments{.words = {subject}};
  auto* error = (*api_)[slot](&arguments);
  if (error == nullptr) return arguments.words;
  destroy(Slot::error_destroy, word_of(error));
  return std::nullopt;
}

pjrt::Error* JaxPlugin::call(Slot slot, std::uint64_t subject) const {
  pjrt::Arguments arguments{.words = {subject}};
  return (*api_)[slot](&arguments);
}

// PJRT_Error_Destroy returns nothing, and the others cannot fail.
void JaxPlugin::destroy(Slot slot, std::uint64_t subject) const {
  pjrt::Arguments arguments{.words = {subject}};
  (*api_)[slot](&arguments);
}

std::optional<JaxPlugin::Placement> JaxPlugin::placement_of(const pjrt::Buffer* buffer) const {
  const auto memory = ask(Slot::buffer_memory, word_of(buffer));
  const auto kind = memory ? ask(Slot::memory_kind, (*memory)[1]) : std::nullopt;
  if (kind && std::string_view{std::bit_cast<const char*>((*kind)[1]), (*kind)[2]}.ends_with("host"))
    return std::nullopt;
  const auto size = ask(Slot::buffer_size, word_of(buffer));
  const auto device = ask(Slot::buffer_device, word_of(buffer));
  const auto ordinal = device ? ask(Slot::device_hardware_id, (*device)[1]) : std::nullopt;
  if (!size || !device || !ordinal) return std::nullopt;
  return Placement{std::bit_cast<pjrt::Device*>((*device)[1]), static_cast<int>((*ordinal)[1]), (*size)[1]};
}

bool JaxPlugin::is_deleted(const pjrt::Buffer* buffer) const {
  const auto answer = ask(Slot::buffer_is_deleted, word_of(buffer));
  return answer && (*answer)[1] != 0;
}

JaxPlugin::Program JaxPlugin::describe(const pjrt::Executable* loaded) const {
  const auto executable = ask(Slot::loaded_get_executable, word_of(loaded));
  if (!executable) return {};
  const auto outputs = ask(Slot::executable_output_count, (*executable)[1]);
  const auto sizes = ask(Slot::executable_memory_stats, (*executable)[1]);
  destroy(Slot::executable_destroy, (*executable)[1]);
  constexpr std::size_t temp_size_in_bytes = 5;
  return {outputs ? (*outputs)[1] : 0, sizes ? (*sizes)[temp_size_in_bytes] : 0};
}

std::optional<JaxPlugin::PoolCounters> JaxPlugin::counters_of(const pjrt::Device* device) const {
  const auto stats = ask(Slot::device_memory_stats, word_of(device));
  if (!stats) return std::nullopt;
  // Each of these is followed by a word that says whether it is set.
  constexpr std::size_t peak_bytes_in_use = 2;
  constexpr std::size_t bytes_limit = 8;
  const auto field = [&](std::size_t word) {
    return (*stats)[word + 1] != 0 ? std::optional{(*stats)[word]} : std::nullopt;
  };
  return PoolCounters{field(peak_bytes_in_use).value_or(0), field(bytes_limit)};
}

std::string JaxPlugin::message_of(const pjrt::Error* error) const {
  pjrt::Arguments arguments{.words = {word_of(error)}};
  (*api_)[Slot::error_message](&arguments);
  return {std::bit_cast<const char*>(arguments.words[1]), arguments.words[2]};
}

std::optional<std::string> JaxPlugin::failure_behind(const pjrt::Buffer* buffer) const {
  const auto made = ask(Slot::buffer_ready_event, word_of(buffer));
  if (!made) return std::nullopt;
  const auto event = (*made)[1];
  const auto is_ready = ask(Slot::event_is_ready, event);
  std::optional<std::string> message;
  if (const auto* error = is_ready && (*is_ready)[1] != 0 ? call(Slot::event_error, event) : nullptr) {
    message = message_of(error);
    destroy(Slot::error_destroy, word_of(error));
  }
  destroy(Slot::event_destroy, event);
  return message;
}

}  // namespace gpuinfo::job::inject
