#pragma once

#include <sys/types.h>

#include "core/file_descriptor.hpp"

namespace gpuinfo::process {

// Tells a signal to the whole process group from one to gpuinfo's own processes. It is a child that blocks every
// signal, so that those it gets stay pending. It runs cat, so that pidof, pkill and killall do not take it for gpuinfo.
class SignalWitness {
 public:
  SignalWitness();
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  [[nodiscard]] bool has_received(int signal_number) const;

 private:
  FileDescriptor input_;  // the child ends when this is closed
  pid_t pid_ = -1;
};

}  // namespace gpuinfo::process
