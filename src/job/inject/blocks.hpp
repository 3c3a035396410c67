#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <vector>

#include <cuda.h>

// Tracks the device memory that this process holds, and writes an event for each allocation, free and refusal.
namespace gpuinfo::job::inject {

// How the job refers to a block.
struct BlockName {
  enum class Kind : std::uint8_t { address, handle, array };
  Kind kind;
  std::uint64_t value;

  bool operator==(const BlockName&) const = default;
};

class Booking;

// What has no room for a request.
enum class Shortage : std::uint8_t { gpu, card, host };

struct Request {
  std::uint64_t bytes = 0;
  CUdevice device = 0;
  CUcontext owner = nullptr;  // the context whose destruction frees the block, if any
  CUstream stream = nullptr;
  bool is_stream_ordered = false;
  bool may_be_guarded = false;
  bool is_array = false;  // of a pool that --guard has bypassed

  // What the policies have made of it.
  bool is_spilled = false;
  Shortage shortage = Shortage::gpu;
  std::shared_ptr<Booking> booking{};
};

// One allocation. Its `freed` event is written when its last handle and its last mapping are gone.
class Block;

// Tells gpuinfo, once for each device, which GPU (by UUID) this process means by the ordinal.
void introduce(CUdevice device);

void note_allocation(BlockName name, const Request& request);
void note_refusal(const Request& request, std::optional<std::uint64_t> free_bytes);

// Call take_block before the driver frees the block: the driver may at once hand the same address to another thread. If
// the free fails, give_name puts the block back.
std::shared_ptr<Block> take_block(BlockName name);
std::shared_ptr<Block> take_block_to_free(BlockName name);  // the same, for the job's own free
void give_name(BlockName name, std::shared_ptr<Block> block);

bool has_block(BlockName name);

// 0 unless the block lies in host memory.
std::uint64_t spilled_bytes_of(const std::shared_ptr<Block>& block);

void note_mapping(CUdeviceptr address, CUmemGenericAllocationHandle handle);
std::shared_ptr<Block> block_mapped_at(CUdeviceptr address);
using Mappings = std::vector<std::pair<CUdeviceptr, std::shared_ptr<Block>>>;
Mappings take_mappings(CUdeviceptr address, std::size_t bytes);
void restore_mappings(const Mappings& mappings);

void note_end_of_context(CUcontext context);

}  // namespace gpuinfo::job::inject
