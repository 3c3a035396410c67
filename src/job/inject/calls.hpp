#pragma once

#include <bit>

#include <cuda.h>

#include "job/inject/array_size.hpp"
#include "job/inject/blocks.hpp"
#include "job/inject/captures.hpp"
#include "job/inject/driver.hpp"
#include "job/inject/graphs.hpp"
#include "job/inject/launches/graph_pointers.hpp"
#include "job/inject/policies/card.hpp"
#include "job/inject/policies/guard.hpp"
#include "job/inject/policies/spill.hpp"
#include "job/inject/pools/pytorch.hpp"

// What each kind of driver call means for the job's memory. In every function, `call` makes the job's own driver call,
// unchanged, and the other parameters are that call's arguments. Only a policy may leave it out. Output
// pointers are read only after a success, since the job may have passed null.
namespace gpuinfo::job::inject::calls {

using Kind = BlockName::Kind;

inline Request in_current_context(std::uint64_t bytes) {
  Request request{bytes};
  query::current_device(&request.device);
  query::current_context(&request.owner);
  return request;
}

// The policy step. `spill` serves the request from the host.
CUresult serve(Request& request, const auto& call, const auto& spill) {
  if (guards()) {
    const auto result = call();
    return result == CUDA_ERROR_OUT_OF_MEMORY && give_back_idle_guarded_memory() ? call() : result;
  }
  if (!keeps_ledger() || request.bytes == 0) return call();
  const auto result = fits_on_card(request) ? call() : CUDA_ERROR_OUT_OF_MEMORY;
  if (result != CUDA_SUCCESS) request.booking.reset();
  return result == CUDA_ERROR_OUT_OF_MEMORY && may_spill(request) ? spill() : result;
}

// A call without a context or a place for its answer is the driver's to refuse.
CUresult serve_address(Request& request, const auto& call, CUdeviceptr* address) {
  if (address == nullptr || (request.owner == nullptr && !request.is_stream_ordered)) return call();
  if (guards() && request.may_be_guarded && request.bytes > 0 &&
      !caller_needs_plain_memory(request.is_stream_ordered)) {
    if (const auto guarded = allocate_guarded(request.bytes, request.device, request.owner); guarded != 0) {
      *address = guarded;
      return CUDA_SUCCESS;
    }
  }
  return serve(request, call, [&] { return allocate_on_host(address, request); });
}

template <class Name>
CUresult settle(CUresult result, Kind kind, const Name* name, Request& request) {
  if (result != CUDA_SUCCESS) request.booking.reset();
  if (result == CUDA_SUCCESS && name != nullptr) note_allocation({kind, std::bit_cast<std::uint64_t>(*name)}, request);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && request.bytes > 0) note_refusal(request, free_bytes_on(request.device));
  return result;
}

CUresult release(const auto& call, BlockName name) {
  auto block = take_block_to_free(name);
  const auto spilled_bytes = name.kind == Kind::address ? spilled_bytes_of(block) : 0;
  const auto result = spilled_bytes > 0 ? free_on_host(name.value, spilled_bytes) : call();
  if (result != CUDA_SUCCESS) give_name(name, std::move(block));
  return result;
}

CUresult allocate(const auto& call, CUdeviceptr* address, std::size_t bytes) {
  auto request = in_current_context(bytes);
  request.may_be_guarded = true;
  return settle(serve_address(request, call, address), Kind::address, address, request);
}

CUresult allocate_managed(const auto& call, const CUdeviceptr* address, std::size_t bytes) {
  auto request = in_current_context(bytes);
  const auto result = call();
  if (result == CUDA_SUCCESS) note_managed_memory();
  if (result == CUDA_SUCCESS && guards()) tell_of_unguarded("Managed memory is not guarded.");
  return settle(result, Kind::address, address, request);
}

CUresult allocate_pitched(const auto& call, CUdeviceptr* address, std::size_t* pitch, std::size_t width,
                          std::size_t height) {
  constexpr std::size_t row_alignment = 512;
  const auto likely_pitch = (width + row_alignment - 1) / row_alignment * row_alignment;
  auto request = in_current_context(likely_pitch * height);
  if (guards()) tell_of_unguarded("Pitched memory is not guarded.");
  const auto result = serve_address(request, call, pitch != nullptr ? address : nullptr);
  if (result == CUDA_SUCCESS && pitch != nullptr) {
    if (request.is_spilled) *pitch = likely_pitch;
    request.bytes = *pitch * height;
  }
  return settle(result, Kind::address, address, request);
}

