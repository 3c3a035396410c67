// Stands between libtorch_python and the autograd engine, so that what a backward pass allocates has the line that
// started the pass.

#include "job/inject/modules.hpp"
#include "job/inject/stacks/python.hpp"
#include "job/inject/stacks/stacks.hpp"

namespace gpuinfo::job::inject {
namespace {

// If the pass throws, the destructor does not run, and its stack stands until this thread's next pass.
class InBackwardPass {
 public:
  InBackwardPass() {
    if (has_python()) begin_backward_pass();
  }
  InBackwardPass(const InBackwardPass&) = delete;
  InBackwardPass& operator=(const InBackwardPass&) = delete;
  ~InBackwardPass() { end_backward_pass(); }
};

}  // namespace

// torch::autograd::Engine::execute(const edge_list&, const variable_list&, bool, bool, bool, const edge_list&)
#define GPUINFO_EXECUTE \
  "_ZN5torch8autograd6Engine7executeERKSt6vectorINS0_4EdgeESaIS3_EERKS2_IN2at6TensorESaIS9_EEbbbS7_"

// NOLINTNEXTLINE(misc-use-internal-linkage): the loader binds libtorch_python to it
[[gnu::visibility("default")]] ReturnedObject execute_backward(void* engine, const void* roots, const void* inputs,
                                                               bool keeps_graph, bool creates_graph, bool accumulates,
                                                               const void* outputs) __asm__(GPUINFO_EXECUTE);

ReturnedObject execute_backward(void* engine, const void* roots, const void* inputs, bool keeps_graph,
                                bool creates_graph, bool accumulates, const void* outputs) {
  constinit static HiddenFunction original{GPUINFO_EXECUTE, &execute_backward};
  const InBackwardPass guard;
  return original.find()(engine, roots, inputs, keeps_graph, creates_graph, accumulates, outputs);
}

}  // namespace gpuinfo::job::inject
