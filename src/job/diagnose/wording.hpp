#pragma once

#include "job/diagnose/out_of_memory.hpp"

// The words for a diagnosis and its remedies.
namespace gpuinfo::job::diagnose {

struct Explanation {
  model::SiteId site = 0;  // the line to look at
  std::string cause;       // a few words that follow "ran out of memory:"
  std::string detail;      // sentences, in which "this line" is the site
};

Explanation explain(const OutOfMemory& failure, const model::Sites& sites);

std::string describe(const Remedy& remedy, const OutOfMemory& failure);

// For advice to quote, or "COMMAND" if it is long. It has `{}` in place of `value`, if exactly one word gives that.
std::string command_line(std::vector<std::string> words, std::uint64_t value = 0);

// Empty for a job that went on.
std::vector<std::string> advice_for(const OutOfMemory& failure);

// "4 MiB a second"
std::string describe_rate(const infer::Growth& leak);
std::string advice_for_leak(const infer::Growth& leak, model::Source source, const Libraries& libraries = {});

}  // namespace gpuinfo::job::diagnose
