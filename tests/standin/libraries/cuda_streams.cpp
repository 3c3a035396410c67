// Streams, events and graphs.

#include "libraries/queue.hpp"

// NOLINTBEGIN(readability-identifier-naming): the names are CUDA's
struct CUevent_st {
  bool timed = false;
  std::shared_ptr<standin::Task> recorded{};
  CUgraph_st* capture = nullptr;
};

struct CUgraphExec_st : CUgraph_st {};
// NOLINTEND(readability-identifier-naming)

namespace standin {
namespace {

std::shared_ptr<Task> last_task(const CUstream_st& stream) {
  return stream.pending.empty() ? nullptr : stream.pending.back();
}

CUevent_st& event_for(CUevent event) {
  owner_of(event, "event");
  return *event;
}

template <class Resource>
void create(Resource** resource, Resource value, const char* kind) {
  auto& context = current_context();
  context.add(*resource = new Resource{std::move(value)}, kind);
}

template <class Resource>
void destroy(Resource* resource) {
  forget(resource, "graph or event");
  delete resource;
}

void query_stream(CUstream handle) {
  const auto& stream = stream_for(handle);
  if (!gpu_of(stream).suffers("claims_idle") && !poll(last_task(stream))) throw Failure{CUDA_ERROR_NOT_READY};
  throw_sticky_error(*stream.context);
}

void wait_for_event(CUstream handle, CUevent event, unsigned /*flags*/) {
  auto& stream = stream_for(handle);
  // Captured nodes are kept in the order of their calls, which honours every dependency.
  if (event_for(event).capture != nullptr) stream.capture = event->capture;
  if (!gpu_of(stream).suffers("ignores_events")) enqueue(stream, {}, event->recorded);
}

void record_event(CUevent event, CUstream handle) {
  auto& stream = stream_for(handle);
  if (&owner_of(event, "event") != stream.context) misuse("an event was recorded on a stream of another context");
  *event = {event->timed, enqueue(stream, {}), stream.capture};
}

void query_event(CUevent event) {
  if (!poll(event_for(event).recorded)) throw Failure{CUDA_ERROR_NOT_READY};
  throw_sticky_error(owner_of(event, "event"));
}

void elapsed_time(float* milliseconds, CUevent start, CUevent end) {
  if (!event_for(start).timed || !event_for(end).timed || !start->recorded || !end->recorded)
    throw Failure{CUDA_ERROR_INVALID_HANDLE};
  const auto from = start->recorded->end;
  const auto to = end->recorded->end;
  if (!from || !to) throw Failure{CUDA_ERROR_NOT_READY};
  *milliseconds = static_cast<float>((*to - *from) * 1e3);
}

void launch_on_host(CUstream handle, CUhostFn function, void* data) {
  auto& stream = stream_for(handle);
  if (gpu_of(stream).suffers("early_callbacks")) {
    function(data);
  } else {
    enqueue(stream, {[=] { function(data); }});
  }
}

void end_capture(CUstream handle, CUgraph* graph) {
  *graph = stream_for(handle).capture;
  stop_capturing_to(*graph);
}

void launch_graph(CUgraphExec graph, CUstream handle) {
  auto& stream = stream_for(handle);
  owner_of(graph, "graph");
  for (std::size_t i = gpu_of(stream).suffers("forgets_graph_nodes") ? 1 : 0; i < graph->nodes.size(); ++i)
    enqueue(stream, graph->nodes[i]);
}

void get_capture_status(CUstream stream, CUstreamCaptureStatus* status) {
  *status = stream_for(stream).capture != nullptr ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
}

void get_nodes(CUgraph graph, CUgraphNode* nodes, std::size_t* count) {
  *count = graph->nodes.size();
  for (std::size_t i = 0; nodes != nullptr && i < *count; ++i)
    nodes[i] = reinterpret_cast<CUgraphNode>(&graph->nodes[i]);
}

void get_node_type(CUgraphNode node, CUgraphNodeType* type) {
  *type = reinterpret_cast<const Work*>(node)->kernel != nullptr ? CU_GRAPH_NODE_TYPE_KERNEL : CU_GRAPH_NODE_TYPE_EMPTY;
}

void get_kernel_node(CUgraphNode node, CUDA_KERNEL_NODE_PARAMS* launch) {
  auto& work = *reinterpret_cast<Work*>(node);
  work.argument_addresses.clear();
  for (auto& each : work.arguments) work.argument_addresses.push_back(each.data());
  *launch = {};
  launch->func = work.kernel;
  launch->kernelParams = work.argument_addresses.data();
}

void update_graph(CUgraphExec /*executable*/, CUgraph /*graph*/, CUgraphExecUpdateResultInfo* /*result*/) {}

void new_stream(CUstream* stream, unsigned flags, int priority) {
  *stream = &create_stream((flags & CU_STREAM_NON_BLOCKING) == 0, priority);
}
void delete_stream(CUstream stream) {
  destroy_stream(stream_for(stream));
}
void synchronize_stream(CUstream stream) {
  wait_for(last_task(stream_for(stream)));
}
void synchronize_context() {
  if (is_any_stream_captured()) throw Failure{CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED};
  auto& device = *current_context().device;
  device.context_bytes = device.simulated().card.context_bytes + device.simulated().card.kernel_bytes;
  if (device.simulated().card.kernel_bytes > 0) device.tell_nvml();
  wait_for_all(current_context());
}
void priority_range(int* least, int* greatest) {
  std::tie(*least, *greatest) = std::pair{0, -5};
}
void create_event(CUevent* event, unsigned flags) {
  create(event, {(flags & CU_EVENT_DISABLE_TIMING) == 0}, "event");
}
void synchronize_event(CUevent event) {
  wait_for(event_for(event).recorded);
}
void begin_capture(CUstream stream, CUstreamCaptureMode /*mode*/) {
  create(&stream_for(stream).capture, {}, "graph");
}
void instantiate(CUgraphExec* executable, CUgraph graph, unsigned long long /*flags*/) {
  create(executable, {*graph}, "graph");
}

}  // namespace

Exports stream_exports() {
  return {EXPORT(cuStreamCreateWithPriority, 5050, new_stream),
          EXPORT(cuStreamDestroy, 4000, delete_stream),
          EXPORT(cuStreamSynchronize, 2000, synchronize_stream),
          EXPORT(cuStreamQuery, 2000, query_stream),
          EXPORT(cuStreamWaitEvent, 3020, wait_for_event),
          EXPORT(cuCtxSynchronize, 2000, synchronize_context),
          EXPORT(cuCtxGetStreamPriorityRange, 5050, priority_range),
          EXPORT(cuLaunchHostFunc, 10000, launch_on_host),
          EXPORT(cuEventCreate, 2000, create_event),
          EXPORT(cuEventDestroy, 4000, destroy<CUevent_st>),
          EXPORT(cuEventRecord, 2000, record_event),
          EXPORT(cuEventQuery, 2000, query_event),
          EXPORT(cuEventSynchronize, 2000, synchronize_event),
          EXPORT(cuEventElapsedTime, 2000, elapsed_time),
          EXPORT(cuStreamBeginCapture, 10010, begin_capture),
          EXPORT(cuStreamEndCapture, 10000, end_capture),
          EXPORT(cuGraphInstantiateWithFlags, 11040, instantiate),
          EXPORT(cuStreamIsCapturing, 10000, get_capture_status),
          EXPORT(cuGraphGetNodes, 10000, get_nodes),
          EXPORT(cuGraphNodeGetType, 10000, get_node_type),
          EXPORT(cuGraphKernelNodeGetParams, 12000, get_kernel_node),
          EXPORT(cuGraphExecUpdate, 12000, update_graph),
          EXPORT(cuGraphLaunch, 10000, launch_graph),
          EXPORT(cuGraphDestroy, 10000, destroy<CUgraph_st>),
          EXPORT(cuGraphExecDestroy, 10000, destroy<CUgraphExec_st>)};
}

}  // namespace standin
