#pragma once

#include "core/check_id.hpp"

// Checks of streams.
namespace gpuinfo::checks {

inline const CheckId stream_order{{
    .id = "stream.order",
    .section = Section::stream,
    .rule = "Fail if work ran out of order or data arrived wrong",
    .remedy = "Reinstall the driver",
    .remedy_needs_owner = true,
    .skippable = true,
}};
inline const CheckId stream_events = declare_like(stream_order, "stream.events");
inline const CheckId stream_legacy = declare_like(stream_order, "stream.legacy");
inline const CheckId stream_per_thread = declare_like(stream_order, "stream.per_thread");
inline const CheckId stream_callbacks = declare_like(stream_order, "stream.callbacks");
inline const CheckId stream_graph = declare_like(stream_order, "stream.graph");
inline const CheckId stream_pool_reuse = declare_like(stream_order, "stream.pool_reuse");
inline const CheckId stream_copy_data = declare_like(stream_order, "stream.copy_data");

inline const CheckId stream_non_blocking{{
    .id = "stream.non_blocking",
    .section = Section::stream,
    .rule = "Fail if four tries show no concurrency, but only warn if other processes share the GPU. Skipped if the "
            "GPU lacks the feature or an environment variable prevents it.",
    .remedy = "Detach any profiler or debugger",
    .skippable = true,
}};
inline const CheckId stream_concurrent_kernels = declare_like(stream_non_blocking, "stream.concurrent_kernels");
inline const CheckId stream_priority = declare_like(stream_non_blocking, "stream.priority");
inline const CheckId stream_copy_overlap = declare_like(stream_non_blocking, "stream.copy_overlap");
inline const CheckId stream_both_directions = declare_like(stream_non_blocking, "stream.both_directions");

}  // namespace gpuinfo::checks
