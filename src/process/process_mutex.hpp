#pragma once

#include "core/file_descriptor.hpp"

namespace gpuinfo::process {

// A mutex shared by the workers that are forked after its creation. A worker that dies releases it.
class ProcessMutex {
 public:
  ProcessMutex();

  class Lock {
   public:
    // Proceeds without the lock if one worker has held it for 30 s, since that worker may be hung.
    explicit Lock(const ProcessMutex& mutex);
    Lock(const Lock&) = delete;
    Lock& operator=(const Lock&) = delete;
    ~Lock();

   private:
    int file_;
  };

 private:
  FileDescriptor file_;
};

}  // namespace gpuinfo::process
