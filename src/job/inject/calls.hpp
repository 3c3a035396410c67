#pragma once

#include <bit>

#include <cuda.h>

#include "job/inject/array_size.hpp"
#include "job/inject/blocks.hpp"
#include "job/inject/driver.hpp"
#include "job/inject/graphs.hpp"
#include "job/inject/pools/pytorch.hpp"

// What each kind of driver call means for the job's memory. In every function, `call` makes the job's own driver call,
// unchanged, and the other parameters are that call's arguments. Output pointers are read only after a success, since
// the job may have passed null.
namespace gpuinfo::job::inject::calls {

using Kind = BlockName::Kind;

inline Request in_current_context(std::uint64_t bytes) {
  Request request{bytes};
  query::current_device(&request.device);
  query::current_context(&request.owner);
  return request;
}

template <class Name>
CUresult settle(CUresult result, Kind kind, const Name* name, const Request& request) {
  if (result == CUDA_SUCCESS && name != nullptr) note_allocation({kind, std::bit_cast<std::uint64_t>(*name)}, request);
  if (result == CUDA_ERROR_OUT_OF_MEMORY && request.bytes > 0) note_refusal(request, free_bytes_on(request.device));
  return result;
}

CUresult release(const auto& call, BlockName name) {
  auto block = take_block(name);
  const auto result = call();
  if (result != CUDA_SUCCESS) give_name(name, std::move(block));
  return result;
}

CUresult allocate(const auto& call, const CUdeviceptr* address, std::size_t bytes) {
  const auto result = call();
  return settle(result, Kind::address, address, in_current_context(bytes));
}

CUresult allocate_pitched(const auto& call, const CUdeviceptr* address, const std::size_t* pitch, std::size_t width,
                          std::size_t height) {
  const auto result = call();
  const auto row_bytes = result == CUDA_SUCCESS && pitch != nullptr ? *pitch : width;
  return settle(result, Kind::address, address, in_current_context(row_bytes * height));
}

CUresult free(const auto& call, CUdeviceptr address) {
  return release(call, {Kind::address, address});
}

// `null_stream` is what a null stream stands for, which depends on the entry point.
inline bool is_captured(CUstream stream, CUstream null_stream) {
  auto status = CU_STREAM_CAPTURE_STATUS_NONE;
  stream = stream != nullptr ? stream : null_stream;
  return stream != nullptr && query::capture_status(stream, &status) && status != CU_STREAM_CAPTURE_STATUS_NONE;
}

// The pool may belong to another device or to the host, so ask the driver where the pointer lies. Pool memory outlives
// the context, so the block has no owner.
CUresult allocate_from_pool(const auto& call, const CUdeviceptr* address, std::size_t bytes, CUstream stream,
                            CUstream null_stream) {
  const auto result = call();
  if (is_captured(stream, null_stream)) return result;
  Request request{.bytes = bytes, .stream = stream != nullptr ? stream : null_stream, .is_stream_ordered = true};
  query::current_device(&request.device);
  if (result == CUDA_SUCCESS && address != nullptr && bytes > 0) {
    unsigned memory_type = CU_MEMORYTYPE_DEVICE;
    query::pointer_attribute(&memory_type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, *address);
    if (memory_type == CU_MEMORYTYPE_HOST) return result;
    query::pointer_attribute(&request.device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, *address);
  }
  return settle(result, Kind::address, address, request);
}

CUresult free_to_pool(const auto& call, CUdeviceptr address, CUstream stream, CUstream null_stream) {
  return is_captured(stream, null_stream) ? call() : free(call, address);
}

CUresult create(const auto& call, const CUmemGenericAllocationHandle* handle, std::size_t bytes,
                const CUmemAllocationProp* properties) {
  const auto result = call();
  if (properties == nullptr || properties->location.type != CU_MEM_LOCATION_TYPE_DEVICE) return result;
  return settle(result, Kind::handle, handle, {bytes, properties->location.id});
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

CUresult ask_for_free_memory(const auto& call, const std::size_t* free_bytes) {
  const auto result = call();
  if (result == CUDA_SUCCESS && free_bytes != nullptr) note_question_of_free_memory(*free_bytes);
  return result;
}

CUresult create_array(const auto& call, const auto* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels = 1) {
  const auto result = call();
  if (shape == nullptr) return result;
  return settle(result, Kind::array, array, in_current_context(array_bytes(*shape, levels)));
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
  if (result == CUDA_SUCCESS && executable != nullptr) note_instantiation(*executable, graph);
  return result;
}

CUresult launch(const auto& call, CUgraphExec executable) {
  const auto result = call();
  note_launch(executable, result);
  return result;
}

CUresult destroy_graph(const auto& call, CUgraphExec executable) {
  forget_graph(executable);
  return call();
}

// On a GPU that other processes have filled, creating the context is the first call to run out of memory.
CUresult create_context(const auto& call, CUdevice device) {
  const auto result = call();
  if (result == CUDA_SUCCESS) introduce(device);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) note_refusal({.device = device}, std::nullopt);
  return result;
}

CUresult destroy_context(const auto& call, CUcontext context) {
  const auto result = call();
  if (result == CUDA_SUCCESS) note_end_of_context(context);
  return result;
}

inline bool has_primary_context(CUdevice device) {
  unsigned flags = 0;
  int is_active = 0;
  return query::primary_state(device, &flags, &is_active) && is_active != 0;
}

// Handles cuDevicePrimaryCtxRelease and cuDevicePrimaryCtxReset. Only a reset or the last release destroys the context,
// so check whether it is still active afterwards.
CUresult let_go_of_primary_context(const auto& call, CUdevice device) {
  CUcontext context = nullptr;
  if (has_primary_context(device) && query::retain_primary(&context, device)) query::release_primary(device);
  const auto result = call();
  if (result == CUDA_SUCCESS && !has_primary_context(device)) note_end_of_context(context);
  return result;
}

}  // namespace gpuinfo::job::inject::calls
