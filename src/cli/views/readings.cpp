#include "cli/views/readings.hpp"

namespace gpuinfo::cli {

Record memory_fields(const node::MemoryUse& memory) {
  return Record{}
      .add("total_bytes", "Total", memory.total_bytes)
      .add("reserved_bytes", "Reserved", memory.reserved_bytes)
      .add("used_bytes", "Used", memory.used_bytes)
      .add("free_bytes", "Free", memory.free_bytes)
      .add("shared_with_host", "Shared with host", memory.shared_with_host)
      .shown_if(memory.shared_with_host);
}

Record power_fields(const node::PowerAndCooling& power) {
  return Record{}
      .add("limit_watts", "Power limit", power.limit_watts)
      .add("default_limit_watts", "Default power limit", power.default_limit_watts)
      .add("slowdown_celsius", "Slowdown temperature", power.slowdown_celsius)
      .add("shutdown_celsius", "Shutdown temperature", power.shutdown_celsius)
      .add("fan_ratio", "Fan speed", power.fan_ratio);
}

Record ecc_fields(const node::Ecc& ecc) {
  return Record{}
      .add("enabled", "Enabled", ecc.enabled)
      .add("corrected_count", "Corrected since driver load", ecc.corrected)
      .add("uncorrected_count", "Uncorrected since driver load", ecc.uncorrected);
}

Record link_fields(const node::PcieLink& link) {
  return Record{}
      .add("generation", "Generation", link.generation)
      .add("max_generation", "Max generation", link.max_generation)
      .add("width", "Lanes", link.width)
      .add("max_width", "Max lanes", link.max_width);
}

}  // namespace gpuinfo::cli
