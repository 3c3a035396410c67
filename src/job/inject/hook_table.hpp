#pragma once

#include "job/inject/calls.hpp"
#include "job/inject/launches/calls.hpp"

// HOOK(symbol, parameters, arguments, handler). The handler runs in place of the driver's function, and reaches it with
// `call()`. A function with a stream has a second symbol, in which the null stream means the thread's own default
// stream: `meant(stream)` gives the one that is meant. Whatever the handler, a fatal error is noticed.
// clang-format off
#define GPUINFO_BOTH(HOOK, symbol, suffix, ...) HOOK(symbol, __VA_ARGS__) HOOK(symbol##suffix, __VA_ARGS__)

#define GPUINFO_MEMORY_HOOKS(HOOK) \
  HOOK(cuMemAlloc_v2, (CUdeviceptr* address, size_t bytes), (address, bytes), calls::allocate(call, address, bytes)) \
  HOOK(cuMemAllocManaged, (CUdeviceptr* address, size_t bytes, unsigned flags), (address, bytes, flags), calls::allocate_managed(call, address, bytes)) \
  HOOK(cuMemAllocPitch_v2, (CUdeviceptr* address, size_t* pitch, size_t width, size_t height, unsigned element), (address, pitch, width, height, element), calls::allocate_pitched(call, address, pitch, width, height)) \
  HOOK(cuMemFree_v2, (CUdeviceptr address), (address), calls::free(call, address)) \
  HOOK(cuMemGetInfo_v2, (size_t* free, size_t* total), (free, total), calls::ask_for_free_memory(call, free, total)) \
  HOOK(cuDeviceTotalMem_v2, (size_t* total, CUdevice device), (total, device), calls::ask_for_size(call, total)) \
  HOOK(nvmlDeviceGetMemoryInfo, (void* device, NvmlMemory* memory), (device, memory), calls::ask_nvml_for_memory(call, device, memory)) \
  HOOK(nvmlDeviceGetMemoryInfo_v2, (void* device, NvmlMemoryV2* memory), (device, memory), calls::ask_nvml_for_memory(call, device, memory)) \
  GPUINFO_BOTH(HOOK, cuMemAllocAsync, _ptsz, (CUdeviceptr* address, size_t bytes, CUstream stream), (address, bytes, stream), calls::allocate_from_pool(call, address, bytes, meant(stream), true)) \
  GPUINFO_BOTH(HOOK, cuMemAllocFromPoolAsync, _ptsz, (CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream), (address, bytes, pool, stream), calls::allocate_from_pool(call, address, bytes, meant(stream), false)) \
  GPUINFO_BOTH(HOOK, cuMemFreeAsync, _ptsz, (CUdeviceptr address, CUstream stream), (address, stream), calls::free_to_pool(call, address, meant(stream))) \
  HOOK(cuMemCreate, (Handle* handle, size_t bytes, const CUmemAllocationProp* properties, unsigned long long flags), (handle, bytes, properties, flags), calls::create(call, handle, bytes, properties)) \
  HOOK(cuMemRelease, (Handle handle), (handle), calls::release_handle(call, handle)) \
  HOOK(cuMemRetainAllocationHandle, (Handle* handle, void* address), (handle, address), calls::retain_handle(call, handle, address)) \
  HOOK(cuMemMap, (CUdeviceptr address, size_t bytes, size_t offset, Handle handle, unsigned long long flags), (address, bytes, offset, handle, flags), calls::map(call, address, handle)) \
  HOOK(cuMemUnmap, (CUdeviceptr address, size_t bytes), (address, bytes), calls::unmap(call, address, bytes)) \
  HOOK(cuArrayCreate_v2, (CUarray* array, const CUDA_ARRAY_DESCRIPTOR* shape), (array, shape), calls::create_flat_array(call, array, shape)) \
  HOOK(cuArray3DCreate_v2, (CUarray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape), (array, shape), calls::create_array(call, array, shape)) \
  HOOK(cuArrayDestroy, (CUarray array), (array), calls::destroy_array(call, array)) \
  HOOK(cuMipmappedArrayCreate, (CUmipmappedArray* array, const CUDA_ARRAY3D_DESCRIPTOR* shape, unsigned levels), (array, shape, levels), calls::create_array(call, array, shape, levels)) \
  HOOK(cuMipmappedArrayDestroy, (CUmipmappedArray array), (array), calls::destroy_array(call, array))

