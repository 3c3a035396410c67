#include "job/inject/pools/pytorch_allocator.hpp"

#include <algorithm>
#include <atomic>

#include "job/inject/stacks/memory_probe.hpp"

// NOLINTBEGIN(performance-no-int-to-ptr): a symbol table gives addresses as integers
namespace gpuinfo::job::inject {
namespace {

// A vtable begins with the offset to the whole object and the type's information. An object points past them.
constexpr std::size_t vtable_header_slots = 2;

bool has_part(const Symbol& symbol, std::string_view part) {
  return symbol.name.find(part) != std::string::npos;
}

}  // namespace

std::optional<PytorchAllocator> PytorchAllocator::find(const Module& c10_cuda) {
  PytorchAllocator found;
  found.functions_ = symbols_of(c10_cuda, "3c104cuda20CUDACachingAllocator");
  const auto& symbols = found.functions_;
  const auto in_use = std::ranges::find(symbols, "_ZN3c104cuda20CUDACachingAllocator9allocatorE", &Symbol::name);
  if (in_use == symbols.end()) return std::nullopt;
  // The file may have been replaced since it was loaded, so its addresses are not yet trusted. And a C++ program may
  // have its own copy of the variable.
  MemoryProbe memory;
  const auto* copy = global_symbol(in_use->name.c_str());
  const auto object =
      memory.read<std::uintptr_t>(copy != nullptr ? reinterpret_cast<std::uintptr_t>(copy) : in_use->address);
  const auto start = memory.read<std::uintptr_t>(object) - (vtable_header_slots * sizeof(void*));
  const auto vtable = std::ranges::find(symbols, start, &Symbol::address);
  if (vtable == symbols.end() || !vtable->name.starts_with("_ZTV")) return std::nullopt;
  if (has_part(*vtable, "24CudaMallocAsyncAllocator")) {
    found.backend = Backend::cuda_malloc_async;
  } else if (!has_part(*vtable, "22NativeCachingAllocator")) {
    return std::nullopt;
  }

  found.object_ = reinterpret_cast<void***>(object);
  found.slot_count_ = vtable->bytes / sizeof(void*);
  found.vtable_ = new void*[found.slot_count_];
  found.original_vtable_ = reinterpret_cast<void**>(start);
  std::copy_n(found.original_vtable_, found.slot_count_, found.vtable_);
  found.names_private_pools = std::ranges::any_of(
      symbols, [](const Symbol& each) { return has_part(each, "12record_trace") && has_part(each, "St4pairIyyE"); });
  if (auto** slot = found.slot_of("22NativeCachingAllocator27attachAllocatorTraceTrackerESt8functionIFvRK"))
    found.attach_tracker_ = reinterpret_cast<decltype(attach_tracker_)>(*slot);
  return found;
}

void** PytorchAllocator::slot_of(std::string_view function) const {
  const bool takes_any = function.ends_with('*');
  function.remove_suffix(takes_any ? 1 : 0);
  for (const auto& symbol : functions_) {
    if (!has_part(symbol, function)) continue;
    const auto position = static_cast<std::size_t>(
        std::find(original_vtable_, original_vtable_ + slot_count_, reinterpret_cast<void*>(symbol.address)) -
        original_vtable_);
    if (position < slot_count_ &&
        (takes_any || symbol.name.ends_with(function) || symbol.name.ends_with("10TraceEntryEEE")))
      return vtable_ + position;
  }
  return nullptr;
}

void PytorchAllocator::replace(std::string_view function, void* replacement, void*& original) {
  auto** slot = slot_of(function);
  if (slot == nullptr) return;
  original = *slot;
  std::atomic_ref{* slot} = replacement;
  std::atomic_ref{* object_} = vtable_ + vtable_header_slots;
}

// The sizes are signed in older releases, which makes no difference to the call.
void PytorchAllocator::observe_failures(FailureObserver* observer) const {
  for (const std::string_view types : {"lmmm", "llll"}) {
    auto** slot =
        slot_of("22NativeCachingAllocator25attachOutOfMemoryObserverESt8functionIFv" + std::string{types} + "EE");
    if (slot != nullptr)
      reinterpret_cast<void (*)(void*, std::function<FailureObserver>)>(*slot)(static_cast<void*>(object_), observer);
  }
}

void PytorchAllocator::trace(void (*tracker)(const TraceEntry&)) const {
  attach_tracker_(static_cast<void*>(object_), tracker);
}

}  // namespace gpuinfo::job::inject
// NOLINTEND(performance-no-int-to-ptr)
