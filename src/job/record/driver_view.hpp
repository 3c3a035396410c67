#pragma once

#include <set>
#include <unordered_map>
#include <unordered_set>

#include "job/inject/ring.hpp"
#include "job/record/gpu_list.hpp"

namespace gpuinfo::job::record {

// Reads the tracer's events while the job runs, and makes one Recording of all its processes.
class DriverView {
 public:
  struct Activity {
    std::uint64_t live_bytes = 0;
    std::uint64_t event_count = 0;
    std::optional<Seconds> last_refusal{};
  };

  // A process that has used PyTorch's allocator.
  struct PytorchUser {
    std::map<int, int> places_by_ordinal{};
    bool has_ended = false;
  };

  DriverView(inject::Ring& ring, GpuList& gpus) : ring_{ring}, gpus_{gpus} {}

  // Drains the ring, and ten times a second checks for dead processes. Returns whether the ring is filling fast.
  bool collect();

  // The job started this program, and the tracer cannot see its work.
  void note_untraced_program(std::string_view path);
  void end_dead_processes();

  [[nodiscard]] Activity activity(int place) const;
  [[nodiscard]] bool has_traced(std::uint32_t pid) const { return ever_traced_.contains(pid); }
  [[nodiscard]] bool has_live_users() const { return !processes_.empty(); }
  std::map<std::uint32_t, PytorchUser>& pytorch_users() { return pytorch_users_; }

  // Blocks that are still live count as held at exit. Native frames are still addresses: see name_native_frames.
  model::Recording finish(std::vector<model::ViewGap>& gaps);

 private:
  struct Process {
    std::map<int, int> places_by_ordinal{};
  };
  struct LiveBlock {
    inject::ProcessId process;
    int place;
    std::uint64_t bytes;
    model::StackId stack;
  };
  struct KnownStack {
    model::StackId id = model::no_stack;
    bool is_pytorchs = false;
  };
  struct Device {
    Activity activity{};
    std::size_t thin_at_events = 0;
  };

  std::uint64_t read_events();
  void take(const inject::Event& event, std::string_view payload);
  void add_device(const inject::Event& event, std::string_view payload);
  void add_stack(std::uint64_t hash, std::string_view frames);
  void add_request(const inject::Event& event);
  void add_free(std::uint64_t id, const LiveBlock& block);
  void end_process(inject::ProcessId process);
  void record(int place, const model::TraceEvent& event);

  inject::Ring& ring_;
  GpuList& gpus_;
  model::Recording recording_{.source = model::Source::driver};
  Seconds now_{};  // the time of the latest event; it never decreases
  std::map<int, Device> devices_;
  std::unordered_map<inject::ProcessId, Process> processes_;
  std::unordered_map<std::uint64_t, LiveBlock> live_;
  std::unordered_map<std::uint64_t, KnownStack> stacks_;
  std::map<model::Frame, std::uint32_t> frames_;
  std::unordered_set<std::uint32_t> ever_traced_;
  std::map<std::uint32_t, PytorchUser> pytorch_users_;
  std::set<std::string> untraced_programs_;
  std::set<std::string> launchers_;
  bool is_damaged_ = false;
  Stopwatch since_looking_for_the_dead_;
};

}  // namespace gpuinfo::job::record
