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

// Empty for a job that went on.
std::vector<std::string> advice_for(const OutOfMemory& failure);

// "4 MiB a second"
std::string describe_rate(const infer::Growth& leak);
std::string advice_for_leak(const infer::Growth& leak, model::Source source, const Libraries& libraries = {});

}  // namespace gpuinfo::job::diagnose
