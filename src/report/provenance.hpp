#pragma once

#include "report/report.hpp"

namespace gpuinfo::report {

// When, where and how the command ran, and on which GPUs: what someone who is sent the report has to know.
Record provenance_of(const Report& report);

}  // namespace gpuinfo::report
