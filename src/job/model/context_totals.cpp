#include "job/model/context_totals.hpp"

#include <algorithm>
#include <utility>

namespace gpuinfo::job::model {

void ContextTotals::begin_process(ProcessId process, Seconds time) {
  processes_.try_emplace(process, Process{time});
}

void ContextTotals::end_process(ProcessId process, Seconds time) {
  auto ended = processes_.extract(process);
  if (!ended) return;
  settle_sample(ended.mapped());
  resize(ended.mapped(), {time, 0});
  knowledge_of_ended_ = std::min(knowledge_of_ended_, ended.mapped().knowledge);
}

void ContextTotals::add_request(ProcessId process, std::uint64_t bytes, Memory memory) {
  auto& own = processes_[process];
  (memory == Memory::plain ? own.plain_bytes : own.pooled_bytes) += bytes;
  own.peak_pooled_bytes = std::max(own.peak_pooled_bytes, own.pooled_bytes);
  own.after_sample.most = std::max(own.after_sample.most, own.requested_bytes());
}

void ContextTotals::remove_request(ProcessId process, std::uint64_t bytes, Memory memory) {
  if (!processes_.contains(process)) return;
  auto& own = processes_.at(process);
  (memory == Memory::plain ? own.plain_bytes : own.pooled_bytes) -= bytes;
  own.after_sample.least = std::min(own.after_sample.least, own.requested_bytes());
}

void ContextTotals::take_measurement(ProcessId process, ContextLevel level, Contexts::Knowledge knowledge) {
  auto& own = processes_[process];
  own.measures_itself = true;
  own.pending_sample.reset();
  own.knowledge = knowledge;
  resize(own, level);
}

// A sample may show a request whose event has not yet been read, so it waits for the next.
void ContextTotals::take_sample(const std::map<ProcessId, std::uint64_t>& used_bytes, Seconds time) {
  for (auto& [id, process] : processes_) {
    settle_sample(process);
    process.before_sample = std::exchange(process.after_sample, {process.requested_bytes(), process.requested_bytes()});
    if (used_bytes.contains(id) && !process.measures_itself && time >= process.start)
      process.pending_sample = {time, used_bytes.at(id)};
  }
}

// Less the most that the process requested around then, a sample never overstates the context. It is exact if the
// requests stood still, or moved too little to matter.
void ContextTotals::settle_sample(Process& process) {
  const auto sample = std::exchange(process.pending_sample, std::nullopt);
  const auto most = std::max(process.before_sample.most, process.after_sample.most);
  const auto least = std::min(process.before_sample.least, process.after_sample.least);
  if (!sample || sample->bytes < most) return;
  const auto bytes = sample->bytes - most;
  // Until then the context has been there, though unmeasured.
  const auto since = process.knowledge == Contexts::Knowledge::whole ? sample->time : process.start;
  if (bytes > process.context_bytes) resize(process, {since, bytes});
  if (most - least <= sample->bytes / 100) process.knowledge = Contexts::Knowledge::whole;
}

void ContextTotals::resize(Process& process, ContextLevel level) {
  const auto change = static_cast<std::int64_t>(level.bytes - std::exchange(process.context_bytes, level.bytes));
  if (change == 0) return;
  changes_.insert(std::ranges::upper_bound(changes_, level.time, {}, &Change::time), {level.time, change});
  if (changes_.size() < most_levels) return;
  // Of each four changes, only the highest and the last level stay.
  std::vector<Change> merged;
  for (std::size_t first = 0; first < changes_.size(); first += 4) {
    std::int64_t sum = 0;
    std::int64_t highest = 0;
    for (std::size_t i = first; i < first + 4; ++i) highest = std::max(highest, sum += changes_[i].bytes);
    merged.insert(merged.end(), {{changes_[first].time, highest}, {changes_[first + 3].time, sum - highest}});
  }
  changes_ = std::move(merged);
}

std::vector<ProcessId> ContextTotals::processes() const {
  std::vector<ProcessId> ids;
  ids.reserve(processes_.size());
  for (const auto& [id, process] : processes_) ids.push_back(id);
  return ids;
}

// A context that has not been measured yet counts like the smallest that has.
RestOfJob ContextTotals::rest_of_job(ProcessId process) const {
  std::uint64_t usual_context_bytes = 0;
  for (const auto& [id, each] : processes_) {
    if (each.context_bytes > 0 && (usual_context_bytes == 0 || each.context_bytes < usual_context_bytes))
      usual_context_bytes = each.context_bytes;
  }
  RestOfJob rest;
  for (const auto& [id, each] : processes_) {
    const auto requested = each.plain_bytes + each.pooled_bytes;
    if (id == process) {
      rest.own_bytes = requested;
    } else {
      ++rest.process_count;
      rest.processes_bytes += requested + std::max(each.context_bytes, usual_context_bytes);
    }
  }
  return rest;
}

Contexts ContextTotals::read() const {
  Contexts contexts{.knowledge = knowledge_of_ended_};
  for (const auto& [id, process] : processes_) contexts.knowledge = std::min(contexts.knowledge, process.knowledge);
  for (std::int64_t level = 0; const auto& [time, bytes] : changes_)
    contexts.levels.push_back({time, static_cast<std::uint64_t>(std::max<std::int64_t>(level += bytes, 0))});
  return contexts;
}

}  // namespace gpuinfo::job::model
