#include "job/model/neighbours.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace gpuinfo::job::model {

const Neighbourhood* neighbourhood_at(std::span<const Neighbourhood> known, Seconds time) {
  const auto distance = [time](const Neighbourhood& each) { return std::chrono::abs(each.time - time); };
  const auto nearest = std::ranges::min_element(known, {}, distance);
  return nearest != known.end() && distance(*nearest) < Seconds{2} ? &*nearest : nullptr;
}

std::uint64_t bytes_of(std::span<const Holder> holders) {
  std::uint64_t sum = 0;
  for (const auto& holder : holders) sum += holder.bytes;
  return sum;
}

std::string describe(std::span<const Holder> holders) {
  if (holders.empty()) return "no other process";
  const auto& first = holders.front();
  return fmt::format("{} (PID {}{}) with {}{}", first.name.empty() ? "a process" : first.name, first.pid,
                     first.user.empty() ? "" : ", " + first.user, format_bytes(first.bytes),
                     holders.size() > 1 ? fmt::format(", and {} more", holders.size() - 1) : "");
}

}  // namespace gpuinfo::job::model
