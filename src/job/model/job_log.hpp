#pragma once

#include <optional>

#include "job/model/recording.hpp"

// The out-of-memory messages in a job's own output.
namespace gpuinfo::job::model {

// Each figure is there only if the message has it.
struct LoggedFailure {
  enum class Library : std::uint8_t { pytorch, xla, cupy, llama_cpp, rmm };

  Library library = Library::pytorch;
  std::uint64_t line_number = 0;
  std::optional<int> gpu{};
  std::optional<std::uint64_t> requested_bytes{};
  std::optional<std::uint64_t> card_bytes{};
  std::optional<std::uint64_t> free_bytes{};
  std::optional<std::uint64_t> live_bytes{};
  std::optional<std::uint64_t> cached_bytes{};   // reserved by the pool, but not allocated
  std::optional<std::uint64_t> process_bytes{};  // all that the process held, with its context
  std::optional<std::uint64_t> limit_bytes{};
  bool exceeds_pool = false;  // RMM's maximum size
  bool is_of_cache = false;   // llama.cpp's, of keys and values

  // From the traceback before it: the innermost frame that is the user's, and its text.
  std::optional<Frame> frame{};
  std::string source_line{};
};

struct JobLog {
  std::vector<LoggedFailure> failures{};  // the first and the last ones, if there are very many
  std::uint64_t failure_count = 0;
};

}  // namespace gpuinfo::job::model
