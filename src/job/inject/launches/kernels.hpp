#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <string>
#include <vector>

#include <cuda.h>

#include "job/inject/ring.hpp"

// What the driver says of a kernel. It is asked at the first launch, since after a fault it answers nothing.
namespace gpuinfo::job::inject {

// One for each name, and never freed.
struct KernelName {
  std::string text;
  KernelKind kind;
  std::atomic<bool> has_outlasted_wait{false};  // of --guard
};

// `kind` counts only if the name is new.
KernelName& intern_kernel_name(const std::string& text, KernelKind kind);

// `handle` may also be a CUkernel.
KernelName& name_of_kernel(CUfunction handle);

// Once a module or a context has ended, its handles may stand for other kernels.
void forget_kernel_handles();

struct KernelArguments {
  CUfunction kernel;
  void** parameters;
  void** extra;
};

struct ArgumentPointer {
  CUdeviceptr address;
  // A large struct has unused members, whose garbage is often the address of some tensor.
  bool is_in_large_struct;
};

// Each word of the arguments that could be a device address. A driver before CUDA 12.4 does not tell their sizes, and
// then there are none.
std::vector<ArgumentPointer> pointers_among(const KernelArguments& arguments);

}  // namespace gpuinfo::job::inject