CUresult free(const auto& call, CUdeviceptr address, Release how = Release::after_waiting) {
  const auto free_either = [&] {
    const auto of_guard = guards() ? free_guarded(address, how) : std::nullopt;
    return of_guard ? *of_guard : call();
  };
  return release(free_either, {Kind::address, address});
}

// The pool may belong to another device or to the host, so ask the driver where the pointer lies. Pool memory outlives
// the context, so the block has no owner.
CUresult allocate_from_pool(const auto& call, CUdeviceptr* address, std::size_t bytes, CUstream stream,
                            bool is_default_pool) {
  if (guards() && (!is_default_pool || is_captured(stream)))
    tell_of_unguarded("Memory from cudaMallocFromPoolAsync, or that a CUDA graph allocates, is not guarded.");
  if (is_captured(stream)) return call();
  Request request{.bytes = bytes, .stream = stream, .is_stream_ordered = true, .may_be_guarded = is_default_pool};
  query::current_device(&request.device);
  const auto result = serve_address(request, call, address);
  if (result == CUDA_SUCCESS && address != nullptr && bytes > 0 && !request.is_spilled) {
    unsigned memory_type = CU_MEMORYTYPE_DEVICE;
    query::pointer_attribute(&memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, *address);
    if (memory_type == CU_MEMORYTYPE_HOST) return result;
    const auto booked_on = request.device;
    query::pointer_attribute(&request.device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, *address);
    if (request.device != booked_on) book_after_the_fact(request);
    if (auto* account = GpuAccount::of(request.device)) account->note_growth_of_pool();
  }
  return settle(result, Kind::address, address, request);
}

CUresult free_to_pool(const auto& call, CUdeviceptr address, CUstream stream) {
  return is_captured(stream) ? call() : free(call, address, Release::in_stream_order);
}

CUresult create(const auto& call, CUmemGenericAllocationHandle* handle, std::size_t bytes,
                const CUmemAllocationProp* properties) {
  if (handle == nullptr || properties == nullptr || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE)
    return call();
  // PyTorch and NCCL ask for a fabric handle to learn whether there are any, and take out-of-memory for a yes.
  constexpr unsigned fabric_handle = 8;
  if (keeps_ledger() && (static_cast<unsigned>(properties->requestedHandleTypes) & fabric_handle) != 0) {
    const auto probed = call();
    if (probed == CUDA_SUCCESS) query::release_pages(*handle);
    if (probed != CUDA_SUCCESS && probed != CUDA_ERROR_OUT_OF_MEMORY) return probed;
  }
  if (guards() && !caller_needs_plain_memory(false))
    tell_of_unguarded("Memory that the job maps itself, with cuMemCreate, is not guarded.");
  Request request{bytes, properties->location.id};
  return settle(serve(request, call, [&] { return create_on_host(handle, request); }), Kind::handle, handle, request);
}

CUresult release_handle(const auto& call, CUmemGenericAllocationHandle handle) {
  return release(call, {Kind::handle, handle});
}

CUresult retain_handle(const auto& call, const CUmemGenericAllocationHandle* handle, void* address) {
  const auto result = call();
  if (result == CUDA_SUCCESS && handle != nullptr)
    give_name({Kind::handle, *handle}, block_mapped_at(reinterpret_cast<CUdeviceptr>(address)));
  return result;
}

CUresult map(const auto& call, CUdeviceptr address, CUmemGenericAllocationHandle handle) {
  const auto result = call();
  if (result == CUDA_SUCCESS) note_mapping(address, handle);
  return result;
}

CUresult unmap(const auto& call, CUdeviceptr address, std::size_t bytes) {
  const auto mappings = take_mappings(address, bytes);
  const auto result = call();
  if (result != CUDA_SUCCESS) restore_mappings(mappings);
  return result;
}

CUresult ask_for_free_memory(const auto& call, std::size_t* free_bytes, std::size_t* total_bytes) {
  const auto result = call();
  if (result == CUDA_SUCCESS) shrink_to_card(free_bytes, total_bytes);
  if (result == CUDA_SUCCESS && free_bytes != nullptr) note_question_of_free_memory(*free_bytes);
  return result;
}

