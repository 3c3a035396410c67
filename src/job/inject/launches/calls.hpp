#pragma once

#include "job/inject/captures.hpp"
#include "job/inject/graphs.hpp"
#include "job/inject/launches/graph_pointers.hpp"
#include "job/inject/launches/launch_log.hpp"
#include "job/inject/policies/guard.hpp"

// What each driver call that starts work, or waits for it, means for a crash. See job/inject/calls.hpp for `call`.
namespace gpuinfo::job::inject::calls {

inline bool has_launched(CUresult result) {
  return result == CUDA_SUCCESS || (launches_block() && is_fatal(result));
}

// Runs what would start the work on a stream that is not being captured.
CUresult start_guarded(const auto& call, GuardedWork work) {
  if (const auto earlier = prepare_guarded(work); earlier != CUDA_SUCCESS) return earlier;
  const auto result = call();
  return has_launched(result) ? follow_guarded(std::move(work), result) : result;
}

inline void log_unguarded(const Launch& launch, CUresult result) {
  const auto number = log_launch(launch);
  if (launches_block() && result == CUDA_SUCCESS) clear_stream(identity_of(launch.stream), number);
}

CUresult launch_kernel(const auto& call, const KernelArguments& arguments, CUstream stream) {
  if (arguments.kernel == nullptr) return call();
  const bool runs = !is_captured(stream);
  if (guards() && runs) {
    auto& name = name_of_kernel(arguments.kernel);
    return start_guarded(
        call, {&name, stream,
               name.kind == KernelKind::collective ? std::vector<ArgumentPointer>{} : pointers_among(arguments)});
  }
  const auto result = call();
  if (!has_launched(result)) return result;
  const auto& name = name_of_kernel(arguments.kernel);  // also in a capture, since only the launch shows its library
  if (runs && name.kind == KernelKind::own) log_unguarded({&name, stream, pointers_among(arguments)}, result);
  if (runs && name.kind != KernelKind::own) log_unguarded({&name, stream}, result);
  return result;
}

CUresult launch_graph(const auto& call, CUgraphExec executable, CUstream stream) {
  if (is_captured(stream)) return call();
  if (!graph_fits_on_card(executable)) return CUDA_ERROR_OUT_OF_MEMORY;
  const auto contents = contents_of(executable);
  auto* name = contents && contents->likeliest_kernel != nullptr ? contents->likeliest_kernel
                                                                 : &intern_kernel_name("", KernelKind::own);
  const auto replay = [&] {
    const auto result = call();
    note_launch(executable, result);
    if (contents && has_launched(result)) tell_of_replay(executable);
    return result;
  };
  if (guards())
    return start_guarded(replay,
                         {name, stream, contents ? contents->pointers : std::vector<ArgumentPointer>{}, executable});
  const auto result = replay();
  if (has_launched(result)) log_unguarded({name, stream, {}, executable}, result);
  return result;
}

// Without `bytes`, the extent is not checked.
CUresult touch_memory(const auto& call, const char* name, std::initializer_list<CUdeviceptr> addresses,
                      std::size_t bytes, CUstream stream) {
  if (!guards() || is_captured(stream)) return call();
  GuardedWork work{.kernel = &intern_kernel_name(name, KernelKind::library), .stream = stream, .extent_bytes = bytes};
  for (const auto address : addresses) work.pointers.push_back({address, false});
  return start_guarded(call, std::move(work));
}

CUresult copy(const auto& call, CUdeviceptr to, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return bytes == 0 ? call() : touch_memory(call, "cudaMemcpy", {to, from}, bytes, stream);
}

CUresult copy_shape(const auto& call, CUstream stream) {
  return touch_memory(call, "cudaMemcpy", {}, 0, stream);
}

CUresult fill(const auto& call, CUdeviceptr to, std::size_t bytes, CUstream stream) {
  return bytes == 0 ? call() : touch_memory(call, "cudaMemset", {to}, bytes, stream);
}

// `clear` gets the latest launch before the call, if the call has shown that its work has ended well.
CUresult wait(const auto& call, const auto& clear) {
  const auto latest = latest_launch();
  const auto result = call();
  // With a core dump armed, the driver may report no error for a kernel that has faulted.
  if (const auto found = guards() && result == CUDA_SUCCESS ? check_guarded() : CUDA_SUCCESS; found != CUDA_SUCCESS)
    return found;
  if (result == CUDA_SUCCESS) clear(latest);
  return result;
}

CUresult wait_for_context(const auto& call, CUcontext context = nullptr) {
  return wait(call, [=](LaunchNumber latest) {
    if (CUcontext current = nullptr; context == nullptr || (query::current_context(&current) && current == context))
      clear_context(latest);
  });
}

CUresult wait_for_stream(const auto& call, CUstream stream) {
  return wait(call, [=](LaunchNumber latest) { clear_stream(identity_of(stream), latest); });
}

CUresult wait_for_event(const auto& call, CUevent event) {
  return wait(call, [=](LaunchNumber latest) { clear_until_event(event, latest); });
}

CUresult download(const auto& call, CUdeviceptr from, std::size_t bytes, CUstream stream) {
  return bytes == 0 ? call() : wait_for_stream([&] { return copy(call, 0, from, bytes, stream); }, stream);
}

CUresult record_event(const auto& call, CUevent event, CUstream stream) {
  const auto result = call();
  if (result == CUDA_SUCCESS) note_event_record(event, stream);
  return result;
}

CUresult unload(const auto& call) {
  const auto result = call();
  forget_kernel_handles();
  return result;
}

CUresult change_graph(const auto& call, CUgraphExec executable) {
  forget_graph_pointers(executable);
  return call();
}

}  // namespace gpuinfo::job::inject::calls
