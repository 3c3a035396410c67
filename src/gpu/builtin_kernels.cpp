#include "gpu/builtin_kernels.hpp"

#include "gpu/native.hpp"

namespace gpuinfo {

BuiltinKernels::BuiltinKernels(const void* image) {
  context_in_use();
  CUmodule module = nullptr;
  cuda().load_module(&module, image, 0, nullptr, nullptr);
  module_.reset(module);
}

void BuiltinKernels::Unload::operator()(void* module) const noexcept {
  cuda().synchronize_context.attempt();  // an exception may have left its kernels running
  cuda().unload_module.attempt(static_cast<CUmodule>(module));
}

void* BuiltinKernels::function(const char* name) const {
  const std::scoped_lock lock{mutex_};
  auto& known = functions_[name];
  if (known == nullptr) {
    CUfunction found = nullptr;
    cuda().module_function(&found, static_cast<CUmodule>(module_.get()), name);
    known = found;
  }
  return known;
}

void BuiltinKernels::launch(void* function, const Stream& stream, const LaunchShape& shape, void* arguments) {
  const ScopedContext scope{stream.context()};
  if (shape.shared_bytes > 48 * KiB) {
    cuda().set_function_attribute(static_cast<CUfunction>(function), CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                  static_cast<int>(shape.shared_bytes));
  }
  cuda().launch(static_cast<CUfunction>(function), static_cast<unsigned>(shape.blocks), 1, 1, shape.threads, 1, 1,
                shape.shared_bytes, native(stream), &arguments, nullptr);
}

}  // namespace gpuinfo
