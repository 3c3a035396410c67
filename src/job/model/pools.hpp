#pragma once

#include <optional>
#include <string_view>

#include "job/model/recording.hpp"

namespace gpuinfo::job::model {

// A library that serves its arrays from larger blocks of the driver, called segments.
enum class Pool : std::uint8_t { pytorch, cupy, jax };

// "pytorch", as JSON has it, and "PyTorch"
std::string_view key_of(Pool pool);
std::string_view name_of(Pool pool);

Source source_of(Pool pool, bool has_segments);

// The pool for which a driver call with this stack got a segment.
std::optional<Pool> pool_behind(const Recording& recording, StackId stack);

}  // namespace gpuinfo::job::model
