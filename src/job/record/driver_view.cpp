#include "job/record/driver_view.hpp"

#include <csignal>
#include <span>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "core/text.hpp"
#include "job/inject/executables.hpp"
#include "job/model/frames.hpp"
#include "job/model/thinning.hpp"
#include "node/host/host.hpp"

namespace gpuinfo::job::record {
namespace {

using inject::EventKind;
using model::Action;

// These bound gpuinfo's memory in a job that runs for days. Beyond most_events a GPU's events are thinned, and beyond
// most_stacks an allocation with a new stack is recorded without one.
constexpr std::size_t most_events = 400'000;
constexpr std::size_t most_stacks = 100'000;
constexpr std::size_t most_named_programs = 4;

void copy_from(const inject::Ring& ring, std::uint64_t position, char* to, std::size_t bytes) {
  const std::string_view all{ring.bytes.data(), ring.bytes.size()};
  const auto first = all.copy(to, bytes, position % all.size());
  all.copy(to + first, bytes - first);
}

// A zombie has released its GPU memory. But a process also shows as a zombie when only its main thread has exited.
bool is_dead(inject::ProcessId pid) {
  if (kill(pid, 0) != 0) return errno == ESRCH;
  const auto status = fmt::format("/proc/{}/status", pid);
  return node::Host{}.read_field(status, "State").value_or("").starts_with('Z') &&
         node::Host{}.read_field(status, "Threads") == "1";
}

Seconds unix_time() {
  return std::chrono::system_clock::now().time_since_epoch();
}

}  // namespace

bool DriverView::collect() {
  const auto bytes = read_events();
  if (since_looking_for_the_dead_.elapsed() > Seconds{0.1}) end_dead_processes();
  return bytes > ring_.bytes.size() / 16;
}

void DriverView::end_dead_processes() {
  since_looking_for_the_dead_ = {};
  std::vector<inject::ProcessId> dead;
  for (const auto& user : ring_.gpu_users) {
    if (const auto pid = user.load(); pid > 0 && is_dead(pid)) dead.push_back(pid);
  }
  // Read only after finding the dead, so that all their events are handled before their exit is.
  read_events();
  for (const auto pid : dead) {
    for (auto& user : ring_.gpu_users) {
      auto expected = pid;
      user.compare_exchange_strong(expected, 0);
    }
    now_ = std::max(now_, unix_time());
    end_process(pid);
  }
}

std::uint64_t DriverView::read_events() {
  const auto start = ring_.read_bytes.load();
  const auto end = ring_.written_bytes.load();
  std::string payload;
  // The ring is mapped into the job, so a stray write there can corrupt it.
  is_damaged_ = is_damaged_ || end - start > ring_.bytes.size();
  for (auto position = start; position < end && !is_damaged_;) {
    inject::Event event;
    copy_from(ring_, position, reinterpret_cast<char*>(&event), sizeof event);
    is_damaged_ =
        event.payload_bytes > inject::largest_payload_bytes || event.kind > inject::EventKind::untraced_program;
    if (is_damaged_) break;
    payload.resize(event.payload_bytes);
    copy_from(ring_, position + sizeof event, payload.data(), payload.size());
    position += sizeof event + payload.size();
    take(event, payload);
  }
  ring_.read_bytes = end;
  ring_.stalled = false;
  return end - start;
}

void DriverView::take(const inject::Event& event, std::string_view payload) {
  now_ = std::max<Seconds>(now_, std::chrono::nanoseconds{event.unix_nanoseconds});
  switch (event.kind) {
    case inject::EventKind::device: add_device(event, payload); break;
    case inject::EventKind::stack: add_stack(event.stack, payload); break;
    case inject::EventKind::allocated:
    case inject::EventKind::refused: add_request(event); break;
    case inject::EventKind::freed:
      if (const auto block = live_.extract(event.block)) add_free(event.block, block.mapped());
      break;
    case inject::EventKind::process_ended: end_process(event.process); break;
    case inject::EventKind::untraced_program: note_untraced_program(payload); break;
  }
}

void DriverView::note_untraced_program(std::string_view path) {
  auto& programs = inject::delegates_work(path) ? launchers_ : untraced_programs_;
  if (programs.size() < most_named_programs) programs.emplace(path.substr(path.rfind('/') + 1));
}

void DriverView::add_device(const inject::Event& event, std::string_view payload) {
  constexpr std::size_t uuid_bytes = 16;
  if (payload.size() < uuid_bytes) return;
  const auto digits = [&](std::size_t start, std::size_t count) {
    std::string text;
    for (const char byte : payload.substr(start, count))
      text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
    return text;
  };
  const int place = gpus_.place_of(
      {fmt::format("GPU-{}-{}-{}-{}-{}", digits(0, 4), digits(4, 2), digits(6, 2), digits(8, 2), digits(10, 6))});
  auto& gpu = gpus_[place];
  if (gpu.name.empty()) gpu.name = payload.substr(uuid_bytes);
  gpu.total_bytes = std::min(event.bytes, model::largest_size_bytes);
  processes_[event.process].places_by_ordinal[event.device] = place;
  ever_traced_.insert(static_cast<std::uint32_t>(event.process));
  recording_.devices.try_emplace(place);
  devices_.try_emplace(place, Device{.thin_at_events = most_events});
}

void DriverView::add_stack(std::uint64_t hash, std::string_view frames) {
  if (stacks_.size() >= most_stacks || stacks_.contains(hash)) return;
  const auto id = static_cast<model::StackId>(recording_.stacks.size());
  auto& stack = recording_.stacks.emplace_back();
  const auto fields = split(frames, inject::frame_separator);
  for (std::size_t i = 0; i + 3 < fields.size(); i += 3) {
    model::Frame frame{std::string{fields[i]}, to_integer(fields[i + 1]).value_or(0), std::string{fields[i + 2]}};
    if (frame.function.empty()) std::swap(frame.file, frame.module);
    const auto [known, is_new] = frames_.try_emplace(frame, recording_.frames.size());
    if (is_new) recording_.frames.push_back(std::move(frame));
    stack.push_back(known->second);
  }
  stacks_[hash] = {id, model::is_pytorchs_allocator(recording_, id)};
}

void DriverView::add_request(const inject::Event& event) {
  const auto process = processes_.find(event.process);
  const bool is_refusal = event.kind == inject::EventKind::refused;
  if (process == processes_.end() || !process->second.places_by_ordinal.contains(event.device) ||
      (!is_refusal && (event.bytes > model::largest_size_bytes || live_.contains(event.block)))) {
    ++ring_.lost_events;
    return;
  }
  const auto& places = process->second.places_by_ordinal;
  const int place = places.at(event.device);
  const auto known = stacks_.find(event.stack);
  const auto stack = known != stacks_.end() ? known->second : KnownStack{};
  if (stack.is_pytorchs) pytorch_users_[static_cast<std::uint32_t>(event.process)] = {places};

  auto& activity = devices_.at(place).activity;
  if (is_refusal) {
    activity.last_refusal = now_;
  } else {
    activity.live_bytes += event.bytes;
    live_.emplace(event.block, LiveBlock{event.process, place, event.bytes, stack.id});
  }
  static_assert(inject::free_bytes_unknown == model::unknown_free_bytes);
  record(place, {event.block, event.bytes, 0, stack.id,
                 is_refusal ? model::Action::out_of_memory : model::Action::allocate, now_});
}

void DriverView::add_free(std::uint64_t id, const LiveBlock& block) {
  devices_.at(block.place).activity.live_bytes -= block.bytes;
  record(block.place, {id, block.bytes, 0, model::no_stack, model::Action::free, now_});
}

void DriverView::end_process(inject::ProcessId process) {
  if (processes_.erase(process) == 0) return;
  if (const auto user = pytorch_users_.find(static_cast<std::uint32_t>(process)); user != pytorch_users_.end())
    user->second.has_ended = true;
  std::erase_if(live_, [&](const auto& each) {
    const auto& [id, block] = each;
    if (block.process != process) return false;
    auto& held = recording_.devices.at(block.place).held_at_exit[block.stack];
    held = {held.bytes + block.bytes, held.count + 1};
    add_free(id, block);
    return true;
  });
}

void DriverView::record(int place, const model::TraceEvent& event) {
  auto& recorded = recording_.devices.at(place);
  auto& [activity, thin_at_events] = devices_.at(place);
  ++activity.event_count;
  recorded.events.push_back(event);
  if (recorded.events.size() < thin_at_events) return;
  model::thin(recorded, most_events);
  thin_at_events = std::max(most_events, 2 * recorded.events.size());
}

DriverView::Activity DriverView::activity(int place) const {
  return devices_.contains(place) ? devices_.at(place).activity : Activity{};
}

model::Recording DriverView::finish(std::vector<model::ViewGap>& gaps) {
  read_events();
  now_ = std::max(now_, unix_time());
  while (!processes_.empty()) end_process(processes_.begin()->first);

  const auto add_gap = [&](std::string message, std::string remedy = {}) {
    gaps.push_back({model::View::driver, std::move(message), std::move(remedy)});
  };
  if (!ring_.loaded_in_job)
    add_gap(
        "The tracer could not be loaded into the command, probably because that is static, setuid or 32-bit. The "
        "command's own allocations were not recorded.");
  if (!untraced_programs_.empty()) {
    add_gap(fmt::format("The job started {} without the tracer, which cannot enter a setuid or 32-bit program, nor one "
                        "that cannot read its temporary folder.",
                        fmt::join(untraced_programs_, ", ")),
            "If that program uses the GPU, put gpuinfo run directly in front of it.");
  }
  if (!launchers_.empty()) {
    add_gap(fmt::format("The job used {}, whose command runs outside the job's own processes and was not recorded.",
                        fmt::join(launchers_, ", ")),
            "Put gpuinfo run inside that command, as in: srun gpuinfo run -- python train.py");
  }
  if (ring_.met_unknown_allocator)
    add_gap(
        "The driver gave the job an allocation function that the tracer does not know, so allocations may be missing.",
        "Upgrade gpuinfo.");
  if (is_damaged_) add_gap("The job overwrote the tracer's memory, and its later allocations were not seen.");
  if (ring_.lost_events > 0)
    add_gap(fmt::format("{} lost, because gpuinfo could not keep up with the tracer. The peak may be wrong.",
                        format_count(ring_.lost_events, "event")));
  return std::move(recording_);
}

}  // namespace gpuinfo::job::record
