#include "gpuinfo/ids.hpp"

#include <fmt/format.h>

#include "core/text.hpp"

namespace gpuinfo {
namespace {

std::string folded(std::string_view uuid) {
  auto text = lower_case(uuid);
  std::erase(text, '-');
  return text;
}

std::string digits_of(std::string_view uuid) {
  const auto text = folded(uuid);
  return text.starts_with("gpu") || text.starts_with("mig") ? text.substr(3) : text;
}

}  // namespace

bool Uuid::operator==(const Uuid& other) const {
  return digits_of(text) == digits_of(other.text);
}

bool Uuid::starts_with(std::string_view prefix) const {
  return folded(text).starts_with(folded(prefix));
}

std::optional<PciAddress> PciAddress::parse(std::string_view text) {
  auto parts = split(text, ':');
  if (parts.size() == 2) parts.insert(parts.begin(), "0");
  if (parts.size() != 3) return std::nullopt;
  auto slot = split(parts[2], '.');
  if (slot.size() == 1) slot.emplace_back("0");
  if (slot.size() != 2) return std::nullopt;

  const auto hex = [](std::string_view digits) { return to_integer<std::uint32_t>(digits, 16); };
  const auto domain = hex(parts[0]);
  const auto bus = hex(parts[1]);
  const auto device = hex(slot[0]);
  const auto function = hex(slot[1]);
  if (!domain || !bus || !device || !function || *bus > 0xff || *device > 0x1f || *function > 7) return std::nullopt;
  return PciAddress{*domain, *bus, *device, *function};
}

std::string PciAddress::text() const {
  return fmt::format("{:04x}:{:02x}:{:02x}.{:x}", domain, bus, device, function);
}

}  // namespace gpuinfo