CUresult ask_for_size(const auto& call, std::size_t* total_bytes) {
  const auto result = call();
  if (result == CUDA_SUCCESS) shrink_to_card(total_bytes);
  return result;
}

CUresult ask_nvml_for_memory(const auto& call, void* handle, auto* memory) {
  const auto result = call();
  if (result == CUDA_SUCCESS && memory != nullptr) shrink_to_card(handle, *memory);
  return result;
}

// An array's layout is the driver's own, so it cannot spill.
CUresult create_array(const auto& call, const auto* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels = 1) {
  if (shape == nullptr) return call();
  auto request = in_current_context(array_bytes(*shape, levels));
  return settle(fits_on_card(request) ? call() : CUDA_ERROR_OUT_OF_MEMORY, Kind::array, array, request);
}

CUresult create_flat_array(const auto& call, const CUarray* array, const CUDA_ARRAY_DESCRIPTOR* flat) {
  if (flat == nullptr) return call();
  const CUDA_ARRAY3D_DESCRIPTOR shape{flat->Width, flat->Height, 0, flat->Format, flat->NumChannels, 0};
  return create_array(call, array, &shape);
}

CUresult destroy_array(const auto& call, const void* array) {
  return release(call, {Kind::array, reinterpret_cast<std::uintptr_t>(array)});
}

CUresult instantiate(const auto& call, const CUgraphExec* executable, CUgraph graph) {
  const auto result = call();
  if (result != CUDA_SUCCESS || executable == nullptr) return result;
  note_instantiation(*executable, graph);
  note_graph_pointers(*executable, graph);
  return result;
}

CUresult begin_capture(const auto& call) {
  const auto result = call();
  if (result == CUDA_SUCCESS) ++captures_under_way;
  return result;
}

// A capture also ends with most of the errors that this call can give.
CUresult end_capture(const auto& call, CUstream stream) {
  const bool was_captured = is_captured(stream);
  const auto result = call();
  if (was_captured && !is_captured(stream)) --captures_under_way;
  return result;
}

CUresult destroy_graph(const auto& call, CUgraphExec executable) {
  forget_graph(executable);
  forget_graph_pointers(executable);
  return call();
}

// On a GPU that other processes have filled, creating the context is the first call to run out of memory.
CUresult create_context(const auto& call, CUdevice device, const auto& undo) {
  auto* account = GpuAccount::of(device);
  auto result = call();
  const bool is_over_card = result == CUDA_SUCCESS && account != nullptr && !account->admit_context();
  if (is_over_card) {
    undo();
    GpuAccount::measure_all_contexts_afresh();
    result = CUDA_ERROR_OUT_OF_MEMORY;
  }
  if (result == CUDA_SUCCESS) introduce(device);
  if (result == CUDA_ERROR_OUT_OF_MEMORY)
    note_refusal({.device = device, .shortage = is_over_card ? Shortage::card : Shortage::gpu}, std::nullopt);
  return result;
}

CUresult create_own_context(const auto& call, const CUcontext* made, CUdevice device) {
  return create_context(call, device, [=] { query::destroy_context(*made); });
}

inline bool has_primary_context(CUdevice device) {
  unsigned flags = 0;
  int is_active = 0;
  return query::primary_state(device, &flags, &is_active) && is_active != 0;
}

CUresult retain_primary_context(const auto& call, CUdevice device) {
  if (keeps_ledger() && has_primary_context(device)) return call();
  return create_context(call, device, [=] { query::release_primary(device); });
}

CUresult destroy_context(const auto& call, CUcontext context) {
  check_guarded_before_end();
  const auto result = call();
  if (result == CUDA_SUCCESS) note_end_of_context(context);
  return result;
}

// Handles cuDevicePrimaryCtxRelease and cuDevicePrimaryCtxReset. Only a reset or the last release destroys the context,
// so check whether it is still active afterwards.
CUresult let_go_of_primary_context(const auto& call, CUdevice device) {
  CUcontext context = nullptr;
  if (has_primary_context(device) && query::retain_primary(&context, device)) query::release_primary(device);
  check_guarded_before_end();
  const auto result = call();
  if (result == CUDA_SUCCESS && !has_primary_context(device)) note_end_of_context(context);
  return result;
}

}  // namespace gpuinfo::job::inject::calls