#define GPUINFO_GRAPH_HOOKS(HOOK) \
  HOOK(cuGraphInstantiate_v2, (CUgraphExec* made, CUgraph graph, CUgraphNode* culprit, char* log, size_t log_bytes), (made, graph, culprit, log, log_bytes), calls::instantiate(call, made, graph)) \
  HOOK(cuGraphInstantiateWithFlags, (CUgraphExec* made, CUgraph graph, unsigned long long flags), (made, graph, flags), calls::instantiate(call, made, graph)) \
  GPUINFO_BOTH(HOOK, cuGraphInstantiateWithParams, _ptsz, (CUgraphExec* made, CUgraph graph, void* settings), (made, graph, settings), calls::instantiate(call, made, graph)) \
  GPUINFO_BOTH(HOOK, cuGraphLaunch, _ptsz, (CUgraphExec graph, CUstream stream), (graph, stream), calls::launch_graph(call, graph, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuStreamBeginCapture_v2, _ptsz, (CUstream stream, CUstreamCaptureMode mode), (stream, mode), calls::begin_capture(call)) \
  GPUINFO_BOTH(HOOK, cuStreamBeginCaptureToGraph, _ptsz, (CUstream stream, CUgraph graph, const void* nodes, const void* edges, size_t count, CUstreamCaptureMode mode), (stream, graph, nodes, edges, count, mode), calls::begin_capture(call)) \
  GPUINFO_BOTH(HOOK, cuStreamEndCapture, _ptsz, (CUstream stream, CUgraph* graph), (stream, graph), calls::end_capture(call, meant(stream))) \
  HOOK(cuGraphExecDestroy, (CUgraphExec graph), (graph), calls::destroy_graph(call, graph)) \
  HOOK(cuGraphExecUpdate, (CUgraphExec graph, CUgraph model, void* first, void* second), (graph, model, first, second), calls::change_graph(call, graph)) \
  HOOK(cuGraphExecUpdate_v2, (CUgraphExec graph, CUgraph model, void* first, void* second), (graph, model, first, second), calls::change_graph(call, graph)) \
  HOOK(cuGraphExecKernelNodeSetParams, (CUgraphExec graph, CUgraphNode node, const void* settings), (graph, node, settings), calls::change_graph(call, graph)) \
  HOOK(cuGraphExecKernelNodeSetParams_v2, (CUgraphExec graph, CUgraphNode node, const void* settings), (graph, node, settings), calls::change_graph(call, graph)) \
  HOOK(cuGraphExecNodeSetParams, (CUgraphExec graph, CUgraphNode node, void* settings), (graph, node, settings), calls::change_graph(call, graph)) \
  HOOK(cuGraphExecChildGraphNodeSetParams, (CUgraphExec graph, CUgraphNode node, CUgraph child), (graph, node, child), calls::change_graph(call, graph)) \
  HOOK(cuGraphExecMemcpyNodeSetParams, (CUgraphExec graph, CUgraphNode node, const void* settings, CUcontext context), (graph, node, settings, context), calls::change_graph(call, graph)) \
  HOOK(cuGraphExecMemsetNodeSetParams, (CUgraphExec graph, CUgraphNode node, const void* settings, CUcontext context), (graph, node, settings, context), calls::change_graph(call, graph)) \
  HOOK(cuGraphNodeSetEnabled, (CUgraphExec graph, CUgraphNode node, unsigned is_enabled), (graph, node, is_enabled), calls::change_graph(call, graph))

#define GPUINFO_CONTEXT_HOOKS(HOOK) \
  HOOK(cuGetProcAddress, (const char* name, void** found, int version, cuuint64_t flags), (name, found, version, flags), look_up(call, name, found)) \
  HOOK(cuGetProcAddress_v2, (const char* name, void** found, int version, cuuint64_t flags, void* status), (name, found, version, flags, status), look_up(call, name, found)) \
  HOOK(cuCtxCreate_v2, (CUcontext* made, unsigned flags, CUdevice device), (made, flags, device), calls::create_own_context(call, made, device)) \
  HOOK(cuCtxCreate_v3, (CUcontext* made, void* limits, int limit_count, unsigned flags, CUdevice device), (made, limits, limit_count, flags, device), calls::create_own_context(call, made, device)) \
  HOOK(cuCtxCreate_v4, (CUcontext* made, void* settings, unsigned flags, CUdevice device), (made, settings, flags, device), calls::create_own_context(call, made, device)) \
  HOOK(cuCtxDestroy_v2, (CUcontext context), (context), calls::destroy_context(call, context)) \
  HOOK(cuDevicePrimaryCtxRetain, (CUcontext* made, CUdevice device), (made, device), calls::retain_primary_context(call, device)) \
  HOOK(cuDevicePrimaryCtxRelease, (CUdevice device), (device), calls::let_go_of_primary_context(call, device)) \
  HOOK(cuDevicePrimaryCtxRelease_v2, (CUdevice device), (device), calls::let_go_of_primary_context(call, device)) \
  HOOK(cuDevicePrimaryCtxReset, (CUdevice device), (device), calls::let_go_of_primary_context(call, device)) \
  HOOK(cuDevicePrimaryCtxReset_v2, (CUdevice device), (device), calls::let_go_of_primary_context(call, device))

#define GPUINFO_SHAPE unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared_bytes
#define GPUINFO_SHAPE_ARGUMENTS grid_x, grid_y, grid_z, block_x, block_y, block_z, shared_bytes

#define GPUINFO_WORK_HOOKS(HOOK) \
  GPUINFO_BOTH(HOOK, cuLaunchKernel, _ptsz, (CUfunction kernel, GPUINFO_SHAPE, CUstream stream, void** parameters, void** extra), (kernel, GPUINFO_SHAPE_ARGUMENTS, stream, parameters, extra), calls::launch_kernel(call, {kernel, parameters, extra}, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuLaunchCooperativeKernel, _ptsz, (CUfunction kernel, GPUINFO_SHAPE, CUstream stream, void** parameters), (kernel, GPUINFO_SHAPE_ARGUMENTS, stream, parameters), calls::launch_kernel(call, {kernel, parameters, nullptr}, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuLaunchKernelEx, _ptsz, (const CUlaunchConfig* launch, CUfunction kernel, void** parameters, void** extra), (launch, kernel, parameters, extra), launch == nullptr ? call() : calls::launch_kernel(call, {kernel, parameters, extra}, meant(launch->hStream))) \
  GPUINFO_BOTH(HOOK, cuMemcpy, _ptds, (CUdeviceptr to, CUdeviceptr from, size_t bytes), (to, from, bytes), calls::copy(call, to, from, bytes, meant(nullptr))) \
  GPUINFO_BOTH(HOOK, cuMemcpyHtoD_v2, _ptds, (CUdeviceptr to, const void* from, size_t bytes), (to, from, bytes), calls::copy(call, to, 0, bytes, meant(nullptr))) \
  GPUINFO_BOTH(HOOK, cuMemcpyDtoD_v2, _ptds, (CUdeviceptr to, CUdeviceptr from, size_t bytes), (to, from, bytes), calls::copy(call, to, from, bytes, meant(nullptr))) \
  GPUINFO_BOTH(HOOK, cuMemcpyDtoH_v2, _ptds, (void* to, CUdeviceptr from, size_t bytes), (to, from, bytes), calls::download(call, from, bytes, meant(nullptr))) \
  GPUINFO_BOTH(HOOK, cuMemcpyAsync, _ptsz, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream), (to, from, bytes, stream), calls::copy(call, to, from, bytes, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuMemcpyHtoDAsync_v2, _ptsz, (CUdeviceptr to, const void* from, size_t bytes, CUstream stream), (to, from, bytes, stream), calls::copy(call, to, 0, bytes, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuMemcpyDtoDAsync_v2, _ptsz, (CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream), (to, from, bytes, stream), calls::copy(call, to, from, bytes, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuMemcpyDtoHAsync_v2, _ptsz, (void* to, CUdeviceptr from, size_t bytes, CUstream stream), (to, from, bytes, stream), calls::copy(call, 0, from, bytes, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuMemcpyPeerAsync, _ptsz, (CUdeviceptr to, CUcontext target, CUdeviceptr from, CUcontext source, size_t bytes, CUstream stream), (to, target, from, source, bytes, stream), calls::copy(call, to, from, bytes, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuMemcpy2DAsync_v2, _ptsz, (const void* shape, CUstream stream), (shape, stream), calls::copy_shape(call, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuMemcpy3DAsync_v2, _ptsz, (const void* shape, CUstream stream), (shape, stream), calls::copy_shape(call, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuMemsetD8_v2, _ptds, (CUdeviceptr to, unsigned char value, size_t count), (to, value, count), calls::fill(call, to, count, meant(nullptr))) \
  GPUINFO_BOTH(HOOK, cuMemsetD8Async, _ptsz, (CUdeviceptr to, unsigned char value, size_t count, CUstream stream), (to, value, count, stream), calls::fill(call, to, count, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuMemsetD32Async, _ptsz, (CUdeviceptr to, unsigned value, size_t count, CUstream stream), (to, value, count, stream), calls::fill(call, to, 4 * count, meant(stream))) \
  HOOK(cuCtxSynchronize, (), (), calls::wait_for_context(call)) \
  HOOK(cuCtxSynchronize_v2, (CUcontext context), (context), calls::wait_for_context(call, context)) \
  GPUINFO_BOTH(HOOK, cuStreamSynchronize, _ptsz, (CUstream stream), (stream), calls::wait_for_stream(call, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuStreamQuery, _ptsz, (CUstream stream), (stream), calls::wait_for_stream(call, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuEventRecord, _ptsz, (CUevent event, CUstream stream), (event, stream), calls::record_event(call, event, meant(stream))) \
  GPUINFO_BOTH(HOOK, cuEventRecordWithFlags, _ptsz, (CUevent event, CUstream stream, unsigned flags), (event, stream, flags), calls::record_event(call, event, meant(stream))) \
  HOOK(cuEventSynchronize, (CUevent event), (event), calls::wait_for_event(call, event)) \
  HOOK(cuEventQuery, (CUevent event), (event), calls::wait_for_event(call, event)) \
  HOOK(cuModuleUnload, (CUmodule module), (module), calls::unload(call)) \
  HOOK(cuLibraryUnload, (void* library), (library), calls::unload(call)) \
  GPUINFO_BOTH(HOOK, cuStreamWaitEvent, _ptsz, (CUstream stream, CUevent event, unsigned flags), (stream, event, flags), call()) \
  HOOK(cuEventDestroy_v2, (CUevent event), (event), call()) \
  HOOK(cuMemFreeHost, (void* address), (address), call())

#define GPUINFO_HOOKS(HOOK) GPUINFO_MEMORY_HOOKS(HOOK) GPUINFO_GRAPH_HOOKS(HOOK) GPUINFO_CONTEXT_HOOKS(HOOK) GPUINFO_WORK_HOOKS(HOOK)
// clang-format on
