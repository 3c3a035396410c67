#pragma once

#include <sys/types.h>

#include <string>
#include <vector>

namespace gpuinfo::process {

// Tells a signal that the job got too from one that went only to gpuinfo's own processes. It is a child in the job's
// process group that blocks every signal, so that those it gets stay pending. It runs cat, so that `pkill gpuinfo`
// misses it, and has the job's words as its arguments, so that `pkill -f train.py` finds it.
class SignalWitness {
 public:
  explicit SignalWitness(std::vector<std::string> words);
  SignalWitness(const SignalWitness&) = delete;
  SignalWitness& operator=(const SignalWitness&) = delete;
  ~SignalWitness();

  [[nodiscard]] bool has_received(int signal_number) const;

 private:
  pid_t pid_ = -1;
};

}  // namespace gpuinfo::process
