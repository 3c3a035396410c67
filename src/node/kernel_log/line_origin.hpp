#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "core/units.hpp"

// What a saved log's line has before its message: which host it is from, and whether the kernel wrote it.
namespace gpuinfo::node {

// Removes and returns the name that pdsh, clush, srun -l, kubectl or grep -H puts before a log's line. Empty if there
// is none.
std::string_view take_label(std::string_view& line);

// The host that ansible, or head and tail of several files, names in a line above its output. Empty if there is none.
std::string_view host_in_heading(std::string_view line);

// Whether syslog or journalctl attributes the line to the kernel, and not to a program that quotes such a line.
bool has_kernel_tag(std::string_view line);

// The host of a line that has the kernel's tag. Empty if the line does not name the machine.
std::string_view syslog_host_of(std::string_view line);

// The time since boot in a line that has the kernel's tag.
std::optional<Seconds> uptime_after_tag(std::string_view line);

// One of the names may lack the domain.
bool is_same_host(std::string_view one, std::string_view other);

// Only the folder, if the label names one of the files among which syslog spreads one host's lines.
std::string_view without_syslog_file(std::string_view label);

// What the headings above several hosts' logs have in common, whatever made them.
std::string punctuation_of(std::string_view line);

// Whether this text before a message is only what dmesg, syslog or journalctl puts before the kernel's own.
bool is_kernels_prefix(std::string_view prefix);

}  // namespace gpuinfo::node
