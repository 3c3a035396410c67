#pragma once

#include "job/diagnose/out_of_memory.hpp"
#include "job/model/job_log.hpp"

namespace gpuinfo::job::diagnose {

// What the figures of one message prove, and no more.
struct LogReading {
  Diagnosis diagnosis = Diagnosis::unknown;
  std::string cause;  // a few words
  std::string detail;
  std::string remedy{};  // empty if the figures point to none
  std::uint64_t saves_bytes = 0;
};

LogReading read_message(const model::LoggedFailure& failure);

// "pytorch"
std::string_view key_of(model::LoggedFailure::Library library);

}  // namespace gpuinfo::job::diagnose
