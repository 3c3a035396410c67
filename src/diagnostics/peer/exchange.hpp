#pragma once

#include <functional>
#include <memory>
#include <span>

#include "diagnostics/peer/peer.hpp"

namespace gpuinfo::peer {

// Moves data between the buffers of several GPUs. Each transfer has its own data, goes into a target that was first
// filled with a poison value, and is verified by the receiving GPU. So a transfer cannot pass if its data never
// arrives, or on the data of an earlier transfer.
class Exchange {
 public:
  // Called with the GPUs that the next driver calls wait for, so that a hang can be attributed to them.
  using BusyListener = std::function<void(const std::vector<std::size_t>&)>;

  // Each GPU gets a source and a target buffer of `buffer_bytes`. A device may be listed twice, to be its own peer.
  Exchange(const std::vector<CudaOrdinal>& devices, std::uint64_t buffer_bytes, BusyListener on_busy);
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;
  ~Exchange();

  // Sizes have to be multiples of this.
  static std::uint64_t size_step_bytes();

  // Enables peer access in both directions. Returns false if the hardware does not support it.
  bool connect(std::size_t one, std::size_t other);

  // One timed transfer in each of the directions, all at the same time. No two may share a GPU.
  void run_disjoint(std::span<Direction* const> directions, Method method);

  // A transfer in every direction at the same time. Returns the bytes a second that each GPU sent.
  std::vector<double> run_all_at_once(std::span<Direction> directions, Method method);

 private:
  struct End;
  struct Transfer;

  void prepare(Transfer& transfer);
  void enqueue(const Transfer& transfer, Method method, const Stream& stream) const;
  void wait_for(const Transfer& transfer) const;
  load::DataVerdict verify(const Transfer& transfer);

  BusyListener on_busy_;
  std::vector<std::unique_ptr<End>> ends_;
  std::uint64_t next_key_;
};

}  // namespace gpuinfo::peer
